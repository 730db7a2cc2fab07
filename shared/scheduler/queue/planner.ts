import { cached, sum } from "../../lists.ts";
import { plural } from "../../text.ts";
import { formatDuration, HOUR_MS } from "../../units.ts";
import { allocate } from "../placement/allocate.ts";
import { seat } from "../placement/gang.ts";
import type { Seat } from "../placement/gang-search.ts";
import { type DatedHold, type Host, type Hosts, withHolds } from "../placement/hosts.ts";
import type { Demand } from "../placement/need.ts";
import type { Policy } from "../placement/policy.ts";
import { siteOf } from "../placement/site.ts";
import type { MemberPlace, Plan, Start } from "../placement/types.ts";
import { Backfill, type Claim } from "./backfill.ts";
import { type Backlog, byPriorityThenAge, type Lane, type Ticket } from "./backlog.ts";
import { chargeFor, type FairShare } from "./fair-share.ts";
import type { Reservation } from "./reservation.ts";
import { type Cursor, cursorAt, Turns } from "./turns.ts";

/** Fair share alone could keep a heavy user's job back for ever, so one that has waited this long goes first. */
const OVERDUE_MS = 12 * HOUR_MS;
/** Only so often, or a long backlog would turn fair share into first come, first served. */
const BETWEEN_OVERDUE_MS = HOUR_MS;

export class Planner {
  private readonly hosts: Hosts;
  private readonly backlog: Backlog;
  private readonly fairShare: FairShare;
  private readonly policyOf: (lane: Lane) => Policy;
  private readonly reservations = new WeakMap<Demand, Reservation[]>();
  /** The time of the last plan. */
  now = 0;
  /** From the last plan: its overdue tickets, and the claim that held back each lane that fits. */
  private overdue = new Map<number, Ticket>();
  private heldBack = new Map<Lane, Claim>();
  /** By priority. */
  private readonly nextOverdueAt = new Map<number, number>();

  constructor(hosts: Hosts, backlog: Backlog, fairShare: FairShare, policyOf: (lane: Lane) => Policy) {
    this.hosts = hosts;
    this.backlog = backlog;
    this.fairShare = fairShare;
    this.policyOf = policyOf;
  }

  /** Notes that an entry, or a copy of it, has left the queue. */
  served(key: string): void {
    for (const [priority, ticket] of this.overdue)
      if (ticket.key === key) this.nextOverdueAt.set(priority, this.now + BETWEEN_OVERDUE_MS);
  }

  private takeTurns(): Turns {
    const cursors = this.backlog
      .lanes()
      .filter((lane) => !this.hosts.obstacle(lane.demand))
      .flatMap((lane) => cursorAt(lane, 0) ?? []);
    this.overdue = new Map();
    for (const { ticket } of cursors) {
      const { priority, submittedAt } = ticket;
      if (this.now < Math.max(submittedAt + OVERDUE_MS, this.nextOverdueAt.get(priority) ?? 0)) continue;
      const rival = this.overdue.get(priority);
      if (!rival || byPriorityThenAge(ticket, rival) < 0) this.overdue.set(priority, ticket);
    }
    return new Turns(cursors, this.fairShare, new Set(this.overdue.values()));
  }

  /** Puts the members on their hosts until the plan ends, noting in `before` each host as it was. */
  private occupy(ticket: Ticket, seats: readonly Seat[], before: Map<string, Host>): MemberPlace[] {
    const endsAt = Number.isFinite(ticket.limitMs) ? this.now + ticket.limitMs : null;
    const members: MemberPlace[] = [];
    const changed = new Map<Host, DatedHold[]>();
    for (const { host: name, take, rank } of seats) {
      const host = this.hosts.get(name);
      if (!host) throw new Error(`a member was seated on ${name}, which is not in the pool`);
      const holds = cached(changed, host, () => [...host.holds]);
      const others = holds.map((hold) => hold.allocation);
      const allocation = allocate(host.hardware, others, take);
      holds.push({ id: ticket.key, tenant: ticket.lane.tenant, allocation, endsAt, since: this.now });
      members[rank] = { host: name, allocation };
    }
    for (const [host, holds] of changed) {
      cached(before, host.name, () => host);
      this.hosts.put(withHolds(host, holds));
    }
    return members;
  }

  /** Seats for the ticket, or else the lane's next cursor worth a try. */
  private attempt({ ticket, at }: Cursor, backfill: Backfill): Seat[] | Cursor | null {
    const { lane } = ticket;
    const policy = this.policyOf(lane);
    const seats = seat(siteOf(this.hosts.free, lane.demand), policy);
    if (!Array.isArray(seats)) {
      backfill.passOver(ticket);
      return null;
    }
    const claims = backfill.claimsBefore(this.now + ticket.limitMs);
    const inTheWay = claims.find(({ reservation }) =>
      seats.some(({ host }) => reservation.booking.has(host)),
    );
    if (!inTheWay) return seats;
    const beside = seat(siteOf(this.hosts.free, lane.demand, backfill.limits(claims)), policy);
    if (Array.isArray(beside)) return beside;
    cached(this.heldBack, lane, () => inTheWay);
    // Only a job short enough to be clear of one of these claims can do better.
    const windowMs = Math.max(...claims.map(({ reservation }) => reservation.at)) - this.now;
    return cursorAt(lane, at + 1, ({ limitMs }) => limitMs < ticket.limitMs && limitMs <= windowMs);
  }

  plan(now: number, limit: number): Plan {
    this.now = now;
    this.heldBack = new Map();
    this.fairShare.advance(now);
    const turns = this.takeTurns();
    const backfill = new Backfill(this.hosts, this.reservations, now);
    const before = new Map<string, Host>();
    const starts: Start[] = [];
    try {
      for (let cursor = turns.next(); cursor; cursor = turns.next()) {
        const { ticket, at, started } = cursor;
        const result = this.attempt(cursor, backfill);
        if (!Array.isArray(result)) {
          turns.done(result, 0);
          continue;
        }
        if (starts.length >= limit) return { starts, more: true };
        const members = this.occupy(ticket, result, before);
        starts.push({ key: ticket.key, members });
        turns.done(
          started + 1 < ticket.count ? { ticket, at, started: started + 1 } : cursorAt(ticket.lane, at + 1),
          sum(members, ({ allocation }) => chargeFor(allocation)),
        );
      }
      return { starts, more: false };
    } finally {
      for (const host of before.values()) this.hosts.put(host);
    }
  }

  /** For a lane whose jobs fit what is free. */
  whyHeldBack(lane: Lane, now: number): string {
    const claim = this.heldBack.get(lane);
    if (!claim) return `there is room, and it is waiting its turn among ${plural(lane.count, "job")} like it`;
    const { booking, at, waitsFor } = claim.reservation;
    // Another tenant's job ids are not this tenant's to see.
    const job = claim.ticket.lane.tenant === lane.tenant ? `job ${claim.ticket.key}` : "another tenant's job";
    const kept = `the free room is kept for ${job}, which is ahead in the queue and waits for ${plural(waitsFor, "job")} on ${plural(booking.size, "host")} to end`;
    if (at === Number.POSITIVE_INFINITY) return `${kept}; a job with a time limit may use it meanwhile`;
    if (at <= now) return kept;
    return `${kept}; a job with a time limit of at most ${formatDuration(at - now)} may use it meanwhile`;
  }
}
