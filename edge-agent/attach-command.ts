import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { jobKey } from "../events/names.ts";
import { codeOf, InputError, messageOf } from "../shared/input-error.ts";
import { isRunning, type ProcessId, readProcFile, readStat, readUid } from "../shared/system/proc.ts";
import { quoted } from "../shared/text.ts";
import { SECOND_MS } from "../shared/units.ts";
import { DEFAULT_CONFIG_PATH, loadConfig } from "./config/load.ts";
import { runAsUser } from "./launch/accounts.ts";
import { prlimitOptions } from "./launch/launcher.ts";
import { findTool, missingTool, runTool } from "./launch/tools.ts";
import { JobDirectory, jobRoots, type Placed } from "./machine/job-directory.ts";

/** The job's first member that is running here. */
function findMember(stateDir: string, job: string): { placed: Placed; directory: JobDirectory } {
  const roots = jobRoots(stateDir);
  const found = readdirSync(roots.jobs)
    .filter((key) => key.startsWith(`${job}.`) || key.split(".")[1] === job)
    .flatMap((key) => {
      const directory = new JobDirectory(roots, key);
      const placed = directory.readPlaced();
      const { mainPid, exitCode } = directory.readRecord();
      const isNamed = placed && [placed.ref.jobId, jobKey(placed.ref)].includes(job);
      const isLive = mainPid !== null && exitCode === null && placed?.procsFiles.every(existsSync);
      return isNamed && isLive ? [{ placed, directory }] : [];
    })
    .sort((a, b) => b.placed.ref.attempt - a.placed.ref.attempt || a.placed.ref.member - b.placed.ref.member);
  const names = [...new Set(found.map(({ placed }) => jobKey(placed.ref)))];
  if (names.length > 1)
    throw new InputError(`several tenants have such a job here; name one of ${names.join(", ")}`);
  if (!found[0]) throw new InputError(`job ${quoted(job)} is not running on this host`);
  return found[0];
}

/** The real uid decides: a login helper that has set it to the job's user may still hold root in the others. */
function checkOwner(target: ProcessId, { account, ref }: Placed): void {
  const uid = readUid(target.pid);
  if (uid === null || !isRunning(target)) throw new InputError(`there is no process ${target.pid}`);
  if (uid !== account.uid) {
    throw new InputError(
      `process ${target.pid} belongs to uid ${uid}, and job ${ref.jobId} to ${account.name} (uid ${account.uid})`,
    );
  }
}

/** The job's launch has shown that its user may have these limits. */
async function applyRlimits(pid: number, { rlimits, account }: Placed): Promise<void> {
  const options = prlimitOptions(rlimits);
  if (options.length === 0) return;
  const prlimit = findTool("prlimit");
  if (prlimit === null) throw new InputError(missingTool("prlimit"));
  const argv = [prlimit, `--pid=${pid}`, ...options];
  const limit = { timeoutMs: 10 * SECOND_MS };
  const first = await runTool(argv, limit);
  // Without CAP_SYS_RESOURCE, as in many containers, only a process's own user may change its limits.
  if (first.exitCode !== 0 && (await runAsUser(account, argv, limit)).exitCode !== 0) {
    throw new InputError(`cannot give process ${pid} the job's rlimits: ${first.stderr.trim()}`);
  }
}

export async function runAttach(job: string, pidText: string, options: { config?: string }): Promise<void> {
  if (!/^[1-9]\d{0,8}$/.test(pidText)) throw new InputError(`${quoted(pidText)} is not a process id`);
  const { stateDir } = await loadConfig(options.config ?? DEFAULT_CONFIG_PATH);
  try {
    const { placed, directory } = findMember(stateDir, job);
    const target = readStat(Number(pidText));
    if (!target) throw new InputError(`there is no process ${pidText}`);
    checkOwner(target, placed);
    if (!placed.cgroup)
      throw new InputError(`job ${placed.ref.jobId} has no cgroup on this host to attach to`);
    const own = `/job.${placed.cgroup.name}`;
    const cgroups = readProcFile(target.pid, "cgroup") ?? "";
    const trees = Object.values(placed.cgroup.paths).map((path) => `/${path.split("/").at(-2)}/job.`);
    if (target.pid === 1 || (trees.some((tree) => cgroups.includes(tree)) && !cgroups.includes(own))) {
      throw new InputError(
        `process ${target.pid} is ${target.pid === 1 ? "init" : "in another job"}, and stays there`,
      );
    }
    await applyRlimits(target.pid, placed);
    checkOwner(target, placed);
    for (const file of placed.procsFiles) writeFileSync(file, pidText, { flag: "r+" });
    console.log(
      `process ${pidText} is now in job ${placed.ref.jobId}; its variables are in ${directory.reachable}/env`,
    );
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    const fix =
      codeOf(error) === "EACCES" ? "run this as the agent's user" : "is the job still running here?";
    throw new InputError(`cannot attach to job ${quoted(job)}: ${messageOf(error)}; ${fix}`);
  }
}
