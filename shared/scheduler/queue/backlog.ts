import { cached, compareText, firstPassing } from "../../lists.ts";
import type { Constraints } from "../../resources.ts";
import { type Demand, demandOf } from "../placement/need.ts";
import { resourceClass } from "../placement/resource-class.ts";
import type { QueueEntry } from "../placement/types.ts";

/** An entry less its request, which its lane holds once for all. */
export interface Ticket {
  key: string;
  priority: number;
  submittedAt: number;
  /** Infinite for a job with no time limit. */
  limitMs: number;
  count: number;
  lane: Lane;
}

export function byPriorityThenAge(a: Ticket, b: Ticket): number {
  return b.priority - a.priority || a.submittedAt - b.submittedAt || compareText(a.key, b.key);
}

/** The entries of one tenant and one resource class. If one does not fit, none does. */
export class Lane {
  /** The copies waiting, over all its entries. */
  count = 0;
  readonly tenant: string;
  readonly resourceClass: string;
  /** One object for all lanes of the class. */
  readonly demand: Demand;
  readonly policy: Constraints["policy"];
  private readonly list: Ticket[] = [];
  private sorted = true;

  constructor({ tenant, request }: QueueEntry, name: string, demand: Demand) {
    this.tenant = tenant;
    this.resourceClass = name;
    this.demand = demand;
    this.policy = request.constraints.policy;
  }

  /** In the order they are to start. */
  tickets(): readonly Ticket[] {
    if (!this.sorted) this.list.sort(byPriorityThenAge);
    this.sorted = true;
    return this.list;
  }

  add(ticket: Ticket): void {
    const last = this.list.at(-1);
    if (last && byPriorityThenAge(last, ticket) > 0) this.sorted = false;
    this.list.push(ticket);
    this.count += ticket.count;
  }

  remove(ticket: Ticket): void {
    const list = this.tickets();
    const at = firstPassing(list.length, (n) => byPriorityThenAge(list[n] ?? ticket, ticket) >= 0);
    this.list.splice(at, 1);
    this.count -= ticket.count;
  }
}

/** The pending entries, in lanes, so that a pass's work grows with the classes and not with the jobs. */
export class Backlog {
  private readonly byKey = new Map<string, Ticket>();
  private readonly classes = new Map<string, { demand: Demand; lanes: Map<string, Lane> }>();

  get(key: string): Ticket | undefined {
    return this.byKey.get(key);
  }

  lanes(): Lane[] {
    return [...this.classes.values()].flatMap(({ lanes }) => [...lanes.values()]);
  }

  put(entry: QueueEntry): Lane {
    const { key, tenant, priority, submittedAt, request } = entry;
    const name = resourceClass(request);
    const { demand, lanes } = cached(this.classes, name, () => ({
      demand: demandOf(request),
      lanes: new Map<string, Lane>(),
    }));
    const lane = cached(lanes, tenant, () => new Lane(entry, name, demand));
    const count = Math.max(0, entry.count);
    const limitMs = request.timeLimitMs ?? Number.POSITIVE_INFINITY;
    const old = this.byKey.get(key);
    if (old && old.lane === lane && old.priority === priority && old.submittedAt === submittedAt) {
      lane.count += count - old.count;
      Object.assign(old, { count, limitMs });
      return lane;
    }
    const ticket = { key, priority, submittedAt, limitMs, count, lane };
    lane.add(ticket);
    this.remove(key);
    this.byKey.set(key, ticket);
    return lane;
  }

  remove(key: string): boolean {
    const ticket = this.byKey.get(key);
    if (!ticket) return false;
    const { lane } = ticket;
    this.byKey.delete(key);
    lane.remove(ticket);
    const lanes = this.classes.get(lane.resourceClass)?.lanes;
    if (lane.tickets().length === 0) lanes?.delete(lane.tenant);
    if (lanes?.size === 0) this.classes.delete(lane.resourceClass);
    return true;
  }
}
