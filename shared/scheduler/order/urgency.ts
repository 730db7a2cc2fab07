// The default order among jobs that fair share does not tell apart. Every time in it is a part of the pool's
// longest wait, so it suits a pool whose jobs take minutes as well as one whose jobs take days.
import { cached } from "../../lists.ts";
import { DAY_MS, MINUTE_MS } from "../../units.ts";
import type { QueuedJob } from "../pending-queue.ts";
import type { SchedulerState } from "../state.ts";

const LONGEST_WAIT_HALF_LIFE_MS = 90 * DAY_MS;
/** While waits are shorter than this, there is too little to gain by leaving the order of arrival. */
const NEGLIGIBLE_WAIT_MS = 5 * MINUTE_MS;
/** Crowding is an average over about this many longest waits. */
const CROWDING_HALF_LIFE = 8;

/** The most that a job with a time limit is set back, in a pool whose queue is mostly empty. */
const MAX_SETBACK = 2.25;
/** A job that is set back in a queue that never empties waits all of that time, so crowding lessens the most. */
const CROWDING_WEIGHT = 4;
/** A job of the whole pool with this limit is set back by half of the most. */
const MIDDLING_LIMIT = 0.023;
/** Above 1, jobs well below that limit are hardly set back, and those well above it all alike. */
const STEEPNESS = 1.2;
/** A job's width counts for much less than its limit, because wide jobs already have the longest waits. */
const WIDTH_POWER = 0.4;
/** That alone would treat a day's job like a week's, so a job is also set back by this part of its limit. */
const LIMIT_WEIGHT = 0.3;
/** It keeps every limit better than none. */
const MAX_FOR_LIMIT = 2;
/** A job with no limit is set back by the most of both, and by up to this much more for its width. */
const UNLIMITED_SETBACK = 10;

/** Room that was drained for one job and then given to others was idle for nothing, so using it is rewarded. */
const IDLE_CREDIT = 0.75;
/** A job earns that reward over this much waiting, or a stream of newcomers could starve the others. */
const FULL_CREDIT_AFTER = 0.2;
/** A job that needs no more than is idle has only this part of its setback, since nothing must drain for it. */
const FITTING_SETBACK = 0.87;

/** A job that has waited this long is due. */
const DUE_AFTER = 0.9;
/** It is less than the job has waited, so a due job goes before newcomers, which is what bounds the longest wait. */
const MAX_DUE_SETBACK = 0.85;
/** A backlog of wide jobs could pass a narrow one for ever, so past this many earlier records it has all the credit. */
const OVERRUN_AFTER = 3;

/** A job with a limit this short delays the others so little that it goes before them all. */
const BRIEF_LIMIT = 0.0025;
/** A stream of brief jobs may hold up the others only for this long. */
const MAX_BRIEF_FIRST = 0.1;
/** Wider than any span of time, so that the ranks of brief jobs never meet the others'. */
const BRIEF_LEAD_MS = 1e13;

/** Parts of the pool, in the resource of which a job needs the largest part. */
export interface Breadth {
  /** What the job needs. */
  width: number;
  /** What is free now. */
  idle: number;
  /** A cache by time limit, since a thousand users may have jobs of one class and limit. */
  setbacks: Map<number, number>;
}

/** A waiting job, and what its rank depends on. */
export interface Ranked {
  job: QueuedJob;
  /** Its time limit, rounded up. */
  limitMs: number;
  setbackMs: number;
  breadth: Breadth;
}

/** Ranks jobs in one decision, and works out what the next must remember for that. */
export class Urgency {
  readonly longestWaitMs: number;
  private readonly crowding: number;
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
    const { ms = 0, at = now, crowding = 0, earlierMs = ms } = state.longestWait ?? {};
    const passedMs = Math.max(0, now - at);
    // It grows no faster than the clock, so that a job which was held for a month does not count as having waited.
    const waitedMs = Math.max(0, Math.min(now - oldestSubmittedAt, ms + passedMs));
    const longestMs = Math.max(waitedMs, ms * 0.5 ** (passedMs / LONGEST_WAIT_HALF_LIFE_MS));
    const faded = 1 - 0.5 ** (passedMs / (CROWDING_HALF_LIFE * longestMs));
    this.crowding = longestMs > 0 ? crowding + faded * (waitedMs / longestMs - crowding) : 0;
    this.longestWaitMs = longestMs;
    this.earlierMs = waitedMs > DUE_AFTER * longestMs ? earlierMs : longestMs;
    this.scaleMs = Math.max(0, longestMs - NEGLIGIBLE_WAIT_MS);
    this.briefFirst = state.briefFirst;
    this.briefGoFirst = (this.briefFirst?.forMs ?? 0) < MAX_BRIEF_FIRST * this.scaleMs;
  }

  /** How much later than it was submitted a job counts as having come. It never falls as the limit rises. */
  setbackMs(limitMs: number, { width, idle, setbacks }: Breadth): number {
    return cached(
      setbacks,
      limitMs,
      () => this.scaleMs * this.setbackForSize(limitMs, width) * (width <= idle ? FITTING_SETBACK : 1),
    );
  }

  private setbackForSize(limitMs: number, width: number): number {
    const most = MAX_SETBACK / (1 + CROWDING_WEIGHT * this.crowding ** 2);
    if (limitMs === Infinity) return most + MAX_FOR_LIMIT + UNLIMITED_SETBACK * Math.sqrt(width);
    const sizeMs = limitMs * width ** WIDTH_POWER;
    const forSize = sizeMs && most / (1 + ((MIDDLING_LIMIT * this.scaleMs) / sizeMs) ** STEEPNESS);
    return forSize + (limitMs && Math.min(MAX_FOR_LIMIT, (LIMIT_WEIGHT * limitMs) / this.scaleMs));
  }

  private isBrief(limitMs: number): boolean {
    return limitMs < BRIEF_LIMIT * this.scaleMs;
  }

  /** The lowest goes first. `shareMs` is how far fair share sets the job back. */
  rank({ job, limitMs, setbackMs, breadth }: Ranked, shareMs: number): number {
    const waitedMs = this.now - job.submittedAt;
    const isDue = waitedMs > DUE_AFTER * this.longestWaitMs;
    const hasOverrun = isDue && waitedMs > OVERRUN_AFTER * this.earlierMs;
    const room = hasOverrun ? breadth.idle : Math.min(breadth.width, breadth.idle);
    const creditMs = IDLE_CREDIT * room * Math.min(this.scaleMs, Math.max(0, waitedMs) / FULL_CREDIT_AFTER);
    const mostMs = isDue ? MAX_DUE_SETBACK * this.scaleMs : Infinity;
    const rank = Math.min(setbackMs, mostMs) - creditMs + shareMs - waitedMs;
    return this.briefGoFirst && this.isBrief(limitMs) ? rank - BRIEF_LEAD_MS : rank;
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
    const { longestWaitMs: ms, now: at, crowding, earlierMs, briefFirst } = this;
    return { longestWait: { ms, at, crowding, earlierMs }, briefFirst };
  }
}
