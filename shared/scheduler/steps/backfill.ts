import { cached } from "../../lists.ts";
import type { QueuedJob } from "../pending-queue.ts";
import { seat } from "../placement/gang.ts";
import type { Seat } from "../placement/gang-search.ts";
import type { Hosts } from "../placement/hosts.ts";
import type { Policy } from "../placement/policy.ts";
import { overlap, type Room } from "../placement/room.ts";
import { siteOf } from "../placement/site.ts";
import type { KeptFor, KeptRoom } from "./keep-room.ts";
import { spareRoom } from "./spare.ts";

/** A job that fits what is free, and where its policy would put it. */
interface FittingJob {
  job: QueuedJob;
  preferred: Seat[];
  policy: Policy;
}

interface Blocked {
  blockedBy: KeptFor;
  /** Whether another job of the same class is short enough that it might be let in. */
  mayDoBetter(other: QueuedJob): boolean;
}

/** What is left for other jobs on each host where room is kept. */
function spareByHost(hosts: Hosts, kept: readonly KeptFor[]): Map<string, Room> {
  const spares = new Map<string, Room>();
  for (const { plannedStart, spareByHost: known } of kept) {
    for (const [name, needs] of plannedStart.membersByHost) {
      const host = hosts.get(name);
      if (!host) continue;
      const spare = cached(known, host, () => spareRoom(host, needs, plannedStart.at));
      const other = spares.get(name);
      spares.set(name, other ? overlap(other, spare) : spare);
    }
  }
  return spares;
}

/** Places a job so that it delays none of the waiting jobs ahead of it, or says which one it would delay. */
export function backfill(
  hosts: Hosts,
  keptRoom: KeptRoom,
  { job, preferred, policy }: FittingJob,
  now: number,
): Seat[] | Blocked {
  const kept = keptRoom.neededBefore(now + job.timeLimitMs);
  const blockedBy = kept.find(({ plannedStart }) =>
    preferred.some(({ host }) => plannedStart.membersByHost.has(host)),
  );
  if (!blockedBy) return preferred;
  const elsewhere = seat(siteOf(hosts.free, job.queue.jobClass.demand, spareByHost(hosts, kept)), policy);
  if (Array.isArray(elsewhere)) return elsewhere;
  const longestGapMs = Math.max(...kept.map(({ plannedStart }) => plannedStart.at)) - now;
  return {
    blockedBy,
    mayDoBetter: ({ timeLimitMs }) => timeLimitMs < job.timeLimitMs && timeLimitMs <= longestGapMs,
  };
}
