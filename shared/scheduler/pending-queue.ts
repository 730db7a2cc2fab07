import { LRUCache } from "lru-cache";
import { cached, compareText, firstPassing } from "../lists.ts";
import type { PlacementRequest } from "../placement-request.ts";
import type { Constraints } from "../resources.ts";
import { HOUR_MS, SECOND_MS } from "../units.ts";
import { ownerKey } from "./owner.ts";
import { type JobRequest, jobRequestOf } from "./placement/request.ts";
import { resourceClass } from "./placement/resource-class.ts";
import type { Owner, PendingJob } from "./types.ts";

/** Classes with no job pending are kept for a while, since users submit the same requests again. */
const MAX_RECENT_CLASSES = 2048;

/** What all jobs of one resource class have in common. */
export interface JobClass {
  name: string;
  request: JobRequest;
  policy: Constraints["policy"];
}

/** A pending job without what it shares with the others in its queue. */
export interface QueuedJob {
  key: string;
  priority: number;
  submittedAt: number;
  /** Infinite for a job with no time limit. */
  timeLimitMs: number;
  count: number;
  queue: JobClassQueue;
}

export function byPriorityThenAge(a: QueuedJob, b: QueuedJob): number {
  return b.priority - a.priority || a.submittedAt - b.submittedAt || compareText(a.key, b.key);
}

/** Jobs by priority and then by age. */
class JobList {
  private readonly list: QueuedJob[] = [];
  private sorted = true;

  jobs(): readonly QueuedJob[] {
    if (!this.sorted) this.list.sort(byPriorityThenAge);
    this.sorted = true;
    return this.list;
  }

  add(job: QueuedJob): void {
    const last = this.list.at(-1);
    if (last && byPriorityThenAge(last, job) > 0) this.sorted = false;
    this.list.push(job);
  }

  remove(job: QueuedJob): void {
    const jobs = this.jobs();
    const from = firstPassing(jobs.length, (n) => byPriorityThenAge(jobs[n] ?? job, job) >= 0);
    this.list.splice(jobs.indexOf(job, from), 1);
  }
}

/** The jobs of a queue whose time limits round up to the same `limitMs`. */
export interface LimitBand {
  limitMs: number;
  /** None of them has a shorter limit. */
  shortestMs: number;
  list: JobList;
}

/** To an hour, doubled or halved any number of times. */
function roundedUp(timeLimitMs: number): number {
  return HOUR_MS * 2 ** Math.ceil(Math.log2(Math.max(SECOND_MS, timeLimitMs) / HOUR_MS));
}

/** No job in the band of this limit has a shorter one. */
export function leastLimitMs(limitMs: number): number {
  return limitMs > 2 * SECOND_MS ? limitMs / 2 : 0;
}

function queueKey(owner: Owner, preemptible: boolean): string {
  return `${Number(preemptible)}${ownerKey(owner)}`;
}

/** The pending jobs of one owner and one resource class, all preemptible or none. If one does not fit, none does. */
export class JobClassQueue implements Owner {
  readonly tenant: string;
  readonly user: string;
  readonly account: string;
  readonly ownerKey: string;
  /** The copies that wait, over all its jobs. */
  count = 0;
  /** No job in the queue was submitted later than this. */
  lastSubmittedAt = Number.NEGATIVE_INFINITY;
  /** In no particular order. With these, a pass finds the short jobs of a long queue without reading it. */
  readonly bands: LimitBand[] = [];
  private readonly all = new JobList();

  constructor(
    owner: Owner,
    readonly jobClass: JobClass,
    readonly preemptible = false,
  ) {
    this.tenant = owner.tenant;
    this.user = owner.user;
    this.account = owner.account;
    this.ownerKey = ownerKey(owner);
  }

  /** By priority, then by age. */
  jobs(): readonly QueuedJob[] {
    return this.all.jobs();
  }

  /** The youngest of each priority come last, so it need not read the others. */
  *submittedAfter(at: number): Generator<QueuedJob> {
    const jobs = this.jobs();
    for (let end = jobs.length, job = jobs[end - 1]; job; job = jobs[end - 1]) {
      const { priority, submittedAt } = job;
      if (submittedAt > at) yield job;
      end = submittedAt > at ? end - 1 : firstPassing(end, (n) => jobs[n]?.priority === priority);
    }
  }

