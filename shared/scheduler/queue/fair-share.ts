import * as z from "zod";
import { type Allocation, totalBytes, WHOLE_GPU_MILLI } from "../../allocation.ts";
import { sum } from "../../lists.ts";
import { DAY_MS, GiB, HOUR_MS } from "../../units.ts";
import type { Hold } from "../placement/types.ts";

const HALF_LIFE_MS = 7 * DAY_MS;
/** What a tenant holds now counts as if already held this long, so that one pass is shared out too. */
const ADVANCE_MS = HOUR_MS;

/** Charges are whole numbers, in thousandths of a CPU, so that adding and removing them leaves no residue. */
const CPU_CHARGE = 1000;
const GPU_CHARGE = 8 * CPU_CHARGE;
const SLICE_CHARGE = 2 * CPU_CHARGE;
const GIB_CHARGE = CPU_CHARGE / 4;
const MIN_CHARGE = CPU_CHARGE / 10;

export const Usage = z.object({
  at: z.number().nullable(),
  /** Charge times milliseconds, decayed; heaviest first. */
  tenants: z.array(z.tuple([z.string(), z.number().min(0)])),
});
export type Usage = z.infer<typeof Usage>;

/** An allocation is charged for its largest part. */
export function chargeFor({ cpus, memory, hugepages, gpus, mig, phis }: Allocation): number {
  const devices =
    sum(gpus, ({ milli }) => (milli / WHOLE_GPU_MILLI) * GPU_CHARGE) +
    (mig.length + phis.length) * SLICE_CHARGE;
  const bytes = totalBytes(memory) + totalBytes(hugepages);
  return Math.round(Math.max(MIN_CHARGE, cpus.length * CPU_CHARGE, (bytes / GiB) * GIB_CHARGE, devices));
}

function add(amounts: Map<string, number>, tenant: string, amount: number): void {
  const total = (amounts.get(tenant) ?? 0) + amount;
  if (total < 1) amounts.delete(tenant);
  else amounts.set(tenant, total);
}

/** Each tenant's use of the pool, fading with time. */
export class FairShare {
  private readonly shares: Map<string, number>;
  private readonly used: Map<string, number>;
  private readonly holding = new Map<string, number>();
  /** Holds that ended since `at`. A pass follows each end, so they are charged up to that pass. */
  private readonly released = new Map<string, number>();
  private at: number | null;

  constructor(shares: Readonly<Record<string, number>>, usage: Usage) {
    this.shares = new Map(Object.entries(shares));
    this.used = new Map(usage.tenants);
    this.at = usage.at;
  }

  replace(before: readonly Hold[], holds: readonly Hold[]): void {
    const staying = new Set(holds.map(({ id }) => id));
    for (const { id, tenant, allocation } of before) {
      add(this.holding, tenant, -chargeFor(allocation));
      if (!staying.has(id)) add(this.released, tenant, chargeFor(allocation));
    }
    for (const { tenant, allocation } of holds) add(this.holding, tenant, chargeFor(allocation));
  }

  advance(now: number): void {
    const elapsedMs = Math.max(0, now - (this.at ?? now));
    const faded = 1 - 0.5 ** (elapsedMs / HALF_LIFE_MS);
    for (const [tenant, amount] of this.used) add(this.used, tenant, -amount * faded);
    for (const [tenant, charge] of [...this.holding, ...this.released])
      add(this.used, tenant, (charge * faded * HALF_LIFE_MS) / Math.LN2);
    this.released.clear();
    this.at = Math.max(now, this.at ?? now);
  }

  /** The lowest goes first. `planned` is the charge for starts not yet on a ledger. */
  standing(tenant: string, planned: number): number {
    const share = this.shares.get(tenant) ?? 1;
    if (share <= 0) return Number.MAX_VALUE;
    return ((this.used.get(tenant) ?? 0) + ((this.holding.get(tenant) ?? 0) + planned) * ADVANCE_MS) / share;
  }

  usage(): Usage {
    return { at: this.at, tenants: [...this.used].sort((a, b) => b[1] - a[1]) };
  }
}
