import { groupBy } from "../batches.ts";
import { cached, compareText } from "../lists.ts";
import { jsonBytes } from "../plain-data.ts";
import { SECOND_MS } from "../units.ts";
import { CPU_CHARGE } from "./charge.ts";
import { decaySince, HALF_LIFE_MS } from "./decay.ts";
import { ownerKey } from "./owner.ts";
import type { PoolIndex } from "./pool-index.ts";
import { MAX_STATE_BYTES, type OwnerUsage, withinBytes } from "./state.ts";
import type { Owner } from "./types.ts";

/** An idle owner leaves the list once its usage has decayed below this. */
const MIN_USAGE_CPU_MS = SECOND_MS;

type Row = [name: OwnerUsage["names"][number], cpuMs: number];

const positions = new WeakMap<OwnerUsage["names"], Map<string, number>>();

function positionsIn({ names }: OwnerUsage): Map<string, number> {
  return cached(
    positions,
    names,
    () => new Map(names.map(([tenant, user, account], at) => [ownerKey({ tenant, user, account }), at])),
  );
}

/** As it was worth at `usage.asOf`. */
export function ownerCpuMs(usage: OwnerUsage | undefined, key: string): number {
  const at = usage && positionsIn(usage).get(key);
  return at === undefined ? 0 : (usage?.cpuMs[at] ?? 0);
}

const byTenant = new WeakMap<OwnerUsage["names"], Map<string, [string, Owner][]>>();

/** Each with its `ownerKey`. */
export function ownersWithUsage(usage: OwnerUsage | undefined, tenant: string): readonly [string, Owner][] {
  if (!usage) return [];
  const all = cached(byTenant, usage.names, () => {
    const owners = usage.names.map(([tenant, user, account]) => ({ tenant, user, account }));
    return groupBy(
      owners.map((owner): [string, Owner] => [ownerKey(owner), owner]),
      ([, owner]) => owner.tenant,
    );
  });
  return all.get(tenant) ?? [];
}

const rowBytes = new WeakMap<Row[0], number>();

/** Lists the owners anew, with those that have allocations now. The lightest are left out if there are too many. */
function relisted(
  usage: OwnerUsage | undefined,
  index: PoolIndex,
  chargedMs: number,
  now: number,
): OwnerUsage {
  const decay = usage ? decaySince(usage.asOf, now) : 0;
  const rows = new Map<string, Row>();
  for (const [key, at] of usage ? positionsIn(usage) : []) {
    const [name, cpuMs] = [usage?.names[at], (usage?.cpuMs[at] ?? 0) * decay];
    if (name && (cpuMs >= MIN_USAGE_CPU_MS || index.chargeByOwner.has(key))) rows.set(key, [name, cpuMs]);
  }
  for (const [key, { tenant, user, account, charge }] of index.chargeByOwner)
    cached(rows, key, (): Row => [[tenant, user, account], 0])[1] += (charge / CPU_CHARGE) * chargedMs;
  // Those with allocations come first, or a newcomer to a full list could never gather any usage.
  const isIdle = (key: string) => Number(!index.chargeByOwner.has(key));
  const kept = withinBytes(
    [...rows]
      .sort(([a, [, aMs]], [b, [, bMs]]) => isIdle(a) - isIdle(b) || bMs - aMs || compareText(a, b))
      .map(([, row]) => row),
    MAX_STATE_BYTES.ownerUsage,
    // The amounts grow until the next listing, so each is measured at its longest.
    ([name]) => cached(rowBytes, name, () => jsonBytes([name, Number.MAX_SAFE_INTEGER])),
  );
  return {
    ...usage,
    names: kept.map(([name]) => name),
    cpuMs: kept.map(([, cpuMs]) => Math.round(cpuMs)),
    asOf: now,
  };
}

/** Adds `chargedMs` of each owner's allocations. Its time grows with the owners that have any, and hardly with the rest. */
export function chargeOwners(
  usage: OwnerUsage | undefined,
  index: PoolIndex,
  chargedMs: number,
  now: number,
): OwnerUsage | undefined {
  if (index.chargeByOwner.size === 0) return usage;
  if (!usage || now - usage.asOf > HALF_LIFE_MS) return relisted(usage, index, chargedMs, now);
  const known = positionsIn(usage);
  const cpuMs = usage.cpuMs.slice();
  const worthMs = chargedMs / decaySince(usage.asOf, now);
  for (const [key, { charge }] of index.chargeByOwner) {
    const at = known.get(key);
    if (at === undefined) return relisted(usage, index, chargedMs, now);
    cpuMs[at] = Math.round((cpuMs[at] ?? 0) + (charge / CPU_CHARGE) * worthMs);
  }
  return { ...usage, cpuMs };
}
