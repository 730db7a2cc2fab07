import {
  existsSync,
  mkdtempSync,
  readdirSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { configPath } from "../../client/config.ts";
import { InputError } from "../../shared/input-error.ts";
import { listProcesses } from "../../shared/system/proc.ts";
import { stopAgents } from "./agents.ts";
import { stopDaemon } from "./daemons.ts";
import { namesAnotherCluster } from "./lifecycle.ts";
import { pathsIn } from "./state.ts";

/** A job's launcher keeps the job's record open under this number for as long as the job runs. */
const RECORD_DESCRIPTOR = 4;

function openedBy(pid: number): string {
  try {
    return readlinkSync(`/proc/${pid}/fd/${RECORD_DESCRIPTOR}`);
  } catch {
    return "";
  }
}

/** The jobs that run on the cluster's hosts, each with its first process. The table may be lost, so it is not asked. */
function runningJobs(hosts: string): string[] {
  if (!existsSync(hosts)) return [];
  const folder = `${realpathSync(hosts)}/`;
  const processes = listProcesses();
  const found = processes.flatMap(({ pid }) => {
    const path = openedBy(pid);
    const jobId = path.startsWith(folder) && /\/jobs\/[^./]+\.([^./]+)\.[^/]+\/launch$/.exec(path)?.[1];
    const child = processes.find(({ parentPid }) => parentPid === pid);
    return jobId ? [`${jobId} (process ${child?.pid ?? pid})`] : [];
  });
  return found.sort();
}

/**
 * Stops the cluster and moves all its files into a new folder, which it returns; undefined if there were none.
 * The agents' journals and the stored output go with the table, since they know jobs by ids that a new table
 * would give out again. The caller holds the lock.
 */
export async function resetCluster(home: string): Promise<string | undefined> {
  const paths = pathsIn(home);
  const local = dirname(paths.state);
  const locks = Object.values(paths.locks);
  const files = (existsSync(local) ? readdirSync(local) : [])
    .map((name) => join(local, name))
    .filter((path) => !locks.includes(path));
  if (files.length === 0) return undefined;
  const refuseIfBusy = () => {
    const jobs = runningJobs(paths.hosts);
    if (jobs.length === 0) return;
    throw new InputError(
      `jobs still run, and a new cluster would not know of them: ${jobs.join(", ")}. Wait for them, cancel them, or kill those processes`,
    );
  };
  refuseIfBusy();
  await stopAgents(home);
  await stopDaemon(paths.controlPlane);
  // A job may have started while the agents were being stopped.
  refuseIfBusy();

  if (!namesAnotherCluster(home)) rmSync(configPath(home), { force: true });
  const kept = mkdtempSync(`${local}-before-reset-`);
  // With the table first and the state last, a reset that is cut short leaves a cluster that refuses to start.
  const others = files.filter((path) => path !== paths.table && path !== paths.state);
  for (const path of [paths.table, ...others, paths.state])
    if (existsSync(path)) renameSync(path, join(kept, basename(path)));
  return kept;
}
