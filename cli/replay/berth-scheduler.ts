import type { Allocation } from "../../shared/allocation.ts";
import { cached, rememberingLast, sum } from "../../shared/lists.ts";
import type { PlacementRequest } from "../../shared/placement-request.ts";
import { Constraints, Resources } from "../../shared/resources.ts";
import { decide, type Snapshot } from "../../shared/scheduler/decide.ts";
import type { Allocator } from "../../shared/scheduler/placement/allocate.ts";
import type { FreeResources } from "../../shared/scheduler/placement/free-resources.ts";
import type { SelectedResources } from "../../shared/scheduler/placement/select-resources.ts";
import { PoolIndex } from "../../shared/scheduler/pool-index.ts";
import { emptyState } from "../../shared/scheduler/state.ts";
import type { HostAllocation, Owner, PendingJob } from "../../shared/scheduler/types.ts";
import { chargeUsage } from "../../shared/scheduler/usage.ts";
import { nodeAllocator } from "../simulate/node-allocator.ts";
import type { Site } from "./history.ts";
import type { Shape, ShapedJob } from "./shapes.ts";
import type { Scheduler } from "./timeline.ts";

/** A history has no tenants, so every job belongs to the same one. */
function ownerOf({ user, account }: Pick<ShapedJob, "user" | "account">): Owner {
  return { tenant: "trace", user: user ?? "", account: account ?? "" };
}

interface CountedAllocation extends Allocation {
  /** What is free on a host that has nothing else. */
  freeBeside?: FreeResources;
}

/** Counts CPUs and does not name them, which on a host of thousands would take most of a replay's time. */
function countingAllocator({ cpus, gpus, memoryBytes }: Site): Allocator {
  const counting = nodeAllocator({ name: "", cpuMilli: cpus, memoryBytes, gpus, model: "" }, "", "");
  const empty = counting.freeBeside([]);
  // The members of a gang share these objects, so the scheduler works out once what holds for them all.
  const allocationOf = rememberingLast((selected: SelectedResources) => {
    const allocation: CountedAllocation = counting.allocate([], selected);
    const count = sum(selected.nodes, (node) => node.cpus);
    // Fair share charges for the length of this list. Giving it only its last entry takes no memory.
    if (count > 0) allocation.cpus[count - 1] = count - 1;
    return allocation;
  });
  return {
    ...counting,
    allocate: (_others, selected) => allocationOf(selected),
    freeBeside(allocations) {
      const only: CountedAllocation | undefined = allocations[0]?.allocation;
      if (!only) return empty;
      if (allocations.length > 1) return counting.freeBeside(allocations);
      only.freeBeside ??= counting.freeBeside(allocations);
      return only.freeBeside;
    },
  };
}

/** Of equal width, so that their order as text is their order as numbers. */
function padded(number: number, most: number): string {
  return String(number).padStart(String(most).length, "0");
}

export type Settings = Partial<Omit<Snapshot, "index" | "state">>;

/** Keeps a pool's index as a pass does, and leaves every choice to `decide`. */
export class BerthScheduler implements Scheduler {
  readonly snapshot: Snapshot;
  private readonly requests = new Map<Shape, Map<number | null, PlacementRequest>>();
  private readonly hostsByJob = new Map<number, string[]>();
  /** The ledgers that have changed since the index last saw them. */
  private readonly changed = new Map<string, HostAllocation[]>();

  constructor(
    private readonly jobs: readonly Omit<ShapedJob, "runMs">[],
    site: Site,
    settings: Settings = {},
  ) {
    const index = new PoolIndex();
    const allocator = countingAllocator(site);
    for (let n = 1; n <= site.hosts; n++) index.setSimulatedHost(`host${padded(n, site.hosts)}`, allocator);
    this.snapshot = {
      index,
      state: emptyState(),
      policy: "default",
      shares: {},
      maxStarts: Infinity,
      skipReasons: true,
      ...settings,
    };
  }

  private jobAt(position: number) {
    const job = this.jobs[position];
    if (!job) throw new Error(`the history has no job at position ${position}`);
    return job;
  }

  private requestFor(shape: Shape, timeLimitMs: number | null): PlacementRequest {
    const byLimit = cached(this.requests, shape, () => new Map<number | null, PlacementRequest>());
    return cached(byLimit, timeLimitMs, () => ({
      chunks: shape.map(({ count, cpus, gpus, memoryBytes }) => ({
        count,
        resources: { ...Resources.parse({}), cpus, gpus, memoryBytes: memoryBytes || null },
      })),
      distinctHosts: true,
      constraints: Constraints.parse({}),
      drivers: [],
      timeLimitMs,
    }));
  }

  private ledgerOf(host: string): HostAllocation[] {
    return cached(this.changed, host, () => [...this.snapshot.index.allocationsOn(host)]);
  }

  private commitLedgers(): void {
    for (const [host, ledger] of this.changed) this.snapshot.index.setAllocations(host, ledger);
    this.changed.clear();
  }

  submit(position: number): void {
    this.snapshot.index.enqueue(this.pendingJob(position));
  }

  pendingJob(position: number): PendingJob {
    const job = this.jobAt(position);
    const { priority, submittedAt, shape, timeLimitMs } = job;
    return {
      key: padded(position, this.jobs.length),
      ...ownerOf(job),
      priority,
      submittedAt,
      request: this.requestFor(shape, timeLimitMs),
      count: 1,
    };
  }

  end(position: number, now: number): void {
    const { snapshot } = this;
    snapshot.state = chargeUsage(snapshot.state, snapshot.index, now);
    const key = padded(position, this.jobs.length);
    for (const host of this.hostsByJob.get(position) ?? []) {
      const ledger = this.ledgerOf(host);
      ledger.splice(
        ledger.findIndex(({ id }) => id === key),
        1,
      );
    }
    this.hostsByJob.delete(position);
  }

  pass(now: number): number[] {
    this.commitLedgers();
    const { starts, state } = decide(this.snapshot, now);
    this.snapshot.state = state;
    const started = starts.map(({ key, members }) => {
      const position = Number(key);
      const job = this.jobAt(position);
      const endsAt = job.timeLimitMs === null ? null : now + job.timeLimitMs;
      this.snapshot.index.dequeue(key);
      const { tenant, user, account } = ownerOf(job);
      for (const { host, allocation } of members)
        this.ledgerOf(host).push({ id: key, tenant, user, account, allocation, startedAt: now, endsAt });
      this.hostsByJob.set(
        position,
        members.map(({ host }) => host),
      );
      return position;
    });
    this.commitLedgers();
    return started;
  }
}
