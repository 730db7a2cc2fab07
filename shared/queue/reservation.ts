import { seat } from "../placement/gang.ts";
import { Heap } from "../placement/heap.ts";
import type { Host, Hosts } from "../placement/hosts.ts";
import { cached, compareText } from "../placement/lists.ts";
import { allowsHost, type Demand, type Need } from "../placement/need.ts";
import { pack } from "../placement/policy.ts";
import { siteOf } from "../placement/site.ts";
import { type Opening, openingOf, soonestFirst } from "./opening.ts";

/** The members that each host is to take. */
type Booking = Map<string, Need[]>;

/** Where a waiting job will start, and by when. */
export interface Reservation extends Opening {
  booking: Booking;
}

/** Books each member on the host that opens for it first. */
function bookSoonest(hosts: Hosts, demand: Demand): Booking | null {
  const booking: Booking = new Map();
  for (const { need, ranks } of demand.parts) {
    const openings = new Heap<{ host: Host; opening: Opening }>(
      (a, b) => soonestFirst(a.opening, b.opening) || compareText(a.host.name, b.host.name),
    );
    const offer = (host: Host) => {
      const booked = booking.get(host.name);
      if (booked && demand.distinctHosts) return;
      const opening = openingOf(host, booked ? [...booked, need] : [need]);
      if (opening) openings.push({ host, opening });
    };
    for (const host of hosts.all()) if (host.closed === null && allowsHost(demand, host.name)) offer(host);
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

function timed(hosts: Hosts, booking: Booking | null | undefined): Reservation | null {
  if (!booking) return null;
  const reservation = { booking, at: Number.NEGATIVE_INFINITY, waitsFor: 0 };
  for (const [name, needs] of booking) {
    const host = hosts.get(name);
    const opening = host?.closed === null ? openingOf(host, needs) : null;
    if (!opening) return null;
    reservation.at = Math.max(reservation.at, opening.at);
    reservation.waitsFor += opening.waitsFor;
  }
  return reservation;
}

/** Keeps the last reservation unless another is better, so that hosts half drained for a job are not given up. */
export function reserve(hosts: Hosts, demand: Demand, last: Reservation | undefined): Reservation | null {
  const kept = timed(hosts, last?.booking);
  const fresh = timed(hosts, bookSoonest(hosts, demand));
  if (kept && (!fresh || soonestFirst(kept, fresh) <= 0)) return kept;
  return fresh ?? timed(hosts, bookAnywhere(hosts, demand));
}
