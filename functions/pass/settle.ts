import { memberKey } from "../../events/names.ts";
import type { Waiting } from "../../shared/scheduler/placement/types.ts";
import type { JobRecord } from "../../store/job-record.ts";
import type { Key, Row } from "../../store/table.ts";
import { factsOf, markPublished, publishChanges } from "../jobs/follow-up.ts";
import { allMembers, refOf, unreleased } from "../jobs/owed.ts";
import { type JobUpdate, type StoredJob, updateJobs } from "../jobs/write-jobs.ts";
import { sendFacts } from "../messages.ts";
import { isFreed } from "./holds.ts";
import type { Round } from "./round.ts";
import { classKey } from "./unplaced.ts";

/** A pass writes no more reasons than this; the rest follow in later passes. */
const MAX_REASONS = 100;

function reasonRows({ control, state }: Round, waiting: Iterable<Waiting>): Row[] {
  const changed = [...waiting]
    .filter((why) => state.reasons.get(classKey(why)) !== why.reason)
    .slice(0, MAX_REASONS);
  return changed.map((why) => {
    state.reasons.set(classKey(why), why.reason);
    return control.store.waiting.row({ ...why, pool: state.pool }, { reason: why.reason, at: control.now() });
  });
}

/** Notes on a job what the round has done for it. Each note holds whatever else has changed since. */
function marker(round: Round, key: string, known: StoredJob, published: boolean): JobUpdate {
  const { state } = round;
  const seen = known.value;
  const row = state.pending.get(key);
  const reason = round.reasons.get(key);
  const freed = new Set(
    unreleased(seen)
      .filter((member) => isFreed(state, seen, member))
      .map((member) => memberKey(refOf(seen, member))),
  );
  // Changes that came in while the round was writing are for the next round to see.
  const reviewed = seen.pool === state.pool && !round.undecided.has(key) && !round.again.has(key);
  const change = (job: JobRecord) => {
    if (published) markPublished(job, seen);
    for (const member of allMembers(job))
      if (freed.has(memberKey(refOf(job, member)))) member.released = true;
    job.leftovers = job.leftovers.filter((member) => !member.released);
    if (reason !== undefined && job.ticket === seen.ticket && job.state !== "HELD") job.reason = reason;
    if (!reviewed || job.seen > seen.ticket) return;
    job.seen = seen.ticket;
    job.queued = row ? { pool: state.pool, resourceClass: row.resourceClass, ticket: row.ticket } : null;
  };
  return { ref: seen, known, change };
}

/** Writes the queue's rows, publishes the jobs' events, and only then marks each job as seen. */
export async function settle(round: Round, waiting: Iterable<Waiting>): Promise<void> {
  const { control, state } = round;
  const { pending } = control.store;
  const puts = reasonRows(round, waiting);
  const deletes: Key[] = [...round.voidRows];
  for (const [key, { value: job }] of round.jobs) {
    const row = state.pending.get(key);
    if (row && job.queued?.ticket !== row.ticket) puts.push(pending.row({ ...row, pool: state.pool }, row));
    if (job.queued && job.queued.ticket < job.ticket) deletes.push(pending.key({ ...job, ...job.queued }));
  }
  const jobs = [...round.jobs.values()].map(({ value }) => value);
  const [published] = await Promise.all([
    publishChanges(control, jobs),
    control.store.table.write(puts, deletes),
  ]);
  await updateJobs(
    control,
    [...round.jobs].map(([key, job]) => marker(round, key, job, published)),
  );
  await sendFacts(
    control,
    jobs.flatMap(factsOf).filter(({ pool }) => pool !== state.pool),
  );
}
