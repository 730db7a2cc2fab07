// Fair share as a tree: tenants, within each its accounts and users, and at the leaves the queues of one owner.
import TinyQueue from "tinyqueue";
import { sum } from "../../lists.ts";
import { DAY_MS, HOUR_MS } from "../../units.ts";
import { byPriorityThenAge } from "../pending-queue.ts";
import type { Overdue } from "./overdue.ts";
import { byRank, type Cursor, type QueueTurns } from "./queue-turns.ts";
import type { Urgency } from "./urgency.ts";

/** From this many waiting jobs on, an account or user goes strictly by fair share, as a tenant always does. */
const BACKLOG_JOBS = 128;
/** So many with the same request are an array in all but name. A busy user often has as many of mixed sizes. */
const ALIKE_JOBS = 32;
/** With fewer, the heaviest is set back by this, and by a part of the longest wait that grows with its jobs. */
const MIN_SETBACK_MS = HOUR_MS;
const SETBACK_PER_JOB = 0.004;
const MAX_SETBACK_JOBS = 64;

/** What the end of a turn changes. */
export interface TurnEnd {
  apply(turns: QueueTurns): void;
  /** For a start: what it is charged in advance, and the part of the pool that it takes. */
  start?: { cpuMs: number; width: number } | undefined;
}

/** Some waiting jobs, of which the first is to have the next turn. */
export interface Line {
  readonly first: Cursor | undefined;
  /** How far fair share has set that job back on the way up to here. */
  readonly shareMs: number;
  /** The copies that waited when the decision began. An array counts as a backlog, however small it is. */
  readonly jobs: number;
  endTurn(end: TurnEnd): void;
}

export function isBacklog({ jobs }: Line): boolean {
  return jobs >= BACKLOG_JOBS;
}

/** The queues of one owner. */
export class OwnLine implements Line {
  readonly shareMs = 0;
  readonly jobs: number;
  private readonly queues: TinyQueue<QueueTurns>;

  constructor(queues: QueueTurns[]) {
    this.jobs = sum(queues, ({ queue, first }) =>
      (first?.job.count ?? 0) > 1 || queue.count >= ALIKE_JOBS ? BACKLOG_JOBS : queue.count,
    );
    this.queues = new TinyQueue(queues, (a, b) => (a.first && b.first ? byRank(a.first, b.first) : 0));
  }

  get first(): Cursor | undefined {
    return this.queues.peek()?.first;
  }

  endTurn({ apply }: TurnEnd): void {
    const turns = this.queues.pop();
    if (turns) apply(turns);
    if (turns?.first) this.queues.push(turns);
  }
}

/** A tenant, an account or a user. */
export interface Sharer {
  line: Line;
  share: number;
  /** With the advance charge for its allocations. */
  usedCpuMs: number;
}

/** A sharer's place among the others. */
interface Standing {
  line: Line;
  first: Cursor;
  share: number;
  isStrict: boolean;
  usagePerShare: number;
  /** From 0 for the lightest to about 1 for the heaviest. */
  weight: number;
  shareMs: number;
  rank: number;
  isOverdue: boolean;
}

function byPriorityThenOverdue(a: Standing, b: Standing): number {
  return b.first.job.priority - a.first.job.priority || Number(b.isOverdue) - Number(a.isOverdue);
}

function byUrgency(a: Standing, b: Standing): number {
  return byPriorityThenOverdue(a, b) || a.rank - b.rank || byPriorityThenAge(a.first.job, b.first.job);
}

function byUsage(a: Standing, b: Standing): number {
  return byPriorityThenOverdue(a, b) || a.usagePerShare - b.usagePerShare || byUrgency(a, b);
}

/**
 * Several sharers. A strict one goes behind all that have used less for their weight. Any other is only set back
 * by its usage, since it has too few jobs to hold anybody up for long, and its short jobs should not wait for days.
 */
