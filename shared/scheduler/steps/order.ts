import { groupBy } from "../../batches.ts";
import { cached, sum } from "../../lists.ts";
import { HOUR_MS } from "../../units.ts";
import { CPU_CHARGE, chargeFor } from "../charge.ts";
import { decaySince } from "../decay.ts";
import { footprintOf } from "../order/footprint.ts";
import { Overdue } from "../order/overdue.ts";
import { type LimitTest, QueueTurns, type Ranking } from "../order/queue-turns.ts";
import { type SharesWithin, shareGroupsOf, shareIn } from "../order/share-groups.ts";
import { isBacklog, type Line, OwnLine, SharedLine, type Sharer, type TurnEnd } from "../order/share-tree.ts";
import { type Breadth, Urgency } from "../order/urgency.ts";
import type { Order } from "../orders.ts";
import { ownerCpuMs, ownersWithUsage } from "../owner-usage.ts";
import type { JobClass, JobClassQueue, QueuedJob } from "../pending-queue.ts";
import type { PoolIndex } from "../pool-index.ts";
import type { SchedulerState } from "../state.ts";
import type { Owner, Start } from "../types.ts";

/** What is allocated counts as if already used this long, so that one pass is shared out too. */
const ADVANCE_CHARGE_MS = HOUR_MS;

interface Ordering {
  index: PoolIndex;
  state: SchedulerState;
  order?: Order;
  shares: Readonly<Record<string, number>>;
  sharesWithin?: Readonly<Record<string, SharesWithin>>;
}

const BY_ARRIVAL: Ranking = { setbackMs: () => 0, rank: () => 0 };

function advanceCpuMs(charge = 0): number {
  return (charge / CPU_CHARGE) * ADVANCE_CHARGE_MS;
}

function oldestSubmittedAt(queues: readonly JobClassQueue[]): number {
  let oldest = Infinity;
  for (const queue of queues) oldest = Math.min(oldest, queue.jobs()[0]?.submittedAt ?? oldest);
  return oldest;
}

/**
 * Gives out pending jobs by priority, then by fair share and urgency, or in the order `fifo` by age. After each
 * `next`, say what became of the job with `started`, `skipTo` or `skipQueue`.
 */
export class PriorityOrder {
  private readonly urgency: Urgency;
  private readonly overdue: Overdue;
  private readonly decay: number;
  private line: Line | undefined;
  /** The tenants in which somebody has a backlog and goes strictly by fair share. */
  private readonly strictTenants = new Set<string>();
  private readonly breadths = new Map<JobClass, Breadth>();
  private readonly done = new Set<JobClassQueue>();
  private skippedPriority: number | undefined;

  constructor(
    private readonly queues: readonly JobClassQueue[],
    private readonly ordering: Ordering,
    now: number,
  ) {
    this.urgency = new Urgency(ordering.state, oldestSubmittedAt(queues), now);
    this.decay = decaySince(ordering.state.usage.owners?.asOf ?? now, now);
    this.overdue = new Overdue(ordering.state, now);
  }

  get isByArrival(): boolean {
    return this.ordering.order === "fifo";
  }

  private ownLine(queues: readonly JobClassQueue[], ranking: Ranking = this.urgency): Line {
    const all = queues.map((queue) => new QueueTurns(queue, ranking, this.breadthOf(queue.jobClass)));
    return new OwnLine(all.filter(({ first }) => first));
  }

  private breadthOf(jobClass: JobClass): Breadth {
    return cached(this.breadths, jobClass, () => ({
      width: footprintOf(this.ordering.index.hosts, jobClass.request).width,
      setbacks: new Map(),
    }));
  }

  private shared(sharers: Sharer[], within?: string): Line {
    const [only, second] = sharers;
    if (only && !second) return only.line;
    for (const { line } of sharers)
      if (within !== undefined && line.first && isBacklog(line))
        this.strictTenants.add(line.first.job.queue.tenant);
    return new SharedLine(sharers, this.urgency, this.overdue, within);
  }

  private usedCpuMs(key: string): number {
    const { state, index } = this.ordering;
    const pastCpuMs = ownerCpuMs(state.usage.owners, key) * this.decay;
    // Whole numbers add up the same in any order, as they must for a cold instance to decide as a warm one.
    return Math.round(pastCpuMs + advanceCpuMs(index.chargeByOwner.get(key)?.charge));
  }

