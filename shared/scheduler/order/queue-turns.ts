import { firstPassing } from "../../lists.ts";
import { SECOND_MS } from "../../units.ts";
import { byPriorityThenAge, type JobClassQueue, type LimitBand, type QueuedJob } from "../pending-queue.ts";
import type { Breadth, Ranked } from "./urgency.ts";

/** The next job to try in one band of a queue. */
export interface Cursor extends Ranked {
  band: LimitBand;
  position: number;
  startedCopies: number;
  /** Where it stands in its own queue. */
  rank: number;
}

export interface Ranking {
  setbackMs(limitMs: number, breadth: Breadth): number;
  rank(ranked: Ranked, shareMs: number): number;
}

/** It must pass any job whose time limit is shorter than that of one which it passes. */
export type LimitTest = (job: QueuedJob) => boolean;

export function byRank(a: Cursor, b: Cursor): number {
  return b.job.priority - a.job.priority || a.rank - b.rank || byPriorityThenAge(a.job, b.job);
}

const SUBMITTED_TOGETHER_MS = 10 * SECOND_MS;

/**
 * An array's tasks, and like jobs that were submitted together, rank as one job with all their time. Otherwise a user
 * could get ahead by splitting a job.
 */
function piecesFrom(jobs: readonly QueuedJob[], position: number, first: QueuedJob): number {
  const isApart = (job: QueuedJob | undefined) =>
    job?.priority !== first.priority || job.submittedAt > first.submittedAt + SUBMITTED_TOGETHER_MS;
  if (isApart(jobs[position + 1])) return first.count;
  return first.count + firstPassing(jobs.length - position, (n) => isApart(jobs[position + 1 + n]));
}

/** Gives out the jobs of one queue, best first. */
export class QueueTurns {
  first: Cursor | undefined;
  private cursors: Cursor[] = [];

  constructor(
    readonly queue: JobClassQueue,
    private readonly ranking: Ranking,
    private readonly breadth: Breadth,
  ) {
    for (const band of queue.bands) this.seek(band, 0);
  }

  private seek(band: LimitBand, from: number, wanted?: LimitTest): void {
    const jobs = band.list.jobs();
    for (let position = from; position < jobs.length; position++) {
      const job = jobs[position];
      if (!job || job.count === 0 || (wanted && !wanted(job))) continue;
      const limitMs = band.limitMs * piecesFrom(jobs, position, job);
      const { breadth } = this;
      const setbackMs = this.ranking.setbackMs(limitMs, breadth);
      const cursor = { job, limitMs, setbackMs, breadth, band, position, startedCopies: 0, rank: 0 };
      cursor.rank = this.ranking.rank(cursor, 0);
      this.keep(cursor);
      return;
    }
  }

  private keep(cursor: Cursor): void {
    this.cursors.push(cursor);
    if (!this.first || byRank(cursor, this.first) < 0) this.first = cursor;
  }

  /** Ends its turns, and returns the cursors that it had. */
  clear(): Cursor[] {
    const { cursors } = this;
    this.cursors = [];
    this.first = undefined;
    return cursors;
  }

  /** One copy of the first job has started. */
  started(): void {
    const { first } = this;
    if (!first || ++first.startedCopies < first.job.count) return;
    for (const cursor of this.clear()) if (cursor !== first) this.keep(cursor);
    this.seek(first.band, first.position + 1);
  }

  /** Passes over the first job, and over the next ones of each band until one passes the test. */
  skipTo(wanted: LimitTest): void {
    const { first } = this;
    for (const cursor of this.clear()) {
      const { job, band, position } = cursor;
      if (cursor !== first && wanted(job)) this.keep(cursor);
      else if (wanted({ ...job, timeLimitMs: band.shortestMs })) this.seek(band, position + 1, wanted);
    }
  }
}
