import { cached, rememberingLast } from "../../lists.ts";
import type { QueuedJob } from "../pending-queue.ts";
import { eligibleHosts } from "../placement/eligible-hosts.ts";
import { fits } from "../placement/fit.ts";
import { type FreeResources, overlap } from "../placement/free-resources.ts";
import type { MemberSelection } from "../placement/gang-search.ts";
import type { Policy } from "../placement/policy.ts";
import type { Host, PoolHosts } from "../placement/pool-hosts.ts";
import type { JobRequest } from "../placement/request.ts";
import { selectNearby } from "../placement/select-nearby.ts";
import { type KeptFor, type KeptRoom, neededAt } from "./keep-room.ts";
import { spareResources } from "./spare.ts";

/** A job that fits what is free, and where its policy would put it. */
interface FittingJob {
  job: QueuedJob;
  preferred: MemberSelection[];
  policy: Policy;
}

export interface Blocked {
  blockedBy: KeptFor;
  /** Whether another job of the same class is short enough that it might be let in. */
  mayDoBetter(other: QueuedJob): boolean;
}

/** Most of a wide gang's hosts are alike, and they come one after another. */
const overlapLast = rememberingLast(overlap);

/** What is left for the request on each host where room is kept, but for hosts that are too full for it anyway. */
function spareByHost(
  hosts: PoolHosts,
  kept: readonly KeptFor[],
  request: JobRequest,
): Map<string, FreeResources> {
  const mayUse = ({ free }: Host) =>
    request.components || request.memberGroups.some(({ member }) => fits(free, member));
  const spares = new Map<string, FreeResources>();
  for (const { plannedStart, spareByHost: known } of kept) {
    for (const [name, members] of plannedStart.membersByHost) {
      const host = hosts.get(name);
      if (!host || !mayUse(host)) continue;
      const spare = cached(known, host, () => spareResources(host, members, plannedStart.at));
      const other = spares.get(name);
      spares.set(name, other ? overlapLast(other, spare) : spare);
    }
  }
  return spares;
}

/** Places a job so that no waiting job ahead of it is delayed past its leeway, or says which one would be. */
export function backfill(
  hosts: PoolHosts,
  keptRoom: KeptRoom,
  { job, preferred, policy }: FittingJob,
  now: number,
): MemberSelection[] | Blocked {
  const kept = keptRoom.neededBefore(hosts.calendar.backfillsUntil(job, now), job);
  const blockedBy = kept.find(({ plannedStart }) =>
    preferred.some(({ host }) => plannedStart.membersByHost.has(host)),
  );
  if (!blockedBy) return preferred;
  const request = hosts.calendar.requestFor(job, now);
  const beside = (rooms: readonly KeptFor[]) =>
    selectNearby(eligibleHosts(hosts.freeNow, request, spareByHost(hosts, rooms, request)), policy);
  // One job's room is mostly enough to keep it out, and each that is looked at may have thousands of hosts.
  const besideOne = beside([blockedBy]);
  const elsewhere = kept.length > 1 && Array.isArray(besideOne) ? beside(kept) : besideOne;
  if (Array.isArray(elsewhere)) return elsewhere;
  const longestGapMs = Math.max(...kept.map((room) => neededAt(room, job))) - now;
  const endsBeforeWindow = hosts.calendar.shorterThan(job, now);
  return {
    blockedBy,
    mayDoBetter: (other) =>
      other.timeLimitMs < job.timeLimitMs &&
      (other.timeLimitMs <= longestGapMs || !!endsBeforeWindow?.(other)),
  };
}
