import type { HostOffer } from "../../host-offer.ts";
import { cached, sum } from "../../lists.ts";
import type { PlacementRequest } from "../../resources.ts";
import { type Allocator, allocatorFor } from "./allocate.ts";
import { seat } from "./gang.ts";
import type { Seat } from "./gang-search.ts";
import { Hosts, withHolds } from "./hosts.ts";
import { type Demand, demandOf } from "./need.ts";
import { pack } from "./policy.ts";
import { siteOf } from "./site.ts";

/** Bounds one plan's time. Jobs past it are planned for once these have started. */
const MAX_SEATED = 20_000;

export interface Want {
  key: string;
  resourceClass: string;
  request: PlacementRequest;
  /** How many copies could start now. */
  count: number;
}

export interface Machine {
  name: string;
  offer: HostOffer;
}

export interface MachineType extends Machine {
  hourlyCost: number;
  available: boolean;
}

export interface CapacityQuestion {
  /** Most deserving first. */
  wants: readonly Want[];
  /** Empty machines that are paid for already, booting or not. */
  present: readonly Machine[];
  /** In order of preference. */
  types: readonly MachineType[];
  /** What the caps leave. */
  room: { instances: number; hourlyCost: number };
}

export type Stop = "instance-cap" | "cost-cap" | "unavailable" | "no-type";

export interface Served {
  /** The machines, present or new, that its copies would run on. */
  machines: Set<string>;
  /** Why some of its copies get none. */
  stop: Stop | null;
}

export interface CapacityPlan {
  /** `key` is the want that first needed it. */
  launches: { name: string; type: string; key: string }[];
  /** By key. A want that is missing lay past the plan's limit. */
  served: Map<string, Served>;
}

/** Sums of prices such as 0.1 are not exact. */
export const COST_TOLERANCE = 1e-9;

class Draft {
  readonly launches: CapacityPlan["launches"] = [];
  private readonly hosts = new Hosts();
  private readonly room: CapacityQuestion["room"];
  private readonly suitable = new Map<Demand, MachineType[]>();
  private readonly allocators = new Map<MachineType, Allocator>();
  private serial = 0;

  constructor(private readonly question: CapacityQuestion) {
    this.room = { ...question.room };
    for (const { name, offer } of question.present) this.hosts.set(name, allocatorFor(offer), null);
  }

  /** Seats one copy, on new machines if it must. Returns their names, or what stops it. */
  place(demand: Demand, want: Want): string[] | Stop {
    const found = seat(siteOf(this.hosts.free, demand), pack);
    if (Array.isArray(found)) return this.occupy(found, want.key);
    const members = sum(want.request.chunks, ({ count }) => count);
    const types = cached(this.suitable, demand, () =>
      this.question.types.filter((type) => this.tryWith(new Hosts(), type, members, demand)),
    );
    let stop: Stop = types.length > 0 ? "unavailable" : "no-type";
    for (const type of types.filter(({ available }) => available)) {
      const { instances, hourlyCost } = this.room;
      const affordable =
        type.hourlyCost > 0 ? Math.floor((hourlyCost + COST_TOLERANCE) / type.hourlyCost) : Infinity;
      const grown = this.tryWith(this.hosts, type, Math.min(members, instances, affordable), demand);
      if (grown) {
        this.launches.push(...grown.added.map((name) => ({ name, type: type.name, key: want.key })));
        this.room.instances -= grown.added.length;
        this.room.hourlyCost -= grown.added.length * type.hourlyCost;
        return this.occupy(grown.seats, want.key);
      }
      stop = affordable < instances ? "cost-cap" : "instance-cap";
    }
    return stop;
  }

  /** Adds up to `most` machines of a type, and keeps those that the demand is seated on. */
  private tryWith(hosts: Hosts, type: MachineType, most: number, demand: Demand) {
    if (most <= 0) return null;
    // No host's name has a space, so no job can ask for one of these.
    const names = Array.from({ length: most }, () => `new ${this.serial++}`);
    const allocator = cached(this.allocators, type, () => allocatorFor(type.offer));
    for (const name of names) hosts.set(name, allocator, null);
    const seats = seat(siteOf(hosts.free, demand), pack);
    const used = new Set(Array.isArray(seats) ? seats.map(({ host }) => host) : []);
    for (const name of names) if (!used.has(name)) hosts.remove(name);
    return Array.isArray(seats) ? { seats, added: names.filter((name) => used.has(name)) } : null;
  }

  private occupy(seats: readonly Seat[], id: string): string[] {
    return seats.map(({ host: name, take }) => {
      const host = this.hosts.get(name);
      if (!host) throw new Error(`a member was seated on ${name}, which is not in the plan`);
      const allocation = host.allocator.allocate(host.holds, take);
      this.hosts.put(
        withHolds(host, [...host.holds, { id, tenant: "", allocation, endsAt: null, startedAt: 0 }]),
      );
      return name;
    });
  }
}

/** Packs waiting jobs onto the machines at hand, and adds the first type that serves whenever one does not fit. */
export function planCapacity(question: CapacityQuestion): CapacityPlan {
  const draft = new Draft(question);
  const served = new Map<string, Served>();
  const demands = new Map<string, Demand>();
  /** Room only shrinks, so what stops one job stops the rest of its class. */
  const stops = new Map<string, Stop>();
  let seated = 0;
  for (const want of question.wants) {
    if (seated >= MAX_SEATED) break;
    const { resourceClass } = want;
    const demand = cached(demands, resourceClass, () => demandOf(want.request));
    const machines = new Set<string>();
    for (let copy = 0; copy < want.count && seated < MAX_SEATED && !stops.has(resourceClass); copy++) {
      const placed = draft.place(demand, want);
      if (!Array.isArray(placed)) stops.set(resourceClass, placed);
      else {
        for (const name of placed) machines.add(name);
        seated += placed.length;
      }
    }
    served.set(want.key, { machines, stop: stops.get(resourceClass) ?? null });
  }
  return { launches: draft.launches, served };
}
