import type { CgroupSettings } from "../../events/agent-config/cgroups.ts";
import { type Allocation, memoryLimitBytes, totalBytes } from "../../shared/allocation.ts";
import { sum } from "../../shared/lists.ts";
import type { Topology } from "../../shared/topology.ts";
import type { DevicePolicy } from "../devices/rules.ts";
import type { Limits, TotalLimits } from "./types.ts";

export interface LimitsInput {
  allocation: Allocation;
  /** The job's own limit on processes. */
  pids: number | null;
  /** The job named its swap or its vmem, where otherwise it has the host's default. */
  namesSwap?: boolean;
  /** It has the host's default memory. That limit is never soft, or it could take what another job was given. */
  namesNoMemory?: boolean;
  /** The host's offer or, on a pretend host, the real machine. */
  topology: Topology;
  settings: CgroupSettings;
}

export interface DeviceAccess {
  policy: DevicePolicy | null;
  unenforced: string[];
}

/** The kernel refuses a shorter quota. */
const MIN_QUOTA_US = 1000;
const ZERO_CPU_QUOTA = 0.2;

function cpuLimits(cpus: number, settings: CgroupSettings["cpu"]): Limits["cpu"] {
  const { periodUs } = settings;
  const quotaCpus = (cpus || (settings.zeroCpuQuota ?? ZERO_CPU_QUOTA)) * settings.quotaFactor;
  const hasQuota = settings.quota || (cpus === 0 && settings.zeroCpuQuota !== null);
  return {
    weightCpus: cpus || settings.zeroCpuWeight,
    quotaUs: hasQuota ? Math.max(MIN_QUOTA_US, Math.round(quotaCpus * periodUs)) : null,
    periodUs,
  };
}

function unenforcedBySettings({
  namesNoMemory,
  allocation,
  pids,
  topology,
  settings,
}: LimitsInput): string[] {
  const hasMemory = memoryLimitBytes(allocation) !== null;
  const asked = [
    ["cpuset", allocation.cpus.length > 0],
    ["memory", hasMemory],
    ["swap", allocation.swapBytes !== null && topology.swapBytes > 0],
    ["hugepages", allocation.hugepages.length > 0],
    ["pids", pids !== null],
  ] as const;
  const unenforced = asked
    .filter(([name, isAsked]) => isAsked && !settings[name].enabled)
    .map(([name]) => `${name}: turned off in this host's config`);
  if (hasMemory && settings.memory.enabled && settings.memory.softLimit && !namesNoMemory)
    unenforced.push("memory: this host's config makes it a soft limit");
  return unenforced;
}

/** Under a soft limit a job may grow to its memory plus its swap or, if it has no swap and named none, to all that is offered. */
function ceilingOf({ allocation, topology, settings, namesSwap }: LimitsInput, memoryBytes: number): number {
  const swapBytes = namesSwap
    ? (allocation.swapBytes ?? Infinity)
    : (settings.swap.enabled && allocation.swapBytes) || Infinity;
  return Math.max(memoryBytes, Math.min(memoryBytes + swapBytes, offeredMemoryBytes(topology)));
}

function offeredMemoryBytes({ nodes }: Topology): number {
  return sum(nodes, (node) => node.memoryBytes);
}

/** What all jobs together are held to, so that they cannot take what the host keeps for itself. */
export function totalLimits(topology: Topology, { memory, swap, hugepages }: CgroupSettings): TotalLimits {
  const bytes = sum(topology.nodes, (node) => node.hugepageBytes);
  const pageBytes = topology.hugepageSizeBytes;
  return {
    memoryBytes: memory.enabled ? offeredMemoryBytes(topology) : null,
    swapBytes: swap.enabled ? topology.swapBytes : null,
    hugepages: hugepages.enabled && pageBytes > 0 ? { bytes, pageBytes } : null,
  };
}

export function decideLimits(input: LimitsInput, devices: DeviceAccess): Limits {
  const { allocation, topology, settings } = input;
  const { cpuset, cpu, memory, pids } = settings;
  const memoryBytes = memory.enabled ? memoryLimitBytes(allocation) : null;
  const isSoft = memory.softLimit && !input.namesNoMemory;
  const defaultPids = pids.defaultPerCpu && pids.defaultPerCpu * Math.max(1, allocation.cpus.length);
  return {
    cpuset: cpuset.enabled
      ? {
          cpus: allocation.cpus,
          mems: cpuset.memoryFences ? allocation.mems : [],
          hardwall: cpuset.memoryHardwall,
          spreadPages: cpuset.memorySpreadPage,
        }
      : null,
    cpu: cpu.enabled ? cpuLimits(allocation.cpus.length, cpu) : null,
    memoryBytes: isSoft && memoryBytes !== null ? ceilingOf(input, memoryBytes) : memoryBytes,
    softMemoryBytes: isSoft ? memoryBytes : null,
    swapBytes: settings.swap.enabled ? allocation.swapBytes : null,
    swappiness: memory.enabled ? memory.swappiness : null,
    hugepages: settings.hugepages.enabled
      ? { bytes: totalBytes(allocation.hugepages), pageBytes: topology.hugepageSizeBytes }
      : null,
    pids: pids.enabled ? (input.pids ?? defaultPids) : null,
    devices: devices.policy,
    unenforced: [...unenforcedBySettings(input), ...devices.unenforced],
  };
}

/** A pretend host's CPUs and NUMA nodes do not exist, so a member cannot be pinned to them. */
export function onPretendHost(limits: Limits, { cpus, memory }: Allocation): Limits {
  const unenforced = [
    cpus.length > 0 && "cpuset: this host's CPUs are pretend, so the job shares the machine's real ones",
    memory.length > 0 && "memory: this host's memory is pretend, so none is set aside for the job",
  ].filter((note) => note !== false);
  return { ...limits, cpuset: null, unenforced: [...limits.unenforced, ...unenforced] };
}

/** The `unenforced` list of a member that has no cgroup at all. */
export function unconfined(limits: Limits, why: string): string[] {
  const asked = {
    cpuset: Boolean(limits.cpuset?.cpus.length),
    "cpu quota": Boolean(limits.cpu?.quotaUs),
    memory: (limits.memoryBytes ?? limits.softMemoryBytes) !== null,
    swap: Boolean(limits.swapBytes),
    hugepages: Boolean(limits.hugepages?.bytes),
    pids: limits.pids !== null,
    devices: limits.devices !== null,
  };
  const names = Object.entries(asked).flatMap(([name, isAsked]) => (isAsked ? [name] : []));
  return [...limits.unenforced, ...names.map((name) => `${name}: ${why}`)];
}
