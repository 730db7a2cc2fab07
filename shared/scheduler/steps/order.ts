import TinyQueue from "tinyqueue";
import { cached, sum } from "../../lists.ts";
import { HOUR_MS } from "../../units.ts";
import { CPU_CHARGE, chargeFor } from "../charge.ts";
import { byPriorityThenAge, type JobClassQueue, type QueuedJob } from "../pending-queue.ts";
import { MAX_STATE_BYTES, type SchedulerState, withinBytes } from "../state.ts";
import type { Start } from "../types.ts";

/** Fair share alone could keep a heavy user's job back for ever, so one that has waited this long goes first. */
const OVERDUE_MS = 12 * HOUR_MS;
/** If every overdue job went first, a long queue would turn fair share into first come, first served. */
const BETWEEN_OVERDUE_MS = HOUR_MS;
/** What a tenant has allocated counts as if already used this long, so that one pass is shared out too. */
const ADVANCE_CHARGE_MS = HOUR_MS;

export interface FairShare {
  state: SchedulerState;
  shares: Readonly<Record<string, number>>;
  chargeByTenant: ReadonlyMap<string, number>;
}

/** The next job to try in one class's queue. */
interface Cursor {
  job: QueuedJob;
  position: number;
  startedCopies: number;
}

interface Tenant {
  cursors: TinyQueue<Cursor>;
  share: number;
  /** With the advance charge for its allocations and for its starts in this pass. */
  usedCpuMs: number;
}

function firstCursor(
  queue: JobClassQueue,
  from: number,
  wanted?: (job: QueuedJob) => boolean,
): Cursor | null {
  const jobs = queue.jobs();
  for (let position = from; position < jobs.length; position++) {
    const job = jobs[position];
    if (job && job.count > 0 && (!wanted || wanted(job))) return { job, position, startedCopies: 0 };
  }
  return null;
}

function usagePerShare({ usedCpuMs, share }: Tenant): number {
  return share > 0 ? usedCpuMs / share : Number.MAX_VALUE;
}

function advanceCpuMs(charge: number): number {
  return (charge / CPU_CHARGE) * ADVANCE_CHARGE_MS;
}

/**
 * Gives out pending jobs by priority, then fair share, then age. After each `next`, say what became of the job
 * with `started`, `skipTo` or `skipQueue`.
 */
export class PriorityOrder {
  private readonly tenants: TinyQueue<Tenant>;
  /** By priority: the one job that goes first, for one copy, because it has waited too long. */
  private readonly overdue = new Map<number, QueuedJob>();
  private readonly overdueClocks: SchedulerState["nextOverdueAt"];
  private turn: { tenant: Tenant; cursor: Cursor } | undefined;

  constructor(
    queues: readonly JobClassQueue[],
    { state, shares, chargeByTenant }: FairShare,
    private readonly now: number,
  ) {
    this.overdueClocks = state.nextOverdueAt.filter(({ at }) => at > now);
    const usedCpuMs = new Map(state.usage.tenants);
    const tenants = new Map<string, Tenant>();
    for (const queue of queues) {
      const cursor = firstCursor(queue, 0);
      if (!cursor) continue;
      this.noteIfOverdue(cursor.job);
      const name = queue.tenant;
      cached(tenants, name, () => ({
        cursors: new TinyQueue<Cursor>([], (a, b) => byPriorityThenAge(a.job, b.job)),
        share: Object.hasOwn(shares, name) ? (shares[name] ?? 1) : 1,
        usedCpuMs: (usedCpuMs.get(name) ?? 0) + advanceCpuMs(chargeByTenant.get(name) ?? 0),
      })).cursors.push(cursor);
    }
    this.tenants = new TinyQueue([...tenants.values()], (a, b) => this.compare(a, b));
  }

  private noteIfOverdue(job: QueuedJob): void {
    if (this.now < job.submittedAt + OVERDUE_MS) return;
    if (this.overdueClocks.some(({ priority }) => priority === job.priority)) return;
    const rival = this.overdue.get(job.priority);
    if (!rival || byPriorityThenAge(job, rival) < 0) this.overdue.set(job.priority, job);
  }

  private isOverdue({ job, startedCopies }: Cursor): boolean {
    return startedCopies === 0 && this.overdue.get(job.priority) === job;
  }

  private compare(a: Tenant, b: Tenant): number {
    const first = a.cursors.peek();
    const second = b.cursors.peek();
    if (!first || !second) return 0;
    return (
      second.job.priority - first.job.priority ||
      Number(this.isOverdue(second)) - Number(this.isOverdue(first)) ||
      usagePerShare(a) - usagePerShare(b) ||
      byPriorityThenAge(first.job, second.job)
    );
  }

  next(): QueuedJob | undefined {
    const tenant = this.tenants.pop();
    const cursor = tenant?.cursors.pop();
    this.turn = tenant && cursor && { tenant, cursor };
    return cursor?.job;
  }

  /** One copy of the job has started, which counts against its tenant at once. */
  started({ members }: Start): void {
    if (!this.turn) return;
    const { tenant, cursor } = this.turn;
    const { job, position } = cursor;
    if (this.isOverdue(cursor))
      this.overdueClocks.push({ priority: job.priority, at: this.now + BETWEEN_OVERDUE_MS });
    tenant.usedCpuMs += advanceCpuMs(sum(members, ({ allocation }) => chargeFor(allocation)));
    cursor.startedCopies++;
    this.endTurn(cursor.startedCopies < job.count ? cursor : firstCursor(job.queue, position + 1));
  }

  /** The job cannot start. Of the later jobs in its queue, the first that passes the test is worth a try. */
  skipTo(wanted: (job: QueuedJob) => boolean): void {
    const cursor = this.turn?.cursor;
    if (cursor) this.endTurn(firstCursor(cursor.job.queue, cursor.position + 1, wanted));
  }

  /** The job cannot start, and neither can any other in its queue. */
  skipQueue(): void {
    this.endTurn(null);
  }

  private endTurn(next: Cursor | null): void {
    const tenant = this.turn?.tenant;
    if (next) tenant?.cursors.push(next);
    if (tenant && tenant.cursors.length > 0) this.tenants.push(tenant);
    this.turn = undefined;
  }

  /** The clocks that are still running, with those that this pass's starts have set. */
  nextOverdueAt(): SchedulerState["nextOverdueAt"] {
    return withinBytes(this.overdueClocks, MAX_STATE_BYTES.nextOverdueAt);
  }
}
