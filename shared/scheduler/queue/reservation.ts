import { cached, compareText } from "../../lists.ts";
import { HOUR_MS } from "../../units.ts";
import { fits } from "../placement/fit.ts";
import { seat } from "../placement/gang.ts";
import { Heap } from "../placement/heap.ts";
import type { Host, Hosts } from "../placement/hosts.ts";
import { allowsHost, type Demand, type Need } from "../placement/need.ts";
import { pack } from "../placement/policy.ts";
import { siteOf } from "../placement/site.ts";
import type { Ticket } from "./backlog.ts";
import { endOf, type Opening, openingOf, soonestFirst } from "./opening.ts";

/** No job is taken for one that may never end before it has run this long. */
const MIN_LONG_RUN_MS = HOUR_MS;

/** The members that each host is to take. */
type Booking = Map<string, Need[]>;

/** Where a waiting job will start, and by when. */
export interface Reservation extends Opening {
  booking: Booking;
}

/** Books each member on the host that opens for it first, passing over hosts that open after `by`. */
function bookSoonest(hosts: readonly Host[], demand: Demand, by: number): Booking | null {
  let latest = by;
  const booking: Booking = new Map();
  for (const { need, ranks } of demand.parts) {
    const openings = new Heap<{ host: Host; opening: Opening }>(
      (a, b) => soonestFirst(a.opening, b.opening) || compareText(a.host.name, b.host.name),
    );
    const offer = (host: Host) => {
      const booked = booking.get(host.name);
      if (booked && demand.distinctHosts) return;
      if (!host.holds.some((hold) => endOf(hold) <= latest) && !fits(host.room, need)) return;
      const opening = openingOf(host, booked ? [...booked, need] : [need]);
      if (!opening || opening.at > latest) return;
      openings.push({ host, opening });
      if (demand.members === 1) latest = opening.at;
    };
    for (const host of hosts) offer(host);
    for (const _ of ranks) {
      const host = openings.pop()?.host;
      if (!host) return null;
      cached(booking, host.name, () => []).push(need);
      if (demand.members > 1) offer(host);
    }
  }
  return booking;
}

/** For mixed shapes that only a search can fit. */
function bookAnywhere(hosts: Hosts, demand: Demand): Booking | null {
  const seats = seat(siteOf(hosts.emptied, demand), pack);
  if (!Array.isArray(seats)) return null;
  const booking: Booking = new Map();
  for (const { host, take } of seats) cached(booking, host, () => []).push(take.need);
  return booking;
}

function timed(
  hosts: Hosts,
  booking: Booking | null | undefined,
  usable: (host: Host) => boolean,
): Reservation | null {
  if (!booking) return null;
  const reservation = { booking, at: Number.NEGATIVE_INFINITY, waitsFor: 0 };
  for (const [name, needs] of booking) {
    const host = hosts.get(name);
    const opening = host && usable(host) ? openingOf(host, needs) : null;
    if (!opening) return null;
    reservation.at = Math.max(reservation.at, opening.at);
    reservation.waitsFor += opening.waitsFor;
  }
  return reservation;
}

/** Keeps the last reservation unless another is better, so that hosts half drained for a job are not given up. */
function reserve(
  hosts: Hosts,
  demand: Demand,
  last: Reservation | undefined,
  passes: (host: Host) => boolean,
): Reservation | null {
  const usable = (host: Host) => host.closed === null && allowsHost(demand, host.name) && passes(host);
  const kept = timed(hosts, last?.booking, usable);
  const soonest = bookSoonest([...hosts.all()].filter(usable), demand, kept?.at ?? Number.POSITIVE_INFINITY);
  const fresh = timed(hosts, soonest, usable);
  if (kept && (!fresh || soonestFirst(kept, fresh) <= 0)) return kept;
  return fresh ?? (demand.parts.length > 1 ? timed(hosts, bookAnywhere(hosts, demand), usable) : null);
}

/**
 * The ticket's reservation, and a second one if the first waits for a job that may never end: one with no
 * time limit that has run for half of the ticket's wait. That bar rises, so in time only such jobs are over it.
 */
export function reservationsFor(
  hosts: Hosts,
  ticket: Ticket,
  now: number,
  last: readonly Reservation[],
): Reservation[] {
  const { demand } = ticket.lane;
  const first = reserve(hosts, demand, last[0], () => true);
  if (!first) return [];
  const longRunMs = (now - ticket.submittedAt) / 2;
  if (first.at < Number.POSITIVE_INFINITY || longRunMs < MIN_LONG_RUN_MS) return [first];
  const turnsOver = (host: Host | undefined) =>
    !host?.holds.some(({ endsAt, since }) => endsAt === null && now - since > longRunMs);
  if ([...first.booking.keys()].every((name) => turnsOver(hosts.get(name)))) return [first];
  const second = reserve(hosts, demand, last[1], turnsOver);
  return second ? [first, second] : [first];
}
