import { cached } from "../../lists.ts";
import type { Host, Hosts } from "../placement/hosts.ts";
import type { Demand } from "../placement/need.ts";
import { overlap, type Room } from "../placement/room.ts";
import type { Ticket } from "./backlog.ts";
import { holdsAll, roomAtTime } from "./opening.ts";
import { type Reservation, reservationsFor } from "./reservation.ts";
import { spareRoom } from "./spare.ts";

/** Room is kept for this many classes of waiting job. The rest get theirs as these start. */
const MAX_RESERVATIONS = 16;

export interface Claim {
  ticket: Ticket;
  reservation: Reservation;
  spares: WeakMap<Host, Room>;
}

/** The room that one plan keeps for the jobs it has had to pass over. */
export class Backfill {
  private readonly claims: Claim[] = [];
  private readonly passedOver = new Set<Demand>();
  /** Reservations are worked out only once a later job fits, which in a full pool is seldom. */
  private unreserved: Ticket[] = [];
  private readonly hosts: Hosts;
  private readonly last: WeakMap<Demand, Reservation[]>;
  private readonly now: number;

  /** `last` carries reservations from one plan to the next. */
  constructor(hosts: Hosts, last: WeakMap<Demand, Reservation[]>, now: number) {
    this.hosts = hosts;
    this.last = last;
    this.now = now;
  }

  passOver(ticket: Ticket): void {
    const { demand } = ticket.lane;
    if (this.passedOver.size >= MAX_RESERVATIONS || this.passedOver.has(demand)) return;
    this.passedOver.add(demand);
    this.unreserved.push(ticket);
  }

  /** A job cannot start on room that an earlier claim needs, so until then that room need not be kept for it. */
  private behindOthers(ticket: Ticket, reservation: Reservation): Reservation {
    let { at } = reservation;
    for (const { ticket: rival, reservation: earlier } of this.claims) {
      const clearOfIt =
        Math.max(at, this.now) + ticket.limitMs <= earlier.at && Number.isFinite(ticket.limitMs);
      if (rival === ticket || earlier.at <= at || clearOfIt) continue;
      const collides = [...reservation.booking].some(([name, needs]) => {
        const host = this.hosts.get(name);
        const theirs = earlier.booking.get(name);
        return host && theirs && !holdsAll(roomAtTime(host, earlier.at), [...theirs, ...needs]);
      });
      if (collides) at = earlier.at;
    }
    return { ...reservation, at };
  }

  /** The claims that a job could delay if it ran until `endsAt`. */
  claimsBefore(endsAt: number): Claim[] {
    for (const ticket of this.unreserved) {
      const { demand } = ticket.lane;
      const reservations = reservationsFor(this.hosts, ticket, this.now, this.last.get(demand) ?? []);
      this.last.set(demand, reservations);
      for (const reservation of reservations)
        this.claims.push({
          ticket,
          reservation: this.behindOthers(ticket, reservation),
          spares: new WeakMap(),
        });
    }
    this.unreserved = [];
    return this.claims.filter(
      ({ reservation }) => endsAt === Number.POSITIVE_INFINITY || endsAt > reservation.at,
    );
  }

  /** What the claims leave of the hosts that they have booked. */
  limits(claims: readonly Claim[]): Map<string, Room> {
    const limits = new Map<string, Room>();
    for (const { reservation, spares } of claims) {
      for (const [name, needs] of reservation.booking) {
        const host = this.hosts.get(name);
        if (!host) continue;
        const spare = cached(spares, host, () => spareRoom(host, needs, reservation.at));
        const other = limits.get(name);
        limits.set(name, other ? overlap(other, spare) : spare);
      }
    }
    return limits;
  }
}
