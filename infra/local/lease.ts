import { readConfig } from "../../client/config.ts";
import { tryLock } from "../../shared/system/lock.ts";
import {
  namesAnotherCluster,
  runningState,
  startCluster,
  stopCluster,
  withClusterLock,
} from "./lifecycle.ts";
import { pathsIn } from "./state.ts";
import { hasActiveJobs, withStore } from "./table-access.ts";

export interface Lease {
  /** Whether this call started the cluster. */
  started: boolean;
  /** Stops a cluster that a lease started, once no other lease or job needs it. */
  release(): Promise<void>;
}

/**
 * Makes sure that the local cluster runs for as long as one job needs it. If the last lease ends while jobs
 * are still active, or its process is killed, the cluster stops by itself once the jobs are done.
 */
export async function leaseLocalCluster(home: string): Promise<Lease> {
  const isKeptUp = runningState(home)?.transient === false && readConfig(home) !== null;
  if (isKeptUp || namesAnotherCluster(home)) return { started: false, release: async () => {} };
  const { leases } = pathsIn(home).locks;
  const { started, unlock } = await withClusterLock(home, async () => ({
    ...(await startCluster(home, { transient: true })),
    unlock: tryLock(leases, "shared"),
  }));

  const stopIfUnused = async () => {
    const state = runningState(home);
    const alone = tryLock(leases);
    alone?.();
    if (state?.transient && alone && !(await withStore(state, hasActiveJobs))) await stopCluster(home);
  };
  let released: Promise<void> | undefined;
  const release = async () => {
    unlock?.();
    if (runningState(home)?.transient) await withClusterLock(home, stopIfUnused);
  };
  return { started, release: () => (released ??= release()) };
}
