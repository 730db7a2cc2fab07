import { wholeJobOf } from "../shared/job-array.ts";
import { isFinal } from "../shared/job-state.ts";
import { isRevivable, type JobRecord } from "../store/job-record.ts";
import { waitersPartition } from "../store/store.ts";
import { type ControlOptions, type ControlResult, controlJob, SETTLE_MS } from "./control.ts";
import type { Link } from "./link.ts";
import { Poller } from "./poller.ts";
import { jobRef, readJobsNamed } from "./statuses.ts";

export interface RequeueOptions extends ControlOptions {
  /** It comes back HELD. */
  hold?: boolean;
  /** Only if it has ended without completing; for an array, only those of its tasks that have. */
  failed?: boolean;
}

export interface RequeueResult extends ControlResult {
  /** The jobs that had been cancelled for want of this one, and that now wait again. */
  revived: string[];
}

/** The cluster revives any number of jobs. A request waits for, and names, about this many. */
const MAX_WATCHED = 1000;

/** The ids of the jobs that were cancelled for want of this one, directly or not, and those of their arrays. */
async function cancelledFor(link: Link, jobId: string): Promise<string[]> {
  const found = new Set<string>();
  for (let ids = [wholeJobOf(jobId)]; ids.length > 0 && found.size < MAX_WATCHED; ) {
    const partitions = ids.map((id) => waitersPartition(jobRef(link, id)));
    const rows = await link.store.waiters.within(partitions, { limit: MAX_WATCHED });
    const waiters = await readJobsNamed(
      link,
      rows.map(({ value }) => value.jobId),
    );
    const cancelled = waiters.flatMap((job) => (job && isRevivable(job) ? [job.jobId] : []));
    ids = [...new Set(cancelled.map(wholeJobOf))].filter((id) => !found.has(id));
    for (const id of [...cancelled, ...ids]) found.add(id);
  }
  return [...found];
}

/** Waits until the news has stopped spreading, so that a `wait` for a revived job does not find it still cancelled. */
async function untilSettled(link: Link, ids: readonly string[], options: RequeueOptions): Promise<void> {
  const poller = new Poller(link, options);
  const deadline = Date.now() + (options.settleMs ?? SETTLE_MS);
  const isSettled = (job: JobRecord | undefined) => !job || job.reviewedVersion >= job.queueVersion;
  // The items are not read at one moment, so the same calm must be seen twice.
  for (let before: string | null = null; Date.now() < deadline; await poller.pause()) {
    const jobs = await poller.call(() => readJobsNamed(link, ids), deadline);
    const versions = jobs.every(isSettled) ? jobs.map((job) => job?.queueVersion).join() : null;
    if (versions !== null && versions === before) return;
    before = versions;
  }
}

export async function requeueJob(link: Link, jobId: string, options: RequeueOptions): Promise<RequeueResult> {
  const { hold, failed } = options;
  const [job] = await readJobsNamed(link, [jobId]);
  const watched = job && !job.current ? await cancelledFor(link, jobId) : [];
  const wereOver = await readJobsNamed(link, watched);
  const result = await controlJob(
    link,
    "Requeue Job",
    { jobId, hold, failed, cancelsSeen: job?.cancels?.count ?? 0 },
    options,
  );
  if (watched.length === 0) return { ...result, revived: [] };
  await untilSettled(link, [jobId, wholeJobOf(jobId), ...watched], options);
  const now = await readJobsNamed(link, watched);
  const isRevived = (at: number) =>
    isFinal(wereOver[at]?.state ?? "PENDING") && now[at]?.reopened?.count !== wereOver[at]?.reopened?.count;
  return { ...result, revived: watched.filter((_, at) => isRevived(at)) };
}
