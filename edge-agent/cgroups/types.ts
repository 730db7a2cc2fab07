import * as z from "zod";
import type { Usage } from "../../events/usage.ts";
import type { DevicePolicy } from "../devices/rules.ts";

export type CgroupVersion = "v1" | "v2";

/** What a member may use, in terms that hold for v1 and v2 alike. Null leaves a resource unlimited. */
export interface Limits {
  /**
   * With no `cpus`, the member runs on those given to `CgroupTree.shareCpus`. With no `mems`, it may use
   * every node.
   */
  cpuset: { cpus: number[]; mems: number[]; hardwall: boolean; spreadPages: boolean } | null;
  /** `weightCpus` is the share under contention, as a number of CPUs. */
  cpu: { weightCpus: number; quotaUs: number | null; periodUs: number } | null;
  memoryBytes: number | null;
  /** Under pressure, the kernel reclaims first from members that are above this. */
  softMemoryBytes: number | null;
  /** Swap alone, not memory plus swap. */
  swapBytes: number | null;
  swappiness: number | null;
  /** Pages of every other size are refused. */
  hugepages: { bytes: number; pageBytes: number } | null;
  pids: number | null;
  devices: DevicePolicy | null;
  /** What is already known not to be enforced, such as a limit that the host's config turns off. */
  unenforced: string[];
}

/** Where a member's cgroup is. It is stored, because the agent may restart in a different cgroup. */
export const CgroupLocation = z.object({
  format: z.literal(1),
  version: z.enum(["v1", "v2"]),
  name: z.string(),
  /** The directory for each controller. On v2 they are all the same, and `unified` names it too. */
  paths: z.record(z.string(), z.string()),
  /**
   * What the device rules left unenforced. It is stored because they are applied only once, when the cgroup
   * is made.
   */
  deviceGaps: z.array(z.string()).optional(),
});
export type CgroupLocation = z.infer<typeof CgroupLocation>;

/** The figures of `Usage` that a cgroup knows. */
export type CgroupUsage = Omit<Usage, "cpuPercent" | "peakGpuMemoryBytes" | "gpuUtilisationPercent" | "gpus">;

/** If an update is refused, all the earlier limits still apply. */
export type UpdateResult = { applied: true; unenforced: string[] } | { applied: false; refusal: string };

/** One member's cgroup, with any cgroups made beneath it. */
export interface MemberCgroup {
  readonly name: string;
  readonly location: CgroupLocation;
  /** A process joins by writing its pid (or 0) to each, before it drops its privileges. */
  readonly procsFiles: string[];
  /** Moves a running process in, with all its threads. */
  attach(pid: number): void;
  /**
   * Changes every limit except the devices. It works on a frozen cgroup, so new CPUs can be set before
   * `thaw`.
   */
  update(limits: Limits): Promise<UpdateResult>;
  /** Resolves once every process has stopped. If some do not stop in time, it thaws the rest and throws. */
  freeze(timeoutMs?: number): Promise<void>;
  thaw(): void;
  isFrozen(): boolean;
  /** Returns an empty list once the cgroup is gone. */
  pids(): number[];
  /**
   * Signals each process once, and returns how many. Frozen ones act on it when thawed. `isSpared` is asked about
   * all of them first, since its answer may depend on a parent that the signal ends.
   */
  signal(signal: NodeJS.Signals | number, isSpared?: (pid: number) => boolean): number;
  /** Kills everything, frozen or forking. Resolves with the pids that outlived the wait. */
  kill(timeoutMs: number): Promise<number[]>;
  /**
   * Call it before `remove`. Where the kernel keeps no peak, the peak is the highest value that any call has
   * seen.
   */
  usage(): CgroupUsage;
  /** Safe to repeat. Throws if processes remain. */
  remove(): Promise<void>;
}

/**
 * What the agent's own cgroup, or the configured parent, lets jobs have. Null means that no bound is known.
 */
export interface Allowance {
  cpus: number[] | null;
  mems: number[] | null;
  memoryBytes: number | null;
}

/** One kind of limit. `missing` says why this host cannot enforce it, and is null where it can. */
export interface Capability {
  name: string;
  missing: string | null;
}

/** One agent's cgroups. No two agents share a tree. */
export interface CgroupTree {
  readonly version: CgroupVersion;
  /**
   * The cgroup for launchers. It is outside every job and the agent's service, so that killing either spares
   * them.
   */
  readonly launcherProcsFiles: string[];
  /**
   * `name` is up to 200 letters, digits and `_.@+-`. An empty cgroup of that name is replaced. What the
   * kernel lacks is listed in `unenforced`; any other fault throws, leaving nothing behind.
   */
  create(name: string, limits: Limits): Promise<{ cgroup: MemberCgroup; unenforced: string[] }>;
  /** Reopens a journalled cgroup, given the limits last applied. Null if it is gone, as after a reboot. */
  adopt(location: CgroupLocation, limits: Limits): MemberCgroup | null;
  /** Lists the member cgroups in this tree and in the earlier trees of adopted members, orphans included. */
  list(): MemberCgroup[];
  /** Moves every zero-CPU member, now and from now on, to these CPUs. */
  shareCpus(cpus: readonly number[]): void;
  /** Holds all members together to these amounts. While they use more, the earlier limit stays. */
  limitTotals(totals: TotalLimits): void;
  /**
   * Sets the tree up again if it has to, and tries it out. Says why a new member would not be held to its CPUs
   * and memory, or returns null if it would.
   */
  whyBroken(): string | null;
  /** Removes the tree if nothing lives in it. */
  close(): void;
}

export type OpenedTree = { tree: CgroupTree; why: null } | { tree: null; why: string };

/** What `inspectCgroups` finds, changing nothing. */
export interface CgroupSupport {
  version: CgroupVersion | "none";
  /** Why no cgroup can be made, such as a lack of rights. */
  why: string | null;
  capabilities: Capability[];
  allowance: Allowance;
}

export type TotalLimits = Pick<Limits, "memoryBytes" | "swapBytes" | "hugepages">;
