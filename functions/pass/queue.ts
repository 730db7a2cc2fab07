import { placementRequest } from "../../events/job-spec.ts";
import { jobKey } from "../../events/names.ts";
import { mapLimited } from "../../shared/batches.ts";
import { isFinal } from "../../shared/job-state.ts";
import { resourceClass } from "../../shared/scheduler/placement/resource-class.ts";
import { accountOf, type Job } from "../../store/job-record.ts";
import { labelsIn, queuesOf } from "../../store/pool-parts.ts";
import type { PendingRow } from "../../store/pool-records.ts";
import { storedBatchOf } from "../health/batch.ts";
import { currentSpec } from "../jobs/new-job.ts";
import { startableTasks } from "../jobs/tasks.ts";
import type { Round } from "./round.ts";

/** How the job waits in the pool's queue, or null if it does not. */
function waitsAs(job: Job, pool: string): PendingRow["kind"] | null {
  if (job.pool !== pool || !job.dependenciesMet || job.verdict || job.state === "HELD" || isFinal(job.state))
    return null;
  if (job.waitsForTurn || job.tasks?.parksAll) return null;
  if (job.tasks) return "array";
  if (job.resuming) return "resume";
  return job.state === "PENDING" ? "job" : null;
}

async function rowFor({ control, pool }: Round, job: Job): Promise<PendingRow | null> {
  const kind = waitsAs(job, pool.name);
  if (!kind) return null;
  const known = pool.pending.get(jobKey(job));
  if (known?.queueVersion === job.queueVersion && known.user === job.user) return known;
  const { spec } = await control.specOf(job);
  const anyLabel = labelsIn(job.poolParts, pool.name);
  const request = {
    ...placementRequest(currentSpec(job, spec)),
    ...(anyLabel && { anyLabel }),
    ...(job.preemptible && { preemptible: job.preemptible }),
  };
  const { tenant, jobId, queueVersion, priority, submittedAt, poolSince } = job;
  return {
    tenant,
    jobId,
    kind,
    user: job.user,
    account: accountOf(job),
    resourceClass: resourceClass(request),
    queueVersion,
    priority,
    submittedAt,
    request,
    ...(job.preemptible && { preemptible: true }),
    poolSince,
    hasOtherPools: queuesOf(job.poolParts, job.changed?.pools ?? spec.pools).length > 1 && kind !== "resume",
    avoidsHosts: job.failedHosts.length > 0,
    batch: await storedBatchOf(control, job),
  };
}

/** Brings the queue in memory into step with the round's jobs. */
export async function updateQueue(round: Round): Promise<void> {
  const { pool, control } = round;
  const rows = await mapLimited(round.jobs, async ([key, { value }]) => ({
    key,
    job: value,
    row: await rowFor(round, value),
  }));
  for (const { key, job, row } of rows) {
    const known = pool.pending.get(key);
    // A job never returns to an earlier version, so a row with one is safe to delete at any time.
    for (const old of [known, pool.announcedRows.get(key)])
      if (old && old.queueVersion < job.queueVersion)
        round.outdatedRows.push(control.store.pending.key({ ...job, ...old, pool: pool.name }));
    pool.announcedRows.delete(key);
    if ((known ?? null) === row && !job.tasks) continue;
    pool.setPending(key, row, job.tasks ? startableTasks(job) : 1);
  }
}
