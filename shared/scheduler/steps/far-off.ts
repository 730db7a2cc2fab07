import { cached } from "../../lists.ts";
import { HOUR_MS } from "../../units.ts";
import type { QueuedJob } from "../pending-queue.ts";
import { mostCopies } from "../placement/fit.ts";
import type { FreeResources } from "../placement/free-resources.ts";
import type { Host, PoolHosts } from "../placement/pool-hosts.ts";
import { allowsHost } from "../placement/request.ts";

/** Until a job has waited this long, those in its way may all be about to end. */
const MIN_WAIT_MS = 2 * HOUR_MS;

/** For each host, what is free beside its oldest jobs with no time limit, by how many of them count. */
const freeByCount = new WeakMap<Host, Map<number, FreeResources>>();

function freeBesideEarlier(host: Host, since: number): FreeResources {
  const earlier = host.allocations.filter(({ endsAt, startedAt }) => endsAt === null && startedAt <= since);
  const known = cached(freeByCount, host, () => new Map<number, FreeResources>());
  return cached(known, earlier.length, () => host.allocator.freeBeside(earlier));
}

/**
 * Whether jobs with no time limit that ran before this one's wait began are alone enough to block it. They may run
 * for days more, so hosts that drained for it now would mostly stand idle. No later job is one of them, so a stream
 * of later jobs cannot keep this true.
 */
export function isFarOff(hosts: PoolHosts, { queue, submittedAt }: QueuedJob, now: number): boolean {
  const { request } = queue.jobClass;
  if (now - submittedAt < MIN_WAIT_MS || request.components) return false;
  return request.memberGroups.some(({ member, ranks }) => {
    let room = 0;
    for (const host of hosts.all()) {
      if (host.closed !== null || !allowsHost(request, host.name)) continue;
      const copies = mostCopies(freeBesideEarlier(host, submittedAt), member);
      room += request.distinctHosts ? Math.min(1, copies) : copies;
      if (room >= ranks.length) return false;
    }
    return true;
  });
}
