import { RequestRejected } from "./errors.ts";
import type { Link } from "./link.ts";
import { Poller } from "./poller.ts";
import { ask, prepare, type RequestBody, type RequestOptions } from "./requests.ts";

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
