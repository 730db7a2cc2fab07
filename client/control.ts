import type { JobStatus } from "../events/job-status.ts";
import { mapLimited } from "../shared/batches.ts";
import { isFinal } from "../shared/job-state.ts";
import { readStatuses } from "../store/job-status.ts";
import { RequestRejected } from "./errors.ts";
import type { Link } from "./link.ts";
import { Poller } from "./poller.ts";
import { ask, confirm, prepare, put, type RequestBody, type RequestOptions } from "./requests.ts";

export interface CancelOptions extends RequestOptions {
  /** Between TERM and KILL, in place of the job's own. */
  graceMs?: number;
}

export interface ControlOptions extends RequestOptions {
  /** How long to wait for a request that was taken to be carried out. The default is 10 seconds. */
  settleMs?: number;
}

export interface ControlResult {
  /** `pending` is taken and still to be done, as a resume is while it waits for CPUs. */
  outcome: "done" | "pending";
  reason: string | null;
}

export type ControlType = `${"Suspend" | "Resume" | "Hold" | "Release" | "Signal" | "Change"} Job`;

const SETTLE_MS = 10_000;

/** All are sent before any is awaited, so that their grace periods run together. */
export async function cancelJobs(
  link: Link,
  ids: readonly string[],
  options: CancelOptions,
): Promise<JobStatus[]> {
  const requests = ids.map((jobId) => ({
    ...prepare(link, "Cancel Job", { jobId, graceMs: options.graceMs }),
    jobId,
  }));
  await put(link, requests);
  const jobs = await mapLimited(requests, (request) => {
    const taken = async () => {
      const job = (await link.store.jobs.get({ tenant: link.config.tenant, jobId: request.jobId }))?.value;
      const next = job?.verdict?.next;
      return job && (isFinal(job.state) || (next && isFinal(next))) ? job : undefined;
    };
    return confirm(link, request, taken, options);
  });
  return new Poller(link, options).call(() => readStatuses(link.store, jobs));
}

export async function controlJob<T extends ControlType>(
  link: Link,
  type: T,
  body: RequestBody<T> & { jobId: string },
  options: ControlOptions,
): Promise<ControlResult> {
  const request = prepare(link, type, body);
  const answer = async () => {
    const job = await link.store.jobs.get({ tenant: link.config.tenant, jobId: body.jobId });
    return job?.value.requests.find(({ id }) => id === request.ref.requestId);
  };
  let latest = await ask(link, request, answer, options);
  const poller = new Poller(link, options);
  const deadline = Date.now() + (options.settleMs ?? SETTLE_MS);
  while (latest.outcome === "pending" && Date.now() < deadline) {
    await poller.pause();
    latest = (await poller.call(answer, deadline)) ?? latest;
  }
  if (latest.outcome === "refused") throw new RequestRejected(latest.reason ?? `"${type}" was refused`);
  return { outcome: latest.outcome, reason: latest.reason };
}
