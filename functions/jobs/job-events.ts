import { VERSION } from "../../events/names.ts";
import type { Notice } from "../../events/notices.ts";
import { batches } from "../../shared/batches.ts";
import { isFinal } from "../../shared/job-state.ts";
import { jsonBytes } from "../../shared/plain-data.ts";
import { KiB, SECOND_MS } from "../../shared/units.ts";
import type { Job } from "../../store/job-record.ts";
import { jobSummary } from "../../store/job-status.ts";
import { attemptsOnItem } from "../../store/jobs.ts";
import type { Control } from "../control.ts";
import { emitMetrics } from "../metrics.ts";

/** EventBridge takes 256 KiB an entry. These leave room for the rest of a status. */
const MAX_PLACEMENT_BYTES = 200 * KiB;
const MAX_UNENFORCED_BYTES = 20 * KiB;

/** As many of the first items as fit. */
function leading<T>(items: readonly T[], bytes: number): T[] {
  let left = bytes;
  return items.filter((item) => {
    left -= jsonBytes(item) + 1;
    return left >= 0;
  });
}

/** An event for each unpublished change of state, with the rest of the job as it is now. */
function eventsOf(job: Job): Notice[] {
  if (job.unpublishedChanges.length === 0) return [];
  const summary = jobSummary(job, attemptsOnItem(job));
  summary.placement = leading(summary.placement, MAX_PLACEMENT_BYTES);
  summary.unenforced = leading(summary.unenforced, MAX_UNENFORCED_BYTES);
  const firstRun = job.unpublishedChanges.find(({ waitedMs }) => waitedMs !== null)?.sequence ?? 0;
  return job.unpublishedChanges.map((change) => {
    const notYet = isFinal(change.state) ? {} : { exitCode: null, endedAt: null };
    const unstarted = change.sequence < firstRun ? { startedAt: null } : {};
    const nowhere = change.state === "PENDING" || change.state === "HELD" ? { placement: [] } : {};
    return {
      type: "Job State Changed",
      detail: { version: VERSION, ...summary, ...notYet, ...unstarted, ...nowhere, ...change },
    };
  });
}

/** Puts the jobs' unpublished changes on the bus. Returns false if that failed, and then the tick tries again. */
export async function publishChanges(control: Control, jobs: readonly Job[]): Promise<boolean> {
  try {
    await control.bus.publish(jobs.flatMap(eventsOf));
  } catch (err) {
    control.log.warn({ err }, "job events not published");
    return false;
  }
  const waits = jobs.flatMap((job) =>
    job.unpublishedChanges.flatMap(({ waitedMs }) => (waitedMs === null ? [] : waitedMs / SECOND_MS)),
  );
  for (const QueueWaitSeconds of batches(waits, { count: 100 })) emitMetrics(control, { QueueWaitSeconds });
  return true;
}

/** `published` is the job as it was when its changes were put on the bus. */
export function markPublished(job: Job, published: Job): void {
  job.unpublishedChanges = job.unpublishedChanges.filter(({ sequence }) => sequence > published.sequence);
}
