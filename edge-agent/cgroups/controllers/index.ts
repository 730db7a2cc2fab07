import type { Read } from "../files.ts";
import type { CgroupUsage, CgroupVersion, Limits } from "../types.ts";
import type { HostResources, PlannedWrite } from "./controller.ts";
import { cpu } from "./cpu.ts";
import { cpuset } from "./cpuset.ts";
import { hugetlb } from "./hugetlb.ts";
import { memory } from "./memory.ts";
import { pids } from "./pids.ts";

/** The controllers most likely to refuse a change come first, so that a refusal leaves the least to undo. */
const CONTROLLERS = [memory, hugetlb, pids, cpu, cpuset];

/**
 * Lists the writes that set a member's limits, in the order for a new cgroup. Devices are handled separately.
 */
export function writesFor(version: CgroupVersion, limits: Limits, host: HostResources): PlannedWrite[] {
  return CONTROLLERS.flatMap((controller) => controller.writes[version](limits, host));
}

export const UNKNOWN_USAGE: CgroupUsage = {
  cpuSeconds: null,
  memoryBytes: null,
  peakMemoryBytes: null,
  peakSwapBytes: null,
  peakHugepageBytes: null,
  oomKills: null,
  limitHits: {},
};

const higher = (a: number | null, b: number | null = null) =>
  a === null || b === null ? (a ?? b) : Math.max(a, b);

/** Merges a new reading into the last one, so that no count or peak falls, even once the cgroup is gone. */
export function readUsage(
  version: CgroupVersion,
  read: Read,
  host: HostResources,
  last: CgroupUsage,
): CgroupUsage {
  return CONTROLLERS.map((controller) => controller.usage?.[version](read, host) ?? {}).reduce<CgroupUsage>(
    (usage, figures) => ({
      cpuSeconds: higher(usage.cpuSeconds, figures.cpuSeconds),
      memoryBytes: figures.memoryBytes ?? usage.memoryBytes,
      peakMemoryBytes: higher(usage.peakMemoryBytes, figures.peakMemoryBytes),
      peakSwapBytes: higher(usage.peakSwapBytes, figures.peakSwapBytes),
      peakHugepageBytes: higher(usage.peakHugepageBytes, figures.peakHugepageBytes),
      oomKills: higher(usage.oomKills, figures.oomKills),
      limitHits: { ...usage.limitHits, ...figures.limitHits },
    }),
    { ...last, memoryBytes: null },
  );
}
