import { KiB } from "../../shared/units.ts";
import type { HostResources } from "./controllers/controller.ts";
import { childNames, numberIn, readText } from "./files.ts";
import { allowedIds } from "./inspect.ts";
import type { CgroupLayout } from "./layout.ts";

const HUGEPAGES = "/sys/kernel/mm/hugepages";

/** At this point `sharedCpus` is every CPU that the agent's cgroups may use. The tree narrows it later. */
export function readHostResources(layout: CgroupLayout): HostResources {
  const pools = childNames(HUGEPAGES);
  const count = (pool: string, file: string) => numberIn(readText(`${HUGEPAGES}/${pool}/${file}`));
  return {
    sharedCpus: allowedIds(layout, "cpus") ?? [],
    mems: allowedIds(layout, "mems") ?? [],
    // The first line is a heading.
    hasSwap: readText("/proc/swaps")?.includes("\n") ?? false,
    hasHugepages: pools.some((pool) => count(pool, "nr_hugepages") || count(pool, "nr_overcommit_hugepages")),
    hugepageSizes: pools.map((pool) => Number(pool.replace(/\D/g, "")) * KiB),
  };
}
