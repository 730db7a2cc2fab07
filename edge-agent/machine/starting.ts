import type { Spawn } from "../../events/commands.ts";
import { messageOf } from "../../shared/input-error.ts";
import { redact } from "../../shared/text.ts";
import { formatDuration, MINUTE_MS } from "../../shared/units.ts";
import { type Launch, StartFailure } from "../drivers/driver.ts";
import { loginEnvironment } from "../launch/accounts.ts";
import { interpreterOf, jobVariables, nodeFile } from "../launch/environment.ts";
import { launchFault } from "../launch/faults.ts";
import { runHook } from "../launch/hooks.ts";
import { asLimitedUser, type Launched, launch } from "../launch/launcher.ts";
import { redirectsOf } from "../launch/output-pattern.ts";
import { exportLines, launchScript, type ScriptPlan } from "../launch/script.ts";
import { resolveSecrets } from "../launch/secrets.ts";
import { runTool } from "../launch/tools.ts";
import { finishedMark } from "./finishing.ts";
import type { Job } from "./job.ts";
import { removeFile } from "./job-directory.ts";

/** From the launcher to the program. Only a hung file system, or a pipe named as output, takes this long. */
const LAUNCH_MS = 2 * MINUTE_MS;

export function writeEnvironmentFile(job: Job, command = job.command): void {
  const lines = exportLines(jobVariables(command, job.places));
  job.directory.createFile("env", `${lines.join("\n")}\n`, 0o400, job.placed.account);
}

function stepsOf(job: Job): string[][] {
  const { spec, idle } = job.command;
  if (idle) return [];
  if (!spec.script) return spec.steps ?? (spec.command ? [spec.command] : []);
  const path = job.directory.createFile("script", spec.script.text, 0o500, job.placed.account);
  return [[...interpreterOf(spec.script.text), path, ...spec.script.args]];
}

async function prepare(job: Job, steps: string[][], stopped: AbortSignal): Promise<Launch> {
  const { command, site, driver } = job;
  const secrets = await resolveSecrets(command, site.readSecret);
  job.output.hide(Object.values(secrets));
  const own = jobVariables(command, job.places);
  const plain = {
    steps,
    env: { ...loginEnvironment(job.placed.account), ...command.spec.env, ...secrets, ...own },
  };
  if (!driver) return plain;
  try {
    return await driver.prepare(job.forDriver, plain, stopped);
  } catch (error) {
    const failure = error instanceof StartFailure ? error.failure : "unknown";
    throw new StartFailure(failure, redact(messageOf(error), Object.values(secrets)));
  }
}

function launchIn(job: Job, plan: ScriptPlan, record: string): Promise<Launched> {
  const { site } = job;
  return launch({
    files: { ...job.directory.files, record },
    launcherJoinFiles: site.cgroups.tree?.launcherProcsFiles ?? [],
    joinFiles: job.joinFiles,
    affinity: job.affinity,
    siteRlimits: site.config.defaults.rlimits,
    rlimits: job.command.spec.rlimits,
    account: job.placed.account,
    script: launchScript(plan),
  });
}

async function readyInTime(ready: Promise<unknown>, stopped: AbortSignal): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, LAUNCH_MS, false);
    // A launch that is going well gets a moment, so that its program sees the stop's TERM.
    stopped.addEventListener("abort", () => setTimeout(resolve, 1000, false), { once: true });
  });
  return Promise.race([ready.then(() => true), late]).finally(() => clearTimeout(timer));
}

async function runProgram(job: Job, { steps, env }: Launch, stopped: AbortSignal): Promise<number> {
  const { command, site, directory, enclosure, placed } = job;
  const plan = { directory: placed.workingDirectory, ...redirectsOf(command, job.places), steps, env };
  const { ready, gone } = await launchIn(job, plan, directory.files.record);
  job.launcher = "child";
  job.launcherGone = gone.then(() => {
    job.launcher = "none";
    site.events?.exited(job.key);
  });
  const inTime = await readyInTime(ready, stopped);
  if (!inTime) await enclosure.kill(site.config.jobs.killTimeout);
  const record = directory.readRecord();
  // A memory limit too small even for a shell is the job's own, and ends it as any other OOM kill does.
  if (record.mainPid !== null || enclosure.usage().oomKills) {
    job.output.mirror(plan, placed.account);
    return record.launchedAt ?? Date.now();
  }
  if (!inTime) {
    const places = "its working directory and output files";
    throw new StartFailure("unknown", `the job could not open ${places} within ${formatDuration(LAUNCH_MS)}`);
  }
  const hasRlimits = Object.keys(command.spec.rlimits).length > 0;
  const { failure, reason, exitCode } = launchFault(record, plan, placed.account.name, hasRlimits);
  const secrets = Object.keys(command.spec.secrets).map((name) => env[name] ?? "");
  throw new StartFailure(failure, redact(reason, secrets), exitCode);
}

/** `attach` gives a session the job's rlimits as root, so a member that launches nothing must still earn them. */
async function requireRlimits({ command, site, placed }: Job): Promise<void> {
  const { rlimits } = command.spec;
  if (Object.keys(rlimits).length === 0) return;
  const chain = asLimitedUser({
    siteRlimits: site.config.defaults.rlimits,
    account: placed.account,
    rlimits,
  });
  const { exitCode, stderr } = await runTool([...chain, "/bin/sh", "-c", ":"], { timeoutMs: LAUNCH_MS });
  if (exitCode === 0) return;
  const failure = exitCode === null ? "host" : "user";
  throw new StartFailure(failure, `cannot start under the job's rlimits: ${stderr.trim() || "no shell ran"}`);
}

/** Takes a placed member through its prologue, secrets and driver to its program. Returns when it started. */
export async function begin(job: Job, stopped: AbortSignal): Promise<number> {
  const { command, directory, placed, site } = job;
  const { prologue } = site.config.jobs;
  site.survey.requireDrivers(command.spec);
  directory.createFile("nodes", nodeFile(command), 0o400, placed.account);
  writeEnvironmentFile(job);
  // A start that a crash made the agent repeat needs its epilogue again.
  removeFile(finishedMark(job));
  const fault = prologue && (await runHook("prologue", prologue, jobVariables(command, job.places), stopped));
  if (fault) throw new StartFailure("host", fault);
  stopped.throwIfAborted();
  const prepared = await prepare(job, stepsOf(job), stopped);
  stopped.throwIfAborted();
  if (!command.idle) return runProgram(job, prepared, stopped);
  await requireRlimits(job);
  const now = Date.now();
  directory.note(`@at ${now}\n@started 0`);
  return now;
}

/** Starts one more process in a running member, as its user. */
export async function spawnIn(job: Job, { id, argv }: Spawn): Promise<void> {
  const { steps, env } = await prepare(job, [argv], new AbortController().signal);
  const { stdout, stderr } = redirectsOf(job.command, job.places);
  const plan: ScriptPlan = {
    directory: job.placed.workingDirectory,
    stdout: stdout && { ...stdout, append: true },
    stderr: typeof stderr === "object" ? stderr && { ...stderr, append: true } : stderr,
    steps,
    env,
  };
  const record = job.directory.spawnRecord(id);
  await readyInTime((await launchIn(job, plan, record)).ready, new AbortController().signal);
  const outcome = job.directory.readRecord(record);
  if (outcome.mainPid !== null) return;
  const { reason } = launchFault(outcome, plan, job.placed.account.name, false);
  await job.output.addToStderr(`berth: cannot start a process on ${job.places.host}: ${reason}`);
  throw new Error(reason);
}
