import { cached, compareText } from "../../lists.ts";
import { printable } from "../../text.ts";
import { Calendar } from "../calendar/calendar.ts";
import type { HostAllocation, Refusal } from "../types.ts";
import type { Allocator } from "./allocate.ts";
import { eligibleHosts } from "./eligible-hosts.ts";
import { suits } from "./fit.ts";
import type { FreeResources } from "./free-resources.ts";
import { HostIndex } from "./host-index.ts";
import { pack } from "./policy.ts";
import { Reasons, someOf } from "./reasons.ts";
import { allowsHost, type JobRequest } from "./request.ts";
import { selectHosts } from "./select-hosts.ts";

/** A host at one moment. A change makes a new object, so caches can be keyed by it. */
export interface Host {
  name: string;
  allocator: Allocator;
  closed: string | null;
  /** Oldest first. */
  allocations: readonly HostAllocation[];
  free: FreeResources;
  /** When the first of its jobs is due to end; infinite if none has a time limit. */
  firstEndsAt: number;
  /** A cache for `timelineOf`. In a WeakMap, it would make collecting garbage a large part of each pass. */
  timeline: Timeline | null;
}

/** What will be free on a host as its jobs end. */
export interface Timeline {
  /** In the order in which they end. Those with no time limit come last, oldest first. */
  allocations: readonly HostAllocation[];
  /** What is free once the first so many have ended, as far as that has been asked. */
  freeByEnded: FreeResources[];
}

export function withAllocations(
  { name, allocator, closed }: Pick<Host, "name" | "allocator" | "closed">,
  allocations: readonly HostAllocation[],
): Host {
  let firstEndsAt = Number.POSITIVE_INFINITY;
  for (const { endsAt } of allocations) if (endsAt !== null && endsAt < firstEndsAt) firstEndsAt = endsAt;
  const free = allocator.freeBeside(allocations);
  return { name, allocator, closed, allocations, free, firstEndsAt, timeline: null };
}

/**
 * A pool's hosts, indexed as they are now and as they could be, to tell a wait from a request that never
 * fits.
 */
export class PoolHosts {
  /** The open hosts, as they are now. */
  readonly freeNow = new HostIndex();
  /** The open hosts, as if no job ran on them. */
  readonly ifEmpty = new HostIndex();
  /** Every host, as if it were empty and open with all its GPUs available. */
  private readonly ifRepaired = new HostIndex();
  readonly calendar = new Calendar();
  private readonly nowReasons = new Reasons(this.freeNow, false);
  private readonly neverReasons = new Reasons(this.ifRepaired, true);
  private readonly byName = new Map<string, Host>();
  private obstacles = new WeakMap<JobRequest, Refusal | null>();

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
    allocations: readonly HostAllocation[] = [],
  ): void {
    const host = withAllocations({ name, allocator, closed }, allocations);
    const empty = allocations.length > 0 ? allocator.freeBeside([]) : host.free;
    this.put(host);
    this.ifEmpty.set(name, closed === null ? empty : null);
    this.ifRepaired.set(name, allocator.gpuOutage?.freeWhenRepaired ?? empty);
    this.obstacles = new WeakMap();
  }

  /** Replaces a host with another state of the same hardware. */
  put(host: Host): void {
    this.byName.set(host.name, host);
    this.freeNow.set(host.name, host.closed === null ? host.free : null);
  }

  remove(name: string): void {
    this.byName.delete(name);
    for (const hostIndex of [this.freeNow, this.ifEmpty, this.ifRepaired]) hostIndex.set(name, null);
    this.obstacles = new WeakMap();
  }

  private outages(request: JobRequest): string {
    const relevant = [...this.all()]
      .filter(
        ({ name, free }) =>
          allowsHost(request, name) && request.memberGroups.some(({ member }) => suits(free.layout, member)),
      )
      .sort((a, b) => compareText(a.name, b.name));
    const wantsGpus = request.memberGroups.some(
      ({ member }) => member.resources.gpus > 0 || member.resources.mig,
    );
    const notes = relevant.flatMap(({ name, closed, allocator: { gpuOutage } }) => {
      if (closed !== null) return [`${name} (${closed})`];
      return wantsGpus && gpuOutage ? [`a GPU of ${name} (${printable(gpuOutage.reason)})`] : [];
    });
    return `it fits only with hosts that cannot take it now (${notes.length} of ${relevant.length}): ${someOf(notes)}`;
  }

  /** Why the job could not start even if every running job ended; null if it could. */
  obstacle(request: JobRequest): Refusal | null {
    return cached(this.obstacles, request, () => {
      if (this.byName.size === 0) return { reason: "the pool has no hosts", never: true };
      if (selectHosts(eligibleHosts(this.ifEmpty, request), pack) !== "no fit") return null;
      if (selectHosts(eligibleHosts(this.ifRepaired, request), pack) !== "no fit")
        return { reason: this.outages(request), never: false };
      return { reason: `no host can ever fit it: ${this.neverReasons.explain(request)}`, never: true };
    });
  }

  /** Why a job that has no obstacle does not fit now. */
  shortage(request: JobRequest): string {
    return this.nowReasons.explain(request);
  }
}
