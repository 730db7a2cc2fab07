import { Retention } from "../../store/expiry-records.ts";
import type { Store } from "../../store/store.ts";

export interface RetentionStatus extends Retention {
  /** Jobs that ended before this expire only with `includesPreUpgrade`. It is null until the first tick. */
  upgradedAt: number | null;
}

export async function readRetention(store: Store): Promise<RetentionStatus> {
  const [retention, sweep] = await Promise.all([store.retention.get(null), store.sweeps.get(null)]);
  return { ...Retention.parse(retention?.value ?? {}), upgradedAt: sweep?.value.upgradedAt ?? null };
}

/** Changes the fields that are given and keeps the rest. */
export async function setRetention(store: Store, change: Partial<Retention>): Promise<void> {
  await store.retention.update(null, (before) => Retention.parse({ ...before, ...change }));
}