  add(job: QueuedJob): void {
    const limitMs = roundedUp(job.timeLimitMs);
    let band = this.bands.find((it) => it.limitMs === limitMs);
    if (!band) {
      band = { limitMs, shortestMs: limitMs, list: new JobList() };
      this.bands.push(band);
    }
    band.shortestMs = Math.min(band.shortestMs, job.timeLimitMs);
    band.list.add(job);
    this.all.add(job);
    this.count += job.count;
    this.lastSubmittedAt = Math.max(this.lastSubmittedAt, job.submittedAt);
  }

  remove(job: QueuedJob): void {
    const limitMs = roundedUp(job.timeLimitMs);
    const at = this.bands.findIndex((it) => it.limitMs === limitMs);
    const list = this.bands[at]?.list;
    list?.remove(job);
    if (list?.jobs().length === 0) this.bands.splice(at, 1);
    this.all.remove(job);
    this.count -= job.count;
  }
}

/** A pool's pending jobs by class and owner, so that a pass's work grows with the classes and not the jobs. */
export class PendingQueue {
  private readonly byKey = new Map<string, QueuedJob>();
  private readonly byClass = new Map<string, { jobClass: JobClass; byOwner: Map<string, JobClassQueue> }>();
  private readonly classNames = new WeakMap<PlacementRequest, string>();
  private readonly recentClasses = new LRUCache<string, JobClass>({ max: MAX_RECENT_CLASSES });

  /** In no particular order. */
  queues(isWanted?: (jobClass: JobClass) => boolean): JobClassQueue[] {
    const queues: JobClassQueue[] = [];
    for (const { jobClass, byOwner } of this.byClass.values())
      if (isWanted?.(jobClass) ?? true) for (const queue of byOwner.values()) queues.push(queue);
    return queues;
  }

  get(key: string): QueuedJob | undefined {
    return this.byKey.get(key);
  }

  queuesOfClass(name: string): JobClassQueue[] {
    return [...(this.byClass.get(name)?.byOwner.values() ?? [])];
  }

  private queueFor(owner: Owner, request: PlacementRequest, preemptible: boolean): JobClassQueue {
    const name = cached(this.classNames, request, () => resourceClass(request));
    const { jobClass, byOwner } = cached(this.byClass, name, () => ({
      jobClass: cached<string, JobClass>(this.recentClasses, name, () => ({
        name,
        request: jobRequestOf(request),
        policy: request.constraints.policy,
      })),
      byOwner: new Map<string, JobClassQueue>(),
    }));
    return cached(
      byOwner,
      queueKey(owner, preemptible),
      () => new JobClassQueue(owner, jobClass, preemptible),
    );
  }

  put(pending: PendingJob): void {
    const { key, priority, submittedAt, request, count: asked } = pending;
    const queue = this.queueFor(pending, request, pending.preemptible === true);
    const count = Math.max(0, asked);
    const timeLimitMs = request.timeLimitMs ?? Number.POSITIVE_INFINITY;
    const old = this.byKey.get(key);
    const isInPlace = old?.queue === queue && old.priority === priority && old.submittedAt === submittedAt;
    if (isInPlace && old.timeLimitMs === timeLimitMs) {
      queue.count += count - old.count;
      old.count = count;
      return;
    }
    const job = { key, priority, submittedAt, timeLimitMs, count, queue };
    // Adding comes first, because a queue is dropped as soon as it is empty.
    queue.add(job);
    this.remove(key);
    this.byKey.set(key, job);
  }

  remove(key: string): void {
    const job = this.byKey.get(key);
    if (!job) return;
    const { queue } = job;
    this.byKey.delete(key);
    queue.remove(job);
    const byOwner = this.byClass.get(queue.jobClass.name)?.byOwner;
    if (queue.jobs().length === 0) byOwner?.delete(queueKey(queue, queue.preemptible));
    if (byOwner?.size === 0) this.byClass.delete(queue.jobClass.name);
  }
}
