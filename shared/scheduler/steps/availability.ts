import { cached, firstPassing } from "../../lists.ts";
import { fits, mostCopies } from "../placement/fit.ts";
import { searchSpots } from "../placement/gang-search.ts";
import type { Host } from "../placement/hosts.ts";
import type { Need, Part } from "../placement/need.ts";
import type { Room } from "../placement/room.ts";
import type { Take } from "../placement/take.ts";
import type { HostAllocation } from "../types.ts";

/** When a host will have room for some members, if it takes no more jobs. */
export interface Opening {
  /** Infinite if a job with no time limit must end first. */
  at: number;
  /** How many jobs must end first. */
  waitsFor: number;
}

export function compareTimes(a: number, b: number): number {
  return a === b ? 0 : a - b;
}

export function soonestFirst(a: Opening, b: Opening): number {
  return compareTimes(a.at, b.at) || a.waitsFor - b.waitsFor;
}

export function endOf(hold: HostAllocation): number {
  return hold.endsAt ?? Number.POSITIVE_INFINITY;
}

/** The room once every job due to end by then has. */
export function roomAtTime(host: Host, at: number): Room {
  return host.allocator.freeBeside(host.holds.filter((hold) => endOf(hold) > at));
}

/** Takes for all the needs together in one room, or null. Equal needs are neighbours in the list. */
export function takesIn(room: Room, needs: readonly Need[]): Take[] | null {
  const parts = new Map<Need, Part>();
  for (const [rank, need] of needs.entries())
    cached(parts, need, () => ({ need, ranks: [] })).ranks.push(rank);
  const seats = searchSpots([...parts.values()], [{ host: "", room }]);
  return Array.isArray(seats) ? seats.map(({ take }) => take) : null;
}

export function holdsAll(room: Room, needs: readonly Need[]): boolean {
  const [first] = needs;
  if (!first) return true;
  if (needs.length === 1) return fits(room, first);
  // Counting is enough for one shape, and far quicker than seating hundreds of members.
  if (first === needs.at(-1)) return mostCopies(room, first) >= needs.length;
  return takesIn(room, needs) !== null;
}

interface Timeline {
  /** In the order they end; those with no limit last, oldest first. */
  holds: HostAllocation[];
  /** By how many have ended. */
  rooms: Map<number, Room>;
  singles: WeakMap<Need, Opening | null>;
}

const timelines = new WeakMap<Host, Timeline>();

/** Null if the host would not hold the members even when empty. */
export function openingOf(host: Host, needs: readonly Need[]): Opening | null {
  const { holds, rooms, singles } = cached(timelines, host, () => ({
    holds: host.holds.toSorted((a, b) => compareTimes(endOf(a), endOf(b))),
    rooms: new Map([[0, host.room]]),
    singles: new WeakMap(),
  }));
  const find = () => {
    const roomAfter = (ended: number) =>
      cached(rooms, ended, () => host.allocator.freeBeside(holds.slice(ended)));
    const waitsFor = firstPassing(holds.length + 1, (ended) => holdsAll(roomAfter(ended), needs));
    if (waitsFor > holds.length) return null;
    const last = holds[waitsFor - 1];
    return { at: last ? endOf(last) : Number.NEGATIVE_INFINITY, waitsFor };
  };
  const [first] = needs;
  return first && needs.length === 1 ? cached(singles, first, find) : find();
}
