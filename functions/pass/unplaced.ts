import { jobKey } from "../../events/names.ts";
import { mapLimited } from "../../shared/batches.ts";
import type { Waiting } from "../../shared/scheduler/placement/types.ts";
import type { JobRecord } from "../../store/job-record.ts";
import type { PendingRow } from "../../store/pool-records.ts";
import { callPool, hold } from "../jobs/lifecycle.ts";
import type { PoolState } from "./pool-state.ts";
import type { Round } from "./round.ts";

export function classKey({ tenant, resourceClass }: Pick<Waiting, "tenant" | "resourceClass">): string {
  return `${tenant}#${resourceClass}`;
}

/** A pool that bursts keeps a job until it knows that no instance is coming for it. */
function awaitsInstance(state: PoolState, row: PendingRow): boolean {
  return state.settings.record.burst !== null && !state.outlook?.unserved.has(jobKey(row));
}

export function isOverdue(state: PoolState, row: PendingRow, now: number): boolean {
  return (
    row.roams && !awaitsInstance(state, row) && now - row.poolSince >= state.settings.record.handOnAfterMs
  );
}

/** The pool to try next. Only waiting leads from the last back to the first, so a job that fits nowhere does not spin. */
function nextPool(
  pools: readonly string[],
  pool: string,
  never: boolean,
  overdue: boolean,
): string | undefined {
  const next = pools[pools.indexOf(pool) + 1];
  if (overdue) return next ?? pools[0];
  return never ? next : undefined;
}

/** Decides what becomes of the jobs in hand that found no room: they wait here, go to their next pool, or are held. */
export async function dealWithUnplaced(round: Round, waiting: ReadonlyMap<string, Waiting>): Promise<void> {
  const { control, state } = round;
  const now = control.now();
  await mapLimited(round.owned(), async (stored) => {
    const key = jobKey(stored.value);
    const row = state.pending.get(key);
    const why = row && row.kind !== "resume" ? waiting.get(classKey(row)) : undefined;
    if (!row || !why) return;
    const never = why.never && !awaitsInstance(state, row);
    const pools = row.roams ? (await control.specOf(row)).spec.pools : [];
    const next = nextPool(pools, state.pool, never, isOverdue(state, row, now));
    const change = (change: (job: JobRecord) => void) =>
      round.change([stored], (job) => (job.ticket === row.ticket ? change(job) : undefined));
    if (next !== undefined && next !== state.pool) {
      await change((job) => {
        Object.assign(job, { pool: next, poolSince: now, reason: `in pool ${state.pool}: ${why.reason}` });
        callPool(job);
      });
    } else if (never && stored.value.failedHosts.length > 0) {
      const tried = stored.value.failedHosts.join(", ");
      await change((job) =>
        hold(job, `${job.reason}; no host but ${tried}, where it failed, can take it`, now),
      );
    } else if (stored.value.state === "PENDING") round.reasons.set(key, why.reason);
  });
}
