import { cached, firstPassing } from "../../lists.ts";
import { fits, mostCopies } from "../placement/fit.ts";
import type { FreeResources } from "../placement/free-resources.ts";
import { searchCandidates } from "../placement/gang-search.ts";
import type { Host, Timeline } from "../placement/pool-hosts.ts";
import type { MemberGroup, MemberRequest } from "../placement/request.ts";
import type { SelectedResources } from "../placement/select-resources.ts";
import type { HostAllocation } from "../types.ts";

/** When a host will have room for some members, if it takes no more jobs. */
export interface Availability {
  /** Infinite if a job with no time limit must end first. */
  at: number;
  /** How many jobs must end first. */
  waitsFor: number;
}

function compareTimes(a: number, b: number): number {
  return a === b ? 0 : a - b;
}

export function soonestFirst(a: Availability, b: Availability): number {
  return compareTimes(a.at, b.at) || a.waitsFor - b.waitsFor;
}

function endOf(running: HostAllocation): number {
  return running.endsAt ?? Number.POSITIVE_INFINITY;
}

/**
 * Selections for all the members together on one host, or null. Members that are alike are adjacent in the
 * list.
 */
export function selectTogether(
  free: FreeResources,
  members: readonly MemberRequest[],
): SelectedResources[] | null {
  const memberGroups = new Map<MemberRequest, MemberGroup>();
  for (const [rank, member] of members.entries())
    cached(memberGroups, member, () => ({ member, ranks: [] })).ranks.push(rank);
  const selections = searchCandidates([...memberGroups.values()], [{ host: "", free }]);
  return Array.isArray(selections) ? selections.map(({ selected }) => selected) : null;
}

export function fitsAll(free: FreeResources, members: readonly MemberRequest[]): boolean {
  const [first] = members;
  if (!first) return true;
  if (members.length === 1) return fits(free, first);
  // When the members are all alike, counting is enough, and far quicker than a search.
  if (first === members.at(-1)) return mostCopies(free, first) >= members.length;
  return selectTogether(free, members) !== null;
}

export function timelineOf(host: Host): Timeline {
  const { allocations, free } = host;
  host.timeline ??= {
    allocations:
      allocations.length > 1 ? allocations.toSorted((a, b) => compareTimes(endOf(a), endOf(b))) : allocations,
    freeByEnded: [free],
  };
  return host.timeline;
}

/** What is free once the first so many jobs of the host's timeline have ended. */
export function freeOnceEnded(host: Host, ended: number): FreeResources {
  const { allocations, freeByEnded } = timelineOf(host);
  freeByEnded[ended] ??= host.allocator.freeBeside(allocations.slice(ended));
  return freeByEnded[ended];
}

/** How many of the host's jobs are due to end by then. */
export function endedBy(host: Host, at: number): number {
  const { allocations } = timelineOf(host);
  return firstPassing(allocations.length, (n) => (allocations[n]?.endsAt ?? Infinity) > at);
}

/** What will be free once every job that is due to end by then has ended. */
export function freeAtTime(host: Host, at: number): FreeResources {
  return freeOnceEnded(host, endedBy(host, at));
}

/** Null if the members would not fit even on the empty host. */
export function availabilityOf(host: Host, members: readonly MemberRequest[]): Availability | null {
  const { allocations } = timelineOf(host);
  const waitsFor = firstPassing(allocations.length + 1, (ended) =>
    fitsAll(freeOnceEnded(host, ended), members),
  );
  if (waitsFor > allocations.length) return null;
  const last = allocations[waitsFor - 1];
  return { at: last ? endOf(last) : Number.NEGATIVE_INFINITY, waitsFor };
}
