import { cached } from "../../lists.ts";
import { jsonBytes } from "../../plain-data.ts";
import { footprintOf } from "../order/footprint.ts";
import type { JobClass, QueuedJob } from "../pending-queue.ts";
import type { FreeResources } from "../placement/free-resources.ts";
import type { Host, PoolHosts } from "../placement/pool-hosts.ts";
import { MAX_STATE_BYTES, type SavedPlannedStart, withinBytes } from "../state.ts";
import { fitsAll, freeAtTime } from "./availability.ts";
import { isFarOff } from "./far-off.ts";
import type { PriorityOrder } from "./order.ts";
import { hostNamesOf, type PlannedStart, planStarts } from "./planned-start.ts";

/** Room is kept for this many classes of waiting job, and as many more that have no peer. The rest get theirs as these start. */
const MAX_PLANNED_CLASSES = 16;

/** Room that is kept for one waiting job. */
export interface KeptFor {
  job: QueuedJob;
  plannedStart: PlannedStart;
  /** How long past that start a job of the same tenant and priority may end. */
  leewayMs: number;
  /** A cache of what the planned start leaves for other jobs on each of its hosts. */
  spareByHost: Map<Host, FreeResources>;
}

interface Waiter {
  job: QueuedJob;
  kind: string;
  /** The one before it that has the same tenant and priority, and waits for the same kind of host. */
  peer: Waiter | undefined;
  /** A start is planned only once a later job fits and could get in its way, which in a full pool is seldom. */
  kept: KeptFor[] | null;
  isFarOff?: boolean;
}

function areEquals(a: QueuedJob, b: QueuedJob): boolean {
  return a.priority === b.priority && a.queue.tenant === b.queue.tenant;
}

/** When `other` must have ended if it is to use the room. */
export function neededAt({ job, plannedStart, leewayMs }: KeptFor, other?: QueuedJob): number {
  return plannedStart.at + (other && areEquals(job, other) ? leewayMs : 0);
}

const bytesBySaved = new WeakMap<SavedPlannedStart, number>();

/** A plan may name thousands of hosts, and most passes save it as it was. */
function savedBytes(saved: SavedPlannedStart): number {
  return cached(bytesBySaved, saved, () => jsonBytes(saved));
}

/** The room that one decision keeps for the jobs that had their turn and did not fit. */
export class KeptRoom {
  private readonly waiters: Waiter[] = [];
  private readonly classes = new Set<JobClass>();
  private readonly replanned: SavedPlannedStart[] = [];

  constructor(
    private readonly hosts: PoolHosts,
    private readonly saved: readonly SavedPlannedStart[],
    private readonly order: Pick<PriorityOrder, "isByArrival" | "leewayMs" | "needsOwnRoom">,
    private readonly now: number,
  ) {}

  keepFor(job: QueuedJob): void {
    const { jobClass } = job.queue;
    if (this.waiters.length >= 2 * MAX_PLANNED_CLASSES || this.classes.has(jobClass)) return;
    const { kind } = footprintOf(this.hosts, jobClass.request);
    const peer = this.waiters.findLast((it) => it.kind === kind && areEquals(it.job, job));
    if (peer && this.waiters.length >= MAX_PLANNED_CLASSES) return;
    this.classes.add(jobClass);
    this.waiters.push({ job, kind, peer, kept: null });
  }

  /**
   * Among the jobs of one tenant and priority, room is kept for the first that waits for each kind of host, and for
   * those that have waited long. Keeping it for all leaves more idle and makes waits longer. But if nobody knows when
   * the first can start, its room holds back no job with a time limit, so the next one's must. The same goes if it
   * waits for a window.
   */
  private binds(waiter: Waiter, other: QueuedJob): boolean {
    if (!areEquals(waiter.job, other)) return true;
    if (this.yieldsTo(waiter, other)) return false;
    if (this.order.needsOwnRoom(waiter.job)) return true;
    const holdsBack = ({ plannedStart }: KeptFor) =>
      !plannedStart.waitsForWindow && (plannedStart.at < Infinity || other.timeLimitMs === Infinity);
    for (let ahead = waiter.peer; ahead; ahead = ahead.peer)
      if (ahead.kept?.some(holdsBack) && !this.yieldsTo(ahead, other)) return false;
    return true;
  }

  /** A job whose start is far off lets even its equals with no time limit use its room. */
  private yieldsTo(waiter: Waiter, other: QueuedJob): boolean {
    if (other.timeLimitMs < Infinity || this.order.isByArrival) return false;
    waiter.isFarOff ??= isFarOff(this.hosts, waiter.job, this.now);
    return waiter.isFarOff;
  }

  /** The room that `job`, or any job, could be in the way of if it ran until `endsAt`. */
  neededBefore(endsAt: number, job?: QueuedJob): KeptFor[] {
    const kept: KeptFor[] = [];
    for (const waiter of this.waiters) {
      if (job && !this.binds(waiter, job)) continue;
      waiter.kept ??= this.plan(waiter.job, kept);
      kept.push(...waiter.kept);
    }
    return kept.filter((room) => endsAt === Number.POSITIVE_INFINITY || endsAt > neededAt(room, job));
  }

  /** The plans for the next state: this decision's, and earlier ones that it had no cause to look at. */
  toSave(stillWaits: (resourceClass: string) => boolean): SavedPlannedStart[] {
    if (this.saved.length + this.replanned.length === 0) return [];
    const untouched = this.saved.filter(
      (old) => !this.replanned.some(({ resourceClass }) => resourceClass === old.resourceClass),
    );
    const wanted = [...this.replanned, ...untouched].filter(
      ({ resourceClass, plans }) => plans.length > 0 && stillWaits(resourceClass),
    );
    return withinBytes(wanted, MAX_STATE_BYTES.plannedStarts, savedBytes);
  }

  private plan(job: QueuedJob, keptAhead: readonly KeptFor[]): KeptFor[] {
    const { name, request } = job.queue.jobClass;
    const saved = this.saved.find(({ resourceClass }) => resourceClass === name);
    const plannedStarts = planStarts(this.hosts, job, this.now, saved?.plans ?? []);
    const plans = plannedStarts.map(({ membersByHost }) => hostNamesOf(request, membersByHost));
    this.replanned.push({ ...saved, resourceClass: name, plans });
    return plannedStarts.map((alone) => {
      const plannedStart = this.afterJobsAhead(job, alone, keptAhead);
      // The least delay could make a job run into a window, and so wait until that has ended.
      const leewayMs = this.hosts.calendar.concerns(job) ? 0 : this.order.leewayMs(job, plannedStart.at);
      return { job, plannedStart, leewayMs, spareByHost: new Map() };
    });
  }

  /** A job cannot start on room that is kept for one ahead of it, so its own start is put off until that one's. */
  private afterJobsAhead(
    job: QueuedJob,
    plannedStart: PlannedStart,
    keptAhead: readonly KeptFor[],
  ): PlannedStart {
    let { at } = plannedStart;
    for (const { plannedStart: ahead } of keptAhead) {
      const endsInTime =
        Number.isFinite(job.timeLimitMs) && Math.max(at, this.now) + job.timeLimitMs <= ahead.at;
      if (ahead.at <= at || endsInTime) continue;
      const collides = [...plannedStart.membersByHost].some(([name, members]) => {
        const host = this.hosts.get(name);
        const theirs = ahead.membersByHost.get(name);
        return host && theirs && !fitsAll(freeAtTime(host, ahead.at), [...theirs, ...members]);
      });
      if (collides) at = ahead.at;
    }
    return { ...plannedStart, at };
  }
}
