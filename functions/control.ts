import type { JobRef } from "../events/names.ts";
import { keyText } from "../store/items.ts";
import type { SpecRecord } from "../store/job-record.ts";
import { openStore, type Store } from "../store/store.ts";
import type { Services } from "./ports.ts";

/** What the use cases work with. */
export interface Control extends Services {
  store: Store;
  specOf(job: JobRef): Promise<SpecRecord>;
}

const SPECS_KEPT = 200;

export function openControl(services: Services): Control {
  const store = openStore(services.table, services.newId);
  // A spec never changes, so a warm function may keep it.
  const specs = new Map<string, SpecRecord>();
  async function specOf(job: JobRef): Promise<SpecRecord> {
    const key = keyText(store.specs.key(job));
    const record = specs.get(key) ?? (await store.specs.get(job))?.value;
    if (!record) throw new Error(`job ${job.jobId} of tenant ${job.tenant} has no spec in the table`);
    specs.delete(key);
    specs.set(key, record);
    for (const oldest of specs.keys()) {
      if (specs.size <= SPECS_KEPT) break;
      specs.delete(oldest);
    }
    return record;
  }
  return { ...services, store, specOf };
}