export class SharedLine implements Line {
  readonly jobs: number;
  private readonly strict = new TinyQueue<Standing>([], byUsage);
  /** Those that are not strict, by whether they have used less than every strict one. */
  private readonly lighter = new TinyQueue<Standing>([], byUrgency);
  private readonly heavier = new TinyQueue<Standing>([], byUrgency);
  private next: TinyQueue<Standing> | undefined;
  private readonly leastShare: number = Infinity;

  /** `within` names the tenant or account that they share. It is left out if they are tenants. */
  constructor(
    sharers: readonly Sharer[],
    private readonly urgency: Urgency,
    private readonly overdue: Overdue,
    private readonly within?: string,
  ) {
    this.jobs = sum(sharers, ({ line }) => line.jobs);
    const standings: Standing[] = [];
    let [lightest, heaviest] = [Infinity, 0];
    for (const { line, share, usedCpuMs } of sharers) {
      const { first } = line;
      if (!first) continue;
      const isStrict = within === undefined || isBacklog(line);
      const usagePerShare = share > 0 ? usedCpuMs / share : Number.MAX_VALUE;
      standings.push({
        line,
        first,
        share,
        isStrict,
        usagePerShare,
        weight: 0,
        shareMs: 0,
        rank: 0,
        isOverdue: false,
      });
      lightest = Math.min(lightest, usagePerShare);
      heaviest = Math.max(heaviest, usagePerShare);
      this.leastShare = Math.min(this.leastShare, share);
    }
    const strict = standings.filter(({ isStrict }) => isStrict);
    const jumping = overdue.choose(
      strict.map(({ first }) => first.job),
      within,
    );
    for (const standing of [...strict, ...standings.filter(({ isStrict }) => !isStrict)]) {
      standing.weight = heaviest && (standing.usagePerShare - lightest) / heaviest;
      standing.isOverdue = jumping.includes(standing.first.job);
      this.enter(standing);
    }
    this.chooseNext();
  }

  get first(): Cursor | undefined {
    return this.next?.peek()?.first;
  }

  get shareMs(): number {
    return this.next?.peek()?.shareMs ?? 0;
  }

  private enter(standing: Standing): void {
    const { line, first, isStrict, weight, usagePerShare } = standing;
    const forJobsMs =
      SETBACK_PER_JOB * Math.min(line.jobs, MAX_SETBACK_JOBS) * Math.max(DAY_MS, this.urgency.longestWaitMs);
    standing.shareMs = line.shareMs + (weight || 0) * (MIN_SETBACK_MS + forJobsMs);
    standing.rank = this.urgency.rank(first, standing.shareMs);
    if (isStrict) this.strict.push(standing);
    else if (usagePerShare < (this.strict.peek()?.usagePerShare ?? 0)) this.lighter.push(standing);
    else this.heavier.push(standing);
  }

  private chooseNext(): void {
    const [strict, lighter, heavier] = [this.strict.peek(), this.lighter.peek(), this.heavier.peek()];
    const isStrictFirst = strict && (!lighter || (byPriorityThenOverdue(strict, lighter) || 1) < 0);
    const best = isStrictFirst ? strict : lighter;
    const isHeavierFirst =
      heavier &&
      (!best ||
        (strict && best === lighter ? byPriorityThenOverdue(heavier, best) : byUrgency(heavier, best)) < 0);
    this.next = isHeavierFirst ? this.heavier : isStrictFirst ? this.strict : this.lighter;
  }

  endTurn(end: TurnEnd): void {
    const standing = this.next?.pop();
    if (!standing) return;
    const { line, share } = standing;
    if (end.start) {
      if (standing.isOverdue) this.overdue.started(standing.first.job, end.start.width, this.within);
      standing.usagePerShare += end.start.cpuMs / share;
      standing.weight += (end.start.width * this.leastShare) / share;
    }
    line.endTurn(end);
    standing.isOverdue = false;
    if (line.first) this.enter(Object.assign(standing, { first: line.first }));
    this.chooseNext();
  }
}
