import { cached, compareText } from "../../lists.ts";
import { plural, printable } from "../../text.ts";
import type { HostAllocation, Refusal } from "../types.ts";
import type { Allocator } from "./allocate.ts";
import { suits } from "./fit.ts";
import { Fleet } from "./fleet.ts";
import { seat } from "./gang.ts";
import { allowsHost, type Demand } from "./need.ts";
import { pack } from "./policy.ts";
import { Reasons, someOf } from "./reasons.ts";
import type { Room } from "./room.ts";
import { siteOf } from "./site.ts";

/** A host at one moment. A change makes a new one, so what is worked out from it can be kept beside it. */
export interface Host {
  name: string;
  allocator: Allocator;
  closed: string | null;
  /** Oldest first. */
  holds: readonly HostAllocation[];
  room: Room;
}

export function withHolds(host: Host, holds: readonly HostAllocation[]): Host {
  return { ...host, holds, room: host.allocator.freeBeside(holds) };
}

/** A pool's hosts, seen three ways. */
export class Hosts {
  /** The open hosts as they are. */
  readonly free = new Fleet();
  /** The open hosts, were they empty. */
  readonly emptied = new Fleet();
  /** Every host, were it empty and open with all its GPUs available. */
  private readonly ideal = new Fleet();
  private readonly freeReasons = new Reasons(this.free, false);
  private readonly idealReasons = new Reasons(this.ideal, true);
  private readonly byName = new Map<string, Host>();
  private obstacles = new WeakMap<Demand, Refusal | null>();

  get(name: string): Host | undefined {
    return this.byName.get(name);
  }

  all(): Iterable<Host> {
    return this.byName.values();
  }

  set(
    name: string,
    allocator: Allocator,
    closed: string | null,
    holds: readonly HostAllocation[] = [],
  ): void {
    const empty = allocator.freeBeside([]);
    this.put({
      name,
      allocator,
      closed,
      holds,
      room: holds.length > 0 ? allocator.freeBeside(holds) : empty,
    });
    this.emptied.set(name, closed === null ? empty : null);
    this.ideal.set(name, allocator.gpuOutage?.freeWhenRepaired ?? empty);
    this.obstacles = new WeakMap();
  }

  /** Replaces a host with another state of the same hardware. */
  put(host: Host): void {
    this.byName.set(host.name, host);
    this.free.set(host.name, host.closed === null ? host.room : null);
  }

  remove(name: string): void {
    this.byName.delete(name);
    for (const fleet of [this.free, this.emptied, this.ideal]) fleet.set(name, null);
    this.obstacles = new WeakMap();
  }

  private outages(demand: Demand): string {
    const relevant = [...this.all()]
      .filter(
        ({ name, room }) =>
          allowsHost(demand, name) && demand.parts.some(({ need }) => suits(room.layout, need)),
      )
      .sort((a, b) => compareText(a.name, b.name));
    const wantsGpus = demand.parts.some(({ need }) => need.resources.gpus > 0 || need.resources.mig);
    const notes = relevant.flatMap(({ name, closed, allocator: { gpuOutage } }) => {
      if (closed !== null) return [`${name} (${closed})`];
      return wantsGpus && gpuOutage ? [`a GPU of ${name} (${printable(gpuOutage.reason)})`] : [];
    });
    return `${notes.length} of ${plural(relevant.length, "host")} cannot take it now, and it does not fit without: ${someOf(notes)}`;
  }

  /** Why the demand could not start even if every job ended; null if it could. */
  obstacle(demand: Demand): Refusal | null {
    return cached(this.obstacles, demand, () => {
      if (this.byName.size === 0) return { reason: "the pool has no hosts", never: true };
      if (seat(siteOf(this.emptied, demand), pack) !== "no fit") return null;
      if (seat(siteOf(this.ideal, demand), pack) !== "no fit")
        return { reason: this.outages(demand), never: false };
      return { reason: `no host can ever fit it: ${this.idealReasons.explain(demand)}`, never: true };
    });
  }

  /** For a demand that has no obstacle and does not fit now. */
  shortage(demand: Demand): string {
    return this.freeReasons.explain(demand);
  }
}
