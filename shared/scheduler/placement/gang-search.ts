import { compareText, sum } from "../../lists.ts";
import { fits, mostCopies } from "./fit.ts";
import { memoryOn, type Need, type Part } from "./need.ts";
import { bestTake, gpuMilliOf, type Policy } from "./policy.ts";
import { type Room, roomKey } from "./room.ts";
import { lotsOf, roomAt, type Site } from "./site.ts";
import { after, everyTake, type Take } from "./take.ts";

export interface Seat {
  host: string;
  take: Take;
  /** The member's place in its job. */
  rank: number;
}

/** Packing mixed shapes is NP-hard, so a search may give up without an answer. */
export type Outcome = Seat[] | "no fit" | "gave up";

/** Rooms looked at in one search, beyond one look at each for each member. */
const SEARCH_STEPS = 50_000;
const STEPS_OF_A_TAKE = 20;

interface Spot {
  host: string;
  room: Room;
}

/** Each with its own room: hosts of a group differ in the numbering of their devices, which a take names. */
function spotsOf(site: Site): Spot[] {
  const { parts, members } = site.demand;
  return [...lotsOf(site)]
    .filter(({ room }) => parts.some(({ need }) => fits(room, need)))
    .sort((a, b) => compareText(a.hosts[0] ?? "", b.hosts[0] ?? ""))
    .flatMap((lot) =>
      lot.hosts.slice(0, members).map((host) => ({ host, room: roomAt(site, host) ?? lot.room })),
    );
}

/** One host for each member, by augmenting paths: exact at any size. */
export function matchHosts(site: Site, policy: Policy): Outcome {
  const spots = spotsOf(site);
  const shapes = site.demand.parts.map((part) => ({
    part,
    spots: spots.filter(({ room }) => fits(room, part.need)),
  }));
  type Shape = (typeof shapes)[number];
  const holders = new Map<Spot, Shape>();
  const claim = (shape: Shape, asked: Set<Shape>): boolean => {
    asked.add(shape);
    const yields = (holder: Shape | undefined) => holder && !asked.has(holder) && claim(holder, asked);
    const spot =
      shape.spots.find((it) => !holders.has(it)) ?? shape.spots.find((it) => yields(holders.get(it)));
    if (spot) holders.set(spot, shape);
    return spot !== undefined;
  };
  if (!shapes.every((shape) => shape.part.ranks.every(() => claim(shape, new Set())))) return "no fit";
  return shapes.flatMap((shape) =>
    shape.spots
      .filter((spot) => holders.get(spot) === shape)
      .map(({ host, room }, n) => ({
        host,
        take: bestTake(room, shape.part.need, policy),
        rank: shape.part.ranks[n] ?? 0,
      })),
  );
}

function totalsSuffice(parts: readonly Part[], spots: readonly Spot[]): boolean {
  const enough = (asked: (need: Need) => number, free: (room: Room) => number) =>
    sum(parts, ({ need, ranks }) => ranks.length * asked(need)) <= sum(spots, ({ room }) => free(room));
  const leastMemory = (need: Need) =>
    spots.reduce((low, { room }) => Math.min(low, memoryOn(need, room.layout)), Number.MAX_SAFE_INTEGER);
  return (
    enough(
      (need) => need.resources.cpus,
      (room) => room.threads,
    ) &&
    enough(leastMemory, (room) => room.memoryBytes) &&
    enough(gpuMilliOf, (room) => room.gpuMilli) &&
    parts.every(({ need, ranks }) => sum(spots, ({ room }) => mostCopies(room, need)) >= ranks.length)
  );
}

/** Backtracks over hosts, NUMA nodes and devices, trying each distinct state once. */
export function searchSpots(parts: readonly Part[], spots: Spot[]): Outcome {
  if (!totalsSuffice(parts, spots)) return "no fit";
  const members = parts.flatMap(({ need, ranks }) => ranks.map((rank) => ({ need, rank })));
  const seats: Seat[] = [];
  let steps = SEARCH_STEPS + members.length * (spots.length + STEPS_OF_A_TAKE);
  // Members of one shape are interchangeable, so each starts at the host where the one before it sits.
  const fill = (from: number): boolean => {
    const member = members[seats.length];
    if (!member) return true;
    const tried = new Set<string>();
    for (let at = members[seats.length - 1]?.need === member.need ? from : 0; at < spots.length; at++) {
      const spot = spots[at];
      if (!spot || --steps < 0) return false;
      const { room, host } = spot;
      if (!fits(room, member.need)) continue;
      const before = roomKey(room);
      if (tried.has(before)) continue;
      tried.add(before);
      const reached = new Set<string>();
      for (const take of everyTake(room, member.need)) {
        steps -= STEPS_OF_A_TAKE;
        spot.room = after(room, take);
        const state = roomKey(spot.room);
        if (reached.has(state)) continue;
        reached.add(state);
        seats.push({ host, take, rank: member.rank });
        if (fill(at)) return true;
        seats.pop();
      }
      spot.room = room;
    }
    return false;
  };
  if (fill(0)) return seats;
  return steps < 0 ? "gave up" : "no fit";
}

export function searchSeats(site: Site): Outcome {
  return searchSpots(site.demand.parts, spotsOf(site));
}
