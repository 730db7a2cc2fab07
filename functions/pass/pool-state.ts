import { jobKey, parseJobKey } from "../../events/names.ts";
import type { HostProfile } from "../../events/reports.ts";
import type { PoolModel } from "../../shared/scheduler/placement/types.ts";
import { type HostRecord, hostStanding, type Ledger, type LedgerHold } from "../../store/host-records.ts";
import type { Stored } from "../../store/items.ts";
import type { PendingRow, PoolRecord } from "../../store/pool-records.ts";
import type { Outlook } from "../burst/outlook.ts";

export interface PoolHost {
  record: HostRecord;
  profile: HostProfile | undefined;
  /** With the changes not yet written, over the `rev` last read or written. */
  ledger: Stored<Ledger>;
}

export interface PoolSettings {
  record: PoolRecord;
  shares: Record<string, number>;
}

function ownerOf({ id }: Pick<LedgerHold, "id">): string {
  return jobKey(parseJobKey(id));
}

function ownedBy(key: string, holds: readonly LedgerHold[]): LedgerHold[] {
  const prefix = `${key}.`;
  return holds.filter(({ id }) => id.startsWith(prefix));
}

/** A pool as its pass keeps it between calls: the table's items, and the placement model in step with them. */
export class PoolState {
  readonly hosts = new Map<string, PoolHost>();
  /** By job key. */
  readonly pending = new Map<string, PendingRow>();
  /** How many copies of each job in the model's queue could start. */
  readonly startable = new Map<string, number>();
  /** Null until bursting has looked at the queue. */
  outlook: Outlook | null = null;
  /** Suspended jobs that wait for CPUs. */
  readonly resuming = new Set<string>();
  /** Hosts whose ledger must be written before any job that relies on it. */
  readonly dirty = new Set<string>();
  /** Hosts whose ledger has changed in ways that can wait for a later write. */
  readonly stale = new Set<string>();
  /** The last reason written for each tenant's resource class. */
  readonly reasons = new Map<string, string>();
  private readonly hostsByJob = new Map<string, Set<string>>();

  constructor(
    readonly settings: PoolSettings,
    readonly model: PoolModel,
    readonly loadedAt: number,
    /** The pool's counter, as this state's latest pass set it. */
    public counter: number,
  ) {}

  get pool(): string {
    return this.settings.record.pool;
  }

  /** A known host keeps the ledger it has here. */
  setHost({ record, profile, ledger }: PoolHost): void {
    const known = this.hosts.get(record.host);
    this.hosts.set(record.host, { record, profile, ledger: known?.ledger ?? ledger });
    if (!known) this.index(record.host, [], ledger.value.holds);
    this.offer(record.host);
    this.showHolds(record.host);
  }

  dropHost(name: string): void {
    this.index(name, this.holds(name), []);
    this.hosts.delete(name);
    this.dirty.delete(name);
    this.stale.delete(name);
    this.model.removeHost(name);
  }

  holds(host: string): readonly LedgerHold[] {
    return this.hosts.get(host)?.ledger.value.holds ?? [];
  }

  hostsOf(key: string): string[] {
    return [...(this.hostsByJob.get(key) ?? [])];
  }

  jobsOn(host: string): string[] {
    return this.holds(host).map(ownerOf);
  }

  holdsOf(key: string): { host: string; hold: LedgerHold }[] {
    return this.hostsOf(key).flatMap((host) =>
      ownedBy(key, this.holds(host)).map((hold) => ({ host, hold })),
    );
  }

  /** Adds or replaces a hold, or with null removes it. */
  setHold(name: string, id: string, hold: LedgerHold | null, now: number): void {
    const host = this.hosts.get(name);
    if (!host) throw new Error(`host ${name} is not in pool ${this.pool}`);
    const before = this.holds(name);
    const holds = [...before.filter((other) => other.id !== id), ...(hold ? [hold] : [])];
    host.ledger = { rev: host.ledger.rev, value: { holds, idleSince: holds.length === 0 ? now : null } };
    const key = ownerOf({ id });
    this.index(name, ownedBy(key, before), ownedBy(key, holds));
    this.dirty.add(name);
    this.showHolds(name);
  }

  confirm(host: string, hold: LedgerHold): void {
    if (hold.confirmed) return;
    hold.confirmed = true;
    this.stale.add(host);
  }

  /** Puts a job in the queue, as `count` copies, or with no row takes it out. */
  setPending(key: string, row: PendingRow | null, count = 1): void {
    if (row?.ticket !== this.pending.get(key)?.ticket) this.outlook?.unserved.delete(key);
    this.startable.delete(key);
    if (row) this.pending.set(key, row);
    else this.pending.delete(key);
    if (row && row.kind !== "resume" && count > 0) {
      const { tenant, priority, submittedAt, request } = row;
      this.startable.set(key, count);
      this.model.enqueue({ key, tenant, priority, submittedAt, request, count });
    } else this.model.dequeue(key);

    if (this.resuming.has(key) === (row?.kind === "resume")) return;
    if (!this.resuming.delete(key)) this.resuming.add(key);
    for (const host of this.hostsOf(key)) this.offer(host);
  }

  private inModel(host: PoolHost | undefined): host is PoolHost & { profile: HostProfile } {
    return !!host?.profile && !!host.record.agent && host.record.removedAt === null;
  }

  private offer(name: string): void {
    const host = this.hosts.get(name);
    if (!this.inModel(host)) {
      this.model.removeHost(name);
      return;
    }
    const { state, reason } = hostStanding(host.record);
    // Left open, the host would give each freed CPU to a new job and the suspended one would starve.
    const resuming = this.resuming.size > 0 && this.jobsOn(name).some((key) => this.resuming.has(key));
    const closed = state === "READY" ? null : `${state.toLowerCase()}: ${reason}`;
    this.model.setHost(
      name,
      host.profile.offer,
      closed ?? (resuming ? "keeping CPUs for a suspended job" : null),
    );
  }

  private showHolds(name: string): void {
    if (!this.inModel(this.hosts.get(name))) return;
    const holds = this.holds(name).map(({ id, allocation, endsAt }) => ({
      id,
      allocation,
      endsAt,
      tenant: parseJobKey(id).tenant,
    }));
    this.model.setHolds(name, holds);
  }

  private index(host: string, before: readonly LedgerHold[], after: readonly LedgerHold[]): void {
    const [had, has] = [new Set(before.map(ownerOf)), new Set(after.map(ownerOf))];
    for (const key of has)
      if (!had.has(key)) this.hostsByJob.set(key, (this.hostsByJob.get(key) ?? new Set<string>()).add(host));
    for (const key of had) {
      if (has.has(key)) continue;
      const hosts = this.hostsByJob.get(key);
      hosts?.delete(host);
      if (hosts?.size === 0) this.hostsByJob.delete(key);
      if (this.resuming.has(key)) this.offer(host);
    }
  }
}
