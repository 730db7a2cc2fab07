// The default order among jobs that fair share does not tell apart. Every time in it is a part of the pool's
// longest wait, so it suits a pool whose jobs take minutes as well as one whose jobs take days.
import { cached } from "../../lists.ts";
import { DAY_MS, MINUTE_MS } from "../../units.ts";
import type { QueuedJob } from "../pending-queue.ts";
import type { SchedulerState } from "../state.ts";

const LONGEST_WAIT_HALF_LIFE_MS = 90 * DAY_MS;
/** While waits are shorter than this, there is too little to gain by leaving the order of arrival. */
const NEGLIGIBLE_WAIT_MS = 5 * MINUTE_MS;

/** The most that a job with a time limit is set back for its size. */
const MAX_FOR_SIZE = 1.7;
/** A job of the whole pool with this limit is set back by half of that. */
const MIDDLING_LIMIT = 0.008;
/** Above 1, jobs well below that limit are hardly set back, and those well above it all alike. */
const STEEPNESS = 1.5;
/** A job's width counts for less than its limit, because wide jobs already have the longest waits. */
const WIDTH_POWER = 0.66;
/** That alone would treat a day's job like a week's, so a job is also set back by this part of its limit. */
const LIMIT_WEIGHT = 0.9;
/** It keeps every limit better than none. */
const MAX_FOR_LIMIT = 2;
/** A job with no limit is set back by the most of both, and by up to this much more for its width. */
const UNLIMITED_SETBACK = 10;

/** Hosts stand idle while they drain for a wide job, so one of the whole pool is set back by this much less. */
const WIDTH_RELIEF = 0.7;
/** Its wait also counts this much more, so that wide jobs follow each other and the pool drains once for them all. */
const WIDTH_AGEING = 0.75;

/** Room is kept for a job that has waited this long even if it is not the first, so that old jobs drain hosts together. */
const OWN_ROOM_AFTER = 2 / 3;
/** A job that has waited this long is due. At 1 or more, the longest wait would feed its own growth. */
const DUE_AFTER = 0.92;
/** It is less than the job has waited, so a due job goes before newcomers, which is what bounds the longest wait. */
const MAX_DUE_SETBACK = 0.8;
/** A backlog of wide jobs could pass a narrow one for ever, so past this many earlier records it ages as they do. */
const OVERRUN_AFTER = 3;

/** A job with a limit this short delays the others so little that it goes before them all. */
const BRIEF_LIMIT = 0.004;
/** A stream of brief jobs may hold up the others only for this long. */
const MAX_BRIEF_FIRST = 0.003;
/** Wider than any span of time, so that the ranks of brief jobs never meet the others'. */
const BRIEF_LEAD_MS = 1e13;

/** Backfill may put off a newly submitted job by this part of the time until its planned start. */
const LEEWAY = 0.75;
/** That part falls to nothing by the time that the job has waited this long. */
const NO_LEEWAY_AFTER = 0.9;
const MAX_LEEWAY = 0.2;

/** How wide the jobs of one class are. */
export interface Breadth {
  /** The part of the pool that each needs, in the resource of which it needs the largest part. */
  width: number;
  /** A cache by time limit, since a thousand users may have jobs of one class and limit. */
  setbacks: Map<number, number>;
}

/** A waiting job, and what its rank depends on. */
export interface Ranked {
  job: QueuedJob;
  /** Its time limit, rounded up, for each of the pieces with which it ranks. */
  limitMs: number;
  setbackMs: number;
  breadth: Breadth;
}

/** Ranks jobs in one decision, and works out what the next must remember for that. */
export class Urgency {
  readonly longestWaitMs: number;
  /** The longest wait when no job was last due. */
  private readonly earlierMs: number;
  private readonly scaleMs: number;
  private readonly briefGoFirst: boolean;
  private briefFirst: SchedulerState["briefFirst"];

