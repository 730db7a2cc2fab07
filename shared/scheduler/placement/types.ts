import type { Allocation } from "../../allocation.ts";
import type { HostOffer } from "../../host-offer.ts";
import type { PlacementRequest, Resources } from "../../resources.ts";

/** One allocation on a host's ledger. */
export interface Hold {
  /** Unique in the pool. */
  id: string;
  tenant: string;
  allocation: Allocation;
  /** When its time limit frees it, for backfill; null if it has none. */
  endsAt: number | null;
}

export interface MemberPlace {
  host: string;
  allocation: Allocation;
}

export interface Refusal {
  /** What was asked and what was found, with numbers. */
  reason: string;
  /** No known host could fit it even if every host were empty and open. */
  never: boolean;
}

export interface QueueEntry {
  key: string;
  tenant: string;
  priority: number;
  submittedAt: number;
  request: PlacementRequest;
  /** How many copies may start now: 1 for a job, more for an array. */
  count: number;
}

export interface Start {
  key: string;
  /** In the order of the request's chunks. */
  members: MemberPlace[];
}

/** Entries with one tenant and one resource class wait for the same reason. */
export interface Waiting extends Refusal {
  tenant: string;
  resourceClass: string;
  count: number;
}

export interface Plan {
  /** Together they fit; a key appears once for each copy that starts. */
  starts: Start[];
  /** The plan stopped at its limit with more that might start. */
  more: boolean;
}

/** A pool's hosts and queue in memory. It does no I/O and reads no clock. */
export interface PoolModel {
  /** Adds or updates a host, keeping its holds, also those on hardware that is gone. `closed` says why it takes no jobs. */
  setHost(name: string, offer: HostOffer, closed: string | null): void;
  removeHost(name: string): void;
  /** Replaces a known host's holds with its ledger's. */
  setHolds(host: string, holds: readonly Hold[]): void;
  /** Adds an entry, or replaces the one with its key. */
  enqueue(entry: QueueEntry): void;
  dequeue(key: string): void;
  /** Chooses at most `limit` starts. Hosts and queue are left as they were: the caller applies what it commits. */
  plan(now: number, limit: number): Plan;
  /** Why each class of entries cannot start now. */
  waiting(now: number): Waiting[];
  /**
   * A new allocation for a hold, on its host, open or not, with the same devices: for a resize, or for a
   * suspended job that has lent out its CPUs. It keeps what it can of the old one and changes nothing.
   */
  reshape(
    host: string,
    holdId: string,
    resources: Resources,
    numa: "preferred" | "strict",
  ): Allocation | Refusal;
  /** What the model has learned (fair-share usage, the job mix), as JSON of at most 64 KiB. */
  memory(): string;
}

export interface PoolModelOptions {
  /** For jobs that name none. */
  policy: "default" | "pack" | "spread";
  /** Fair-share weights by tenant; a tenant not named has 1. */
  shares: Readonly<Record<string, number>>;
  /** From an earlier `memory()`. One that cannot be read is ignored. */
  memory: string | null;
}
