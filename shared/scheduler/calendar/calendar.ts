import { groupBy } from "../../batches.ts";
import { cached } from "../../lists.ts";
import type { QueuedJob } from "../pending-queue.ts";
import { allowsHost, type JobRequest } from "../placement/request.ts";
import { isOpenTo, nextOpening, overlaps, type Window } from "./window.ts";

/** An operator's drain whose host goes on taking the jobs that end by its deadline. */
export interface Drain {
  reason: string;
  deadline: number;
}

function narrowed(request: JobRequest, own: Window | undefined, barring: readonly Window[]): JobRequest {
  const excludeHosts = new Set([...request.excludeHosts, ...barring.flatMap(({ hosts }) => [...hosts])]);
  if (request.reservation === undefined) return { ...request, excludeHosts };
  const hosts = new Set([...(own?.hosts ?? [])].filter((host) => allowsHost(request, host)));
  return { ...request, hosts, excludeHosts };
}

/** The times at which hosts are set aside, and what they leave for each job. */
export class Calendar {
  private reservations: readonly Window[] = [];
  private readonly drains = new Map<string, Drain>();
  /** Earliest first. It is null from a change until it is next needed. */
  private sorted: readonly Window[] | null = [];
  /** Placement remembers much about each request, so the same windows must give the same object. */
  private requests = new WeakMap<JobRequest, Map<string, JobRequest>>();

  setReservations(windows: readonly Window[]): void {
    if (windows === this.reservations) return;
    this.reservations = windows;
    this.sorted = null;
  }

  setDrain(host: string, drain: Drain | null): void {
    if (drain) this.drains.set(host, drain);
    if (drain || this.drains.delete(host)) this.sorted = null;
  }

  private get windows(): readonly Window[] {
    if (this.sorted) return this.sorted;
    const drains: Window[] = [];
    for (const alike of groupBy(this.drains, ([, drain]) => `${drain.deadline} ${drain.reason}`).values()) {
      const { reason: name = "", deadline: startsAt = 0 } = alike[0]?.[1] ?? {};
      const hosts = new Set(alike.map(([host]) => host));
      drains.push({ kind: "drain", name, hosts, users: [], accounts: [], startsAt, endsAt: Infinity });
    }
    this.requests = new WeakMap();
    this.sorted = [...this.reservations, ...drains].sort((a, b) => a.startsAt - b.startsAt);
    return this.sorted;
  }

  /** Whether the job's request could differ at any time from that of its class. */
  concerns({ queue }: Pick<QueuedJob, "queue">): boolean {
    return this.windows.length > 0 || queue.jobClass.request.reservation !== undefined;
  }

  /** The reservation that the job names, if it is still there and open to the job's user and account. */
  reservationOf({ queue }: QueuedJob): Window | undefined {
    const name = queue.jobClass.request.reservation;
    if (name === undefined) return undefined;
    return this.reservations.find((window) => window.name === name && isOpenTo(window, queue));
  }

  /** The windows that the job would run into if it started at that time, earliest first. */
  barring(job: QueuedJob, at: number): Window[] {
    const own = this.reservationOf(job);
    // A job with no time limit gets what is left of its reservation.
    const endsAt = own && job.timeLimitMs === Infinity ? own.endsAt : at + job.timeLimitMs;
    return this.windows.filter((window) => window !== own && overlaps(window, at, endsAt));
  }

  /** The job's request, narrowed to the hosts on which it may start at that time. */
  requestFor(job: QueuedJob, at: number): JobRequest {
    const { request } = job.queue.jobClass;
    if (!this.concerns(job)) return request;
    const own = this.reservationOf(job);
    const isOpen = own !== undefined && own.startsAt <= at && at < own.endsAt;
    return this.narrow(request, isOpen ? own : undefined, this.barring(job, at));
  }

  /** The job's request, as if its own reservation were open and there were no other window. */
  requestAtBest(job: QueuedJob): JobRequest {
    return this.narrow(job.queue.jobClass.request, this.reservationOf(job), []);
  }

  private narrow(request: JobRequest, own: Window | undefined, barring: readonly Window[]): JobRequest {
    if (barring.length === 0 && request.reservation === undefined) return request;
    const { windows } = this;
    const key = `${own !== undefined} ${barring.map((window) => windows.indexOf(window))}`;
    const known = cached(this.requests, request, () => new Map<string, JobRequest>());
    return cached(known, key, () => narrowed(request, own, barring));
  }

  /** A test for the jobs that would end before a window that this one would run into. Null if none could. */
  shorterThan(job: QueuedJob, now: number): ((other: QueuedJob) => boolean) | null {
    if (!this.concerns(job)) return null;
    const gapMs = (this.barring(job, now).at(-1)?.startsAt ?? now) - now;
    return gapMs > 0 ? ({ timeLimitMs }) => timeLimitMs <= gapMs : null;
  }

  /** Until when the job must leave kept room alone. In its reservation it need not yield to what comes after. */
  backfillsUntil(job: QueuedJob, now: number): number {
    return Math.min(now + job.timeLimitMs, this.reservationOf(job)?.endsAt ?? Infinity);
  }

  opensAfter(at: number): number {
    return nextOpening(this.reservations, at);
  }

  /** The next time at which more hosts may be open to the job. It is infinite if there is none. */
  changesAfter(job: QueuedJob, at: number): number {
    const opensAt = this.reservationOf(job)?.startsAt ?? at;
    if (opensAt > at) return opensAt;
    return Math.min(...this.barring(job, at).map(({ endsAt }) => endsAt));
  }
}
