import type { Host, Hosts } from "../placement/hosts.ts";
import { cached } from "../placement/lists.ts";
import type { Demand } from "../placement/need.ts";
import { overlap, type Room } from "../placement/room.ts";
import type { Ticket } from "./backlog.ts";
import { type Reservation, reserve } from "./reservation.ts";
import { spareRoom } from "./spare.ts";

/** Room is kept for this many classes of waiting job. The rest get theirs as these start. */
const MOST_RESERVATIONS = 16;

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
  private readonly last: WeakMap<Demand, Reservation>;

  /** `last` carries reservations from one plan to the next. */
  constructor(hosts: Hosts, last: WeakMap<Demand, Reservation>) {
    this.hosts = hosts;
    this.last = last;
  }

  passOver(ticket: Ticket): void {
    const { demand } = ticket.lane;
    if (this.passedOver.size >= MOST_RESERVATIONS || this.passedOver.has(demand)) return;
    this.passedOver.add(demand);
    this.unreserved.push(ticket);
  }

  /** The claims that a job could delay if it ran until `endsAt`. */
  claimsBefore(endsAt: number): Claim[] {
    for (const ticket of this.unreserved) {
      const { demand } = ticket.lane;
      const reservation = reserve(this.hosts, demand, this.last.get(demand));
      if (!reservation) continue;
      this.last.set(demand, reservation);
      this.claims.push({ ticket, reservation, spares: new WeakMap() });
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
