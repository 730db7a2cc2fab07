import type { Read } from "../files.ts";
import type { CgroupUsage, CgroupVersion, Limits } from "../types.ts";

/** What turning limits into files needs to know of the host. */
export interface HostFacts {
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
  /** What is unenforced if the file is missing. Null if nothing is, as when the value lifts a limit. */
  limit: string | null;
  /** The kernel may reject a valid value, because of a cgroup above; that leaves the limit unenforced. */
  mayBeRejected?: boolean;
}

/** A limit that has no file to go in. */
export interface Gap {
  limit: string;
  why: string;
}

export type Step = Write | Gap;

export type Figures = Partial<CgroupUsage>;

/** All that differs between v1 and v2 for one controller. Pure: files are read through `read`. */
export interface Controller {
  steps: Record<CgroupVersion, (limits: Limits, host: HostFacts) => Step[]>;
  usage?: Record<CgroupVersion, (read: Read, host: HostFacts) => Figures>;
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

/** Leaves out a count that is unknown. */
export function hits(counts: Record<string, number | null>): Record<string, number> {
  return Object.fromEntries(
    Object.entries(counts).filter((entry): entry is [string, number] => entry[1] !== null),
  );
}
