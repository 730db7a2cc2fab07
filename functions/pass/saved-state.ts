// A pool's saved state: what its scheduler must remember, and a short log from which other instances catch up.
import { emptyState, type SchedulerState } from "../../shared/scheduler/state.ts";
import { Conflict, MAX_TRIES, type Stored } from "../../store/items.ts";
import type { ChangeLog, PoolStateRecord } from "../../store/pool-records.ts";
import type { Control } from "../control.ts";
import type { Pool } from "./pool.ts";

export type SavedState = Stored<PoolStateRecord>;

/** The log is written with every pass, so it is only as long as a tenth of the reads that it can save. */
function logLength(pool: Pool): number {
  return Math.min(1000, Math.max(32, Math.ceil((pool.hosts.size + pool.pending.size) / 10)));
}

function withChanges(log: ChangeLog, pool: Pool, rev: number): ChangeLog {
  const merge = (listed: ChangeLog["hosts"], changed: ReadonlySet<string>): ChangeLog["hosts"] => [
    ...listed.filter(([name]) => !changed.has(name)),
    ...[...changed].map((name): [string, number] => [name, rev]),
  ];
  const hosts = merge(log.hosts, pool.changedHosts);
  const jobs = merge(log.jobs, pool.changedJobs);
  const newestFirst = [...hosts, ...jobs].map(([, changedAt]) => changedAt).sort((a, b) => b - a);
  const since = Math.max(log.since, newestFirst[logLength(pool)] ?? 0);
  const isKept = ([, changedAt]: [string, number]) => changedAt > since;
  return { ...log, since, hosts: hosts.filter(isKept), jobs: jobs.filter(isKept) };
}

/** What changed after `rev`, or undefined if the log does not go back that far. */
export function changesAfter({ value: { changes }, rev: latest }: SavedState, rev: number) {
  if (rev < changes.since || rev > latest) return undefined;
  const names = (listed: ChangeLog["hosts"]) => listed.flatMap(([name, at]) => (at > rev ? name : []));
  return { hosts: names(changes.hosts), jobs: names(changes.jobs) };
}

/**
 * Saves the scheduler's next state, with the hosts and jobs that the round is about to change. It must come before
 * the round writes a ledger, so that no allocation leaves before its usage is charged.
 */
export async function saveState({ store }: Control, pool: Pool, scheduler: SchedulerState): Promise<void> {
  const { value, rev } = pool.saved;
  const next = { ...value, scheduler, changes: withChanges(value.changes, pool, rev + 1) };
  const saved = await store.poolStates.swap(pool.name, next, rev);
  if (!saved) throw new Conflict(`another pass has written the state of pool ${pool.name}`);
  pool.saved = saved;
  pool.changedHosts.clear();
  pool.changedJobs.clear();
}

async function rewrite({ store }: Control, name: string, known: SavedState | undefined, clearLog: boolean) {
  let saved = known;
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const rev = saved?.rev ?? 0;
    const isLogUsable = !clearLog && saved && saved.value.changes.since <= rev;
    const changes = isLogUsable && saved ? saved.value.changes : { since: rev + 1, hosts: [], jobs: [] };
    const written = await store.poolStates.swap(
      name,
      { scheduler: emptyState(), ...saved?.value, changes },
      rev,
    );
    if (written) return written;
    saved = await store.poolStates.get(name);
  }
  throw new Conflict(`the state of pool ${name} kept changing`);
}

/** Raises the state's `rev` before the pool is read, so that a stalled pass finds out that it has been overtaken. */
export function takeOver(control: Control, name: string, saved: SavedState | undefined): Promise<SavedState> {
  return rewrite(control, name, saved, false);
}

/** Makes every instance read the whole pool again, after passes have overlapped. */
export async function forceReload(control: Control, name: string): Promise<void> {
  await rewrite(control, name, await control.store.poolStates.get(name), true);
}
