import { placementRequest } from "../../events/job-spec.ts";
import { jobKey } from "../../events/names.ts";
import { mapLimited } from "../../shared/batches.ts";
import { isFinal } from "../../shared/job-state.ts";
import { resourceClass } from "../../shared/scheduler/placement/resource-class.ts";
import type { JobRecord } from "../../store/job-record.ts";
import type { PendingRow } from "../../store/pool-records.ts";
import { currentSpec } from "../jobs/new-job.ts";
import { startableTasks } from "../jobs/tasks.ts";
import type { Round } from "./round.ts";

function waitsAs(job: JobRecord, pool: string): PendingRow["kind"] | null {
  if (job.pool !== pool || !job.ready || job.verdict || job.state === "HELD" || isFinal(job.state))
    return null;
  if (job.tasks) return "array";
  if (job.resuming) return "resume";
  return job.state === "PENDING" ? "job" : null;
}

async function rowFor({ control, state }: Round, job: JobRecord): Promise<PendingRow | null> {
  const kind = waitsAs(job, state.pool);
  if (!kind) return null;
  const known = state.pending.get(jobKey(job));
  if (known?.ticket === job.ticket) return known;
  const { spec } = await control.specOf(job);
  const request = placementRequest(currentSpec(job, spec));
  const { tenant, jobId, ticket, priority, submittedAt, poolSince } = job;
  const roams = spec.pools.length > 1 && kind !== "resume";
  return {
    tenant,
    jobId,
    kind,
    resourceClass: resourceClass(request),
    ticket,
    priority,
    submittedAt,
    request,
    poolSince,
    roams,
    retried: job.failedHosts.length > 0,
  };
}

/** Brings the queue in memory into step with the jobs in hand. */
export async function syncQueue(round: Round): Promise<void> {
  const { state, control } = round;
  const rows = await mapLimited(round.jobs, async ([key, { value }]) => ({
    key,
    job: value,
    row: await rowFor(round, value),
  }));
  for (const { key, job, row } of rows) {
    const known = state.pending.get(key);
    if ((known ?? null) === row && !job.tasks) continue;
    // A job never returns to an earlier ticket, so a row with one is safe to delete at any time.
    if (known && known.ticket < job.ticket)
      round.voidRows.push(control.store.pending.key({ ...known, pool: state.pool }));
    state.setPending(key, row, job.tasks ? startableTasks(job) : 1);
  }
}
