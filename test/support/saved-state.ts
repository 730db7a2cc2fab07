import { usageCpuMinutes } from "../../shared/scheduler/state.ts";

/** A tenant's fair-share usage as the table has it, in CPU-minutes. */
export async function savedUsage(store, tenant, pool = "default") {
  const saved = await store.poolStates.get(pool);
  return saved ? usageCpuMinutes(saved.value.scheduler, tenant) : 0;
}
