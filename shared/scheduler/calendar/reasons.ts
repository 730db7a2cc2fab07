import { groupBy } from "../../batches.ts";
import { isoSeconds, plural } from "../../text.ts";
import type { JobClassQueue, QueuedJob } from "../pending-queue.ts";
import { eligibleHosts } from "../placement/eligible-hosts.ts";
import { suits } from "../placement/fit.ts";
import { pack } from "../placement/policy.ts";
import type { PoolHosts } from "../placement/pool-hosts.ts";
import { allowsHost, type JobRequest } from "../placement/request.ts";
import { selectHosts } from "../placement/select-hosts.ts";
import type { Starts } from "../steps/start.ts";
import type { Refusal, Start } from "../types.ts";
import { describeWindow } from "./window.ts";

const MAX_WINDOWS_NAMED = 3;

function whyNotInReservation(hosts: PoolHosts, job: QueuedJob, name: string, now: number): Refusal | null {
  const own = hosts.calendar.reservationOf(job);
  const waits = (reason: string): Refusal => ({ reason, never: false, code: "Reservation" });
  if (!own || own.endsAt <= now)
    return waits(
      `reservation ${name} has ended, or is no longer for this user and account; to run without it, use berth update --reservation ""`,
    );
  const obstacle = hosts.obstacle(hosts.calendar.requestAtBest(job));
  if (obstacle) return { ...obstacle, reason: `in reservation ${name}, ${obstacle.reason}` };
  return own.startsAt > now
    ? waits(`waits for reservation ${name}, which starts at ${isoSeconds(own.startsAt)}`)
    : null;
}

function whyBarred(hosts: PoolHosts, job: QueuedJob, request: JobRequest, now: number): Refusal {
  const couldServe = (name: string) => {
    const layout = hosts.get(name)?.free.layout;
    return (
      layout && allowsHost(request, name) && request.memberGroups.some(({ member }) => suits(layout, member))
    );
  };
  const barring = hosts.calendar
    .barring(job, now)
    .map((window) => ({ window, names: [...window.hosts].filter(couldServe) }))
    .filter(({ names }) => names.length > 0);
  const named = barring.slice(0, MAX_WINDOWS_NAMED).map(({ window, names }) => describeWindow(window, names));
  const more =
    barring.length > named.length ? `, and ${plural(barring.length - named.length, "more window")}` : "";
  const advice = barring.some(({ window }) => window.startsAt > now)
    ? "; a job whose time limit ends before such a time may run there meanwhile"
    : "";
  return {
    reason: `it would run into a time for which hosts are set aside: ${named.join(", ")}${more}${advice}`,
    never: false,
    code: "ReqNodeNotAvail",
  };
}

function firstLeft(queue: JobClassQueue, starts: readonly Start[]): QueuedJob | undefined {
  const started = groupBy(starts, ({ key }) => key);
  return queue.jobs().find(({ key, count }) => count > (started.get(key)?.length ?? 0));
}

/** Why the first job that is left in the queue waits, if a window has a part in that. */
export function whyWindowsDelay(
  hosts: PoolHosts,
  queue: JobClassQueue,
  starts: Starts,
  now: number,
): Refusal | null {
  const { calendar } = hosts;
  const { request } = queue.jobClass;
  if (!calendar.concerns({ queue }) || hosts.obstacle(request)) return null;
  const job = firstLeft(queue, starts.leftIn(queue) < queue.count ? starts.list : []);
  if (!job) return null;
  const { reservation } = request;
  const refusal = reservation === undefined ? null : whyNotInReservation(hosts, job, reservation, now);
  if (refusal) return refusal;
  const fitsNow = (each: JobRequest) => Array.isArray(selectHosts(eligibleHosts(hosts.freeNow, each), pack));
  const [allowed, atBest] = [calendar.requestFor(job, now), calendar.requestAtBest(job)];
  if (allowed === request || fitsNow(allowed)) return null;
  if (allowed !== atBest && (hosts.obstacle(allowed) || fitsNow(atBest)))
    return whyBarred(hosts, job, atBest, now);
  return reservation === undefined
    ? null
    : { reason: `in reservation ${reservation}, it ${hosts.shortage(allowed)}`, never: false };
}
