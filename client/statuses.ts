import type { JobStatus } from "../events/job-status.ts";
import { JobId, type JobRef } from "../events/names.ts";
import { InputError } from "../shared/input-error.ts";
import { isFinal } from "../shared/job-state.ts";
import { quoted } from "../shared/text.ts";
import { readExpired } from "../store/expired.ts";
import type { JobRecord } from "../store/job-record.ts";
import { readStatus, readStatuses } from "../store/job-status.ts";
import { readJobsOrTasks } from "../store/tasks.ts";
import { JobExpired, UnknownJob } from "./errors.ts";
import type { Link } from "./link.ts";
import { Poller, type PollOptions } from "./poller.ts";

export interface WaitOptions extends PollOptions {
  /** Called with each job's first status, and whenever its state, reason or unenforced limits change. */
  onStatus?(status: JobStatus): void;
}

export function jobRef(link: Link, jobId: string): JobRef {
  if (JobId.safeParse(jobId).success) return { tenant: link.config.tenant, jobId };
  throw new InputError(`${quoted(jobId)} is not a job id; "berth queue" lists them`);
}

/** The error for an id that has no job. */
export async function noSuchJob(link: Link, jobId: string): Promise<UnknownJob> {
  const [expired] = await readExpired(link.store, [jobRef(link, jobId)]);
  return expired ? new JobExpired(expired) : new UnknownJob(jobId, link.config.tenant);
}

export async function statusOf(link: Link, jobId: string): Promise<JobStatus> {
  const status = await readStatus(link.store, jobRef(link, jobId));
  if (!status) throw await noSuchJob(link, jobId);
  return status;
}

export function readJobsNamed(link: Link, ids: readonly string[]): Promise<(JobRecord | undefined)[]> {
  return readJobsOrTasks(
    link.store,
    ids.map((id) => jobRef(link, id)),
  );
}

export async function statusesOf(link: Link, ids: readonly string[]): Promise<(JobStatus | undefined)[]> {
  const jobs = (await readJobsNamed(link, ids)).filter((job) => job !== undefined);
  const statuses = new Map((await readStatuses(link.store, jobs)).map((status) => [status.id, status]));
  return ids.map((id) => statuses.get(id));
}

/** The statuses of those of the jobs that `hasChanged` picks. The others cost one read each. */
async function changedStatuses(
  link: Link,
  ids: readonly string[],
  hasChanged: (job: JobRecord) => boolean,
): Promise<JobStatus[]> {
  const jobs = await readJobsNamed(link, ids);
  const unknown = ids.find((_, index) => !jobs[index]);
  if (unknown !== undefined) throw await noSuchJob(link, unknown);
  return readStatuses(link.store, jobs.filter((job) => job !== undefined).filter(hasChanged));
}

/** The final status of each job, in the order of `ids`. */
export async function waitForJobs(
  link: Link,
  ids: readonly string[],
  options: WaitOptions,
): Promise<JobStatus[]> {
  const poller = new Poller(link, options);
  const latest = new Map<string, JobStatus>();
  const summary = (status?: JobStatus) => JSON.stringify([status?.state, status?.reason, status?.unenforced]);
  // Only a listener needs to hear of what happens before the end.
  const hasChanged = ({ jobId, state }: JobRecord) =>
    options.onStatus !== undefined || latest.get(jobId)?.state !== state;
  for (let left = [...new Set(ids)]; left.length > 0; ) {
    const statuses = await poller.call(() => changedStatuses(link, left, hasChanged));
    for (const status of statuses) {
      const before = latest.get(status.id);
      if (before?.state !== status.state) poller.stir();
      if (summary(before) !== summary(status)) options.onStatus?.(status);
      latest.set(status.id, status);
    }
    left = left.filter((id) => !isFinal(latest.get(id)?.state ?? "PENDING"));
    if (left.length > 0) await poller.pause();
  }
  return ids.flatMap((id) => latest.get(id) ?? []);
}
