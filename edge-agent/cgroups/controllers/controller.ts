import type { Read } from "../files.ts";
import type { CgroupUsage, CgroupVersion, Limits } from "../types.ts";

/** What must be known about the host to turn limits into writes to cgroup files. */
export interface HostResources {
  sharedCpus: readonly number[];
  /** The NUMA nodes that have memory and that the tree may use. */
  mems: readonly number[];
  hasSwap: boolean;
  hasHugepages: boolean;
  hugepageSizes: readonly number[];
}

export interface Write {
  controller: string;
  file: string;
  value: string;
  /** The limit that goes unenforced if the file is missing. It is null for a write that limits nothing. */
  limit: string | null;
  /**
   * A cgroup higher up may make the kernel reject a valid value. The limit is then reported as unenforced.
   */
  mayBeRejected?: boolean;
}

/** A limit for which this kernel or cgroup version has no file. */
export interface UnsupportedLimit {
  limit: string;
  why: string;
}

export type PlannedWrite = Write | UnsupportedLimit;

export type UsageReading = Partial<CgroupUsage>;

/** How one controller differs between v1 and v2. It does no I/O itself: files are read through `read`. */
export interface Controller {
  writes: Record<CgroupVersion, (limits: Limits, host: HostResources) => PlannedWrite[]>;
  usage?: Record<CgroupVersion, (read: Read, host: HostResources) => UsageReading>;
}

export const NO_COUNTERPART = "cgroup v2 has no counterpart";

export function writesTo(controller: string) {
  return (file: string, value: string | number, limit: string | null): Write => ({
    controller,
    file,
    value: String(value),
    limit,
  });
}

/** Builds `limitHits`, leaving out the counts that are unknown. */
export function hits(counts: Record<string, number | null>): Record<string, number> {
  return Object.fromEntries(
    Object.entries(counts).filter((entry): entry is [string, number] => entry[1] !== null),
  );
}