  private tenantLine(tenant: string, queues: readonly JobClassQueue[]): Line {
    if (queues.every(({ ownerKey }) => ownerKey === queues[0]?.ownerKey)) return this.ownLine(queues);
    const { state, index, sharesWithin } = this.ordering;
    const waiting = groupBy(queues, ({ ownerKey }) => ownerKey);
    // An owner with no job waiting matters only for the account that it names, or if its user names one.
    const known = ownersWithUsage(state.usage.owners, tenant).concat([...index.chargeByOwner]);
    const namesAccount = ({ account }: Owner) => account !== "";
    const hasAccounts = queues.some(namesAccount) || known.some(([, owner]) => namesAccount(owner));
    if (!hasAccounts) {
      const users = [...waiting].map(([key, own]) => ({
        line: this.ownLine(own),
        share: shareIn(sharesWithin?.[tenant]?.userShares, own[0]?.user ?? ""),
        usedCpuMs: this.usedCpuMs(key),
      }));
      return this.shared(users, tenant);
    }
    const owners = new Map(known.filter(([, owner]) => owner.tenant === tenant));
    for (const queue of queues) owners.set(queue.ownerKey, queue);

    const groupOf = shareGroupsOf(owners.values(), sharesWithin?.[tenant]);
    const groups = new Map<string, { share: number; usedCpuMs: number; members: Sharer[] }>();
    for (const [key, owner] of owners) {
      const { key: name, share, ownShare } = groupOf(owner);
      const group = groups.get(name) ?? { share, usedCpuMs: 0, members: [] };
      groups.set(name, group);
      const usedCpuMs = this.usedCpuMs(key);
      group.usedCpuMs += usedCpuMs;
      const own = waiting.get(key);
      if (own) group.members.push({ line: this.ownLine(own), share: ownShare, usedCpuMs });
    }
    const sharers: Sharer[] = [];
    for (const [name, { share, usedCpuMs, members }] of groups)
      if (members[0])
        sharers.push({
          line: members[1] ? this.shared(members, `${tenant} ${name}`) : members[0].line,
          share,
          usedCpuMs,
        });
    return this.shared(sharers, tenant);
  }

  private wholeLine(): Line {
    const { state, index, shares } = this.ordering;
    if (this.isByArrival) return this.ownLine(this.queues, BY_ARRIVAL);
    const usedCpuMs = new Map(state.usage.tenants);
    return this.shared(
      [...groupBy(this.queues, ({ tenant }) => tenant)].map(([tenant, queues]) => ({
        line: this.tenantLine(tenant, queues),
        share: shareIn(shares, tenant),
        usedCpuMs: (usedCpuMs.get(tenant) ?? 0) + advanceCpuMs(index.chargeByTenant.get(tenant)),
      })),
    );
  }

  next(): QueuedJob | undefined {
    this.line ??= this.wholeLine();
    return this.line.first?.job;
  }

  /** One copy of the job has started, which counts against its owner at once. */
  started({ members }: Start): void {
    const first = this.line?.first;
    if (!first) return;
    const { priority, queue } = first.job;
    this.urgency.started(first, priority !== this.skippedPriority);
    const cpuMs = advanceCpuMs(sum(members, ({ allocation }) => chargeFor(allocation)));
    const { width } = footprintOf(this.ordering.index.hosts, queue.jobClass.request);
    this.endTurn((turns) => turns.started(), { cpuMs, width });
  }

  /** The job cannot start. Of the other jobs in its queue, those that pass the test are worth a try. */
  skipTo(wanted: LimitTest): void {
    this.skip((turns) => turns.skipTo(wanted));
  }

  /** The job cannot start, and neither can any other in its queue. */
  skipQueue(): void {
    this.skip((turns) => turns.clear());
  }

  private skip(apply: (turns: QueueTurns) => void): void {
    this.skippedPriority = this.line?.first?.job.priority;
    this.endTurn(apply);
  }

  private endTurn(change: TurnEnd["apply"], start?: TurnEnd["start"]): void {
    const apply = (turns: QueueTurns) => {
      change(turns);
      if (!turns.first) this.done.add(turns.queue);
    };
    this.line?.endTurn({ apply, start });
  }

  /**
   * How long its tenant's later jobs of the same priority may put off a job that is to start at `startsAt`. Beside
   * a backlog that is not at all, or an array could keep a colleague waiting.
   */
  leewayMs(job: QueuedJob, startsAt: number): number {
    const isStrict = this.isByArrival || this.strictTenants.has(job.queue.tenant);
    return isStrict ? 0 : this.urgency.leewayMs(job, startsAt);
  }

  /** Whether room is kept for the job against its equals, even when one of them waits ahead of it. */
  needsOwnRoom(job: QueuedJob): boolean {
    return !this.isByArrival && this.urgency.needsOwnRoom(job);
  }

  /** Whether the queue has had all of its turns. */
  isDone(queue: JobClassQueue): boolean {
    return this.done.has(queue);
  }

  toSave(): Pick<SchedulerState, "nextOverdueAt" | "longestWait" | "briefFirst"> {
    return { nextOverdueAt: this.overdue.toSave(), ...this.urgency.toSave() };
  }
}
