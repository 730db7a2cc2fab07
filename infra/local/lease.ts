import { readConfig } from "../../client/config.ts";
import { tryLock } from "../../shared/system/lock.ts";
import { changeCluster, namesAnotherCluster, runningState, start, stop } from "./lifecycle.ts";
import { pathsIn } from "./state.ts";
import { hasActiveJobs, withStore } from "./table-access.ts";

export interface Lease {
  /** Whether this call started the cluster. */
  started: boolean;
  /** Stops a cluster that a lease started, once no other lease or job needs it. */
  release(): Promise<void>;
}

/**
 * Makes sure that the local cluster runs, for the length of one job. A cluster whose last lease ends with jobs still
 * active, or whose holder is killed, stops by itself when they are done.
 */
export async function leaseLocalCluster(home: string): Promise<Lease> {
  const isKeptUp = runningState(home)?.transient === false && readConfig(home) !== null;
  if (isKeptUp || namesAnotherCluster(home)) return { started: false, release: async () => {} };
  const { leases } = pathsIn(home).locks;
  const { started, unlock } = await changeCluster(home, async () => ({
    ...(await start(home, { transient: true })),
    unlock: tryLock(leases, "shared"),
  }));

  const stopIfUnused = async () => {
    const state = runningState(home);
    const alone = tryLock(leases);
    alone?.();
    if (state?.transient && alone && !(await withStore(state, hasActiveJobs))) await stop(home);
  };
  let released: Promise<void> | undefined;
  const release = async () => {
    unlock?.();
    if (runningState(home)?.transient) await changeCluster(home, stopIfUnused);
  };
  return { started, release: () => (released ??= release()) };
}
