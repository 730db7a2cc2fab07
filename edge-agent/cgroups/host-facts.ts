import { KiB } from "../../shared/units.ts";
import type { HostFacts } from "./controllers/controller.ts";
import { childNames, numberIn, readText } from "./files.ts";
import { allowedIds } from "./inspect.ts";
import type { Layout } from "./layout.ts";

const HUGEPAGES = "/sys/kernel/mm/hugepages";

/** `sharedCpus` is every CPU that the tree may use. */
export function readHostFacts(layout: Layout): HostFacts {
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
