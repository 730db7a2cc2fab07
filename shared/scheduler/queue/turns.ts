import { cached } from "../../lists.ts";
import { Heap } from "../placement/heap.ts";
import { byPriorityThenAge, type Lane, type Ticket } from "./backlog.ts";
import type { FairShare } from "./fair-share.ts";

/** How far one plan has got through a lane. */
export interface Cursor {
  ticket: Ticket;
  at: number;
  /** Copies of the ticket that have been started. */
  started: number;
}

/** The lane's first ticket from `from` on that has copies to start and passes the test. */
export function cursorAt(
  lane: Lane,
  from: number,
  passes: (ticket: Ticket) => boolean = () => true,
): Cursor | null {
  const tickets = lane.tickets();
  for (let at = from; at < tickets.length; at++) {
    const ticket = tickets[at];
    if (ticket && ticket.count > 0 && passes(ticket)) return { ticket, at, started: 0 };
  }
  return null;
}

interface Tenant {
  name: string;
  cursors: Heap<Cursor>;
  planned: number;
  standing: number;
}

/** Deals out lanes by priority, then fair share, then age. Each `next` is followed by a `done`. */
export class Turns {
  private readonly tenants: Heap<Tenant>;
  private readonly fairShare: FairShare;
  private current: Tenant | undefined;

  /** `overdue` tickets go first among those of their priority, for one copy. */
  constructor(cursors: readonly Cursor[], fairShare: FairShare, overdue: ReadonlySet<Ticket>) {
    this.fairShare = fairShare;
    const urgency = ({ ticket, started }: Cursor) => Number(started === 0 && overdue.has(ticket));
    const byRank = (a: Cursor, b: Cursor) => b.ticket.priority - a.ticket.priority || urgency(b) - urgency(a);
    this.tenants = new Heap((a, b) => {
      const first = a.cursors.peek();
      const second = b.cursors.peek();
      if (!first || !second) return 0;
      return (
        byRank(first, second) || a.standing - b.standing || byPriorityThenAge(first.ticket, second.ticket)
      );
    });
    const byName = new Map<string, Tenant>();
    for (const cursor of cursors) {
      const name = cursor.ticket.lane.tenant;
      cached(byName, name, () => ({
        name,
        cursors: new Heap<Cursor>((a, b) => byPriorityThenAge(a.ticket, b.ticket)),
        planned: 0,
        standing: fairShare.standing(name, 0),
      })).cursors.push(cursor);
    }
    for (const tenant of byName.values()) this.tenants.push(tenant);
  }

  next(): Cursor | undefined {
    this.current = this.tenants.pop();
    return this.current?.cursors.pop();
  }

  /** Ends the turn, with the lane's next cursor if it has one and the charge for what started. */
  done(cursor: Cursor | null, charge: number): void {
    const tenant = this.current;
    if (!tenant) return;
    if (cursor) tenant.cursors.push(cursor);
    tenant.planned += charge;
    tenant.standing = this.fairShare.standing(tenant.name, tenant.planned);
    if (tenant.cursors.size > 0) this.tenants.push(tenant);
  }
}
