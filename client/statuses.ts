import type { JobStatus } from "../events/job-status.ts";
import { JobId, type JobRef } from "../events/names.ts";
import { mapLimited } from "../shared/batches.ts";
import { InputError } from "../shared/input-error.ts";
import { isFinal } from "../shared/job-state.ts";
import { quoted } from "../shared/text.ts";
import { jobStatus, readStatus } from "../store/job-status.ts";
import { UnknownJob } from "./errors.ts";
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

export async function statusOf(link: Link, jobId: string): Promise<JobStatus> {
  const status = await readStatus(link.store, jobRef(link, jobId));
  if (!status) throw new UnknownJob(jobId, link.config.tenant);
  return status;
}

/** Without the reasons for waiting, which cost a read each. */
async function statesOf(link: Link, ids: readonly string[]): Promise<JobStatus[]> {
  const jobs = await link.store.jobs.getMany(ids.map((id) => jobRef(link, id)));
  return mapLimited(ids.entries(), async ([index, id]) => {
    const job = jobs[index];
    return job ? jobStatus(job.value) : statusOf(link, id);
  });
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
  const read = (left: string[]) =>
    left.length === 1 ? mapLimited(left, (id) => statusOf(link, id)) : statesOf(link, left);
  for (let left = [...new Set(ids)]; left.length > 0; ) {
    const statuses = await poller.call(() => read(left));
    for (const status of statuses) {
      const before = latest.get(status.id);
      if (before?.state !== status.state) poller.stir();
      if (summary(before) !== summary(status)) options.onStatus?.(status);
      latest.set(status.id, status);
    }
    left = statuses.filter(({ state }) => !isFinal(state)).map(({ id }) => id);
    if (left.length > 0) await poller.pause();
  }
  return ids.flatMap((id) => latest.get(id) ?? []);
}