  constructor(
    state: SchedulerState,
    oldestSubmittedAt: number,
    private readonly now: number,
  ) {
    const { ms = 0, at = now, earlierMs = ms } = state.longestWait ?? {};
    const passedMs = Math.max(0, now - at);
    // It grows no faster than the clock, so that a job which was held for a month does not count as having waited.
    const waitedMs = Math.max(0, Math.min(now - oldestSubmittedAt, ms + passedMs));
    const longestMs = Math.max(waitedMs, ms * 0.5 ** (passedMs / LONGEST_WAIT_HALF_LIFE_MS));
    this.longestWaitMs = longestMs;
    this.earlierMs = waitedMs > DUE_AFTER * longestMs ? earlierMs : longestMs;
    this.scaleMs = Math.max(0, longestMs - NEGLIGIBLE_WAIT_MS);
    this.briefFirst = state.briefFirst;
    this.briefGoFirst = (this.briefFirst?.forMs ?? 0) < MAX_BRIEF_FIRST * this.scaleMs;
  }

  /** How much later than it was submitted a job counts as having come. It never falls as the limit rises. */
  setbackMs(limitMs: number, { width, setbacks }: Breadth): number {
    return cached(
      setbacks,
      limitMs,
      () => this.scaleMs * Math.max(0, this.setbackForSize(limitMs, width) - WIDTH_RELIEF * width),
    );
  }

  private setbackForSize(limitMs: number, width: number): number {
    if (limitMs === Infinity) return MAX_FOR_SIZE + MAX_FOR_LIMIT + UNLIMITED_SETBACK * Math.sqrt(width);
    const sizeMs = limitMs * width ** WIDTH_POWER;
    const forSize = sizeMs && MAX_FOR_SIZE / (1 + ((MIDDLING_LIMIT * this.scaleMs) / sizeMs) ** STEEPNESS);
    return forSize + (limitMs && Math.min(MAX_FOR_LIMIT, (LIMIT_WEIGHT * limitMs) / this.scaleMs));
  }

  private isBrief(limitMs: number): boolean {
    return limitMs < BRIEF_LIMIT * this.scaleMs;
  }

  /** The lowest goes first. `shareMs` is how far fair share sets the job back. */
  rank({ job, limitMs, setbackMs, breadth }: Ranked, shareMs: number): number {
    const waitedMs = this.now - job.submittedAt;
    const isDue = waitedMs > DUE_AFTER * this.longestWaitMs;
    const width = isDue && waitedMs > OVERRUN_AFTER * this.earlierMs ? 1 : breadth.width;
    const creditMs = width * Math.min(this.scaleMs, WIDTH_AGEING * Math.max(0, waitedMs));
    const mostMs = isDue ? MAX_DUE_SETBACK * this.scaleMs : Infinity;
    const rank = Math.min(setbackMs, mostMs) - creditMs + shareMs - waitedMs;
    return this.briefGoFirst && this.isBrief(limitMs) ? rank - BRIEF_LEAD_MS : rank;
  }

  needsOwnRoom({ submittedAt }: QueuedJob): boolean {
    return this.scaleMs > 0 && this.now - submittedAt > OWN_ROOM_AFTER * this.longestWaitMs;
  }

  /**
   * How long past a waiting job's planned start a backfilled job may end. Hosts that drain for long waste the most,
   * so a little delay for one job lets many others run.
   */
  leewayMs({ submittedAt }: QueuedJob, startsAt: number): number {
    const patience = 1 - Math.max(0, this.now - submittedAt) / (NO_LEEWAY_AFTER * this.scaleMs);
    if (!(patience > 0 && startsAt > this.now)) return 0;
    return Math.min(MAX_LEEWAY * this.scaleMs, LEEWAY * patience * (startsAt - this.now));
  }

  /** `wasFirst` says that no job of its priority had to be passed over for it. */
  started({ job, limitMs }: Ranked, wasFirst: boolean): void {
    if (this.briefGoFirst && this.isBrief(limitMs)) {
      const { forMs = 0, until = this.now } = this.briefFirst ?? {};
      const from = Math.max(until, this.now);
      const endsAt = Math.max(from, this.now + job.timeLimitMs);
      this.briefFirst = { forMs: forMs + endsAt - from, until: endsAt };
    } else if (wasFirst) this.briefFirst = undefined;
  }

  toSave(): Pick<SchedulerState, "longestWait" | "briefFirst"> {
    const { longestWaitMs: ms, now: at, earlierMs, briefFirst } = this;
    return { longestWait: { ms, at, earlierMs }, briefFirst };
  }
}
