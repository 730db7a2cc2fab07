import { formatIdList } from "../../shared/id-list.ts";
import type { Topology } from "../../shared/topology.ts";
import { readGpus, readPhis } from "./accelerators.ts";
import { readThreads } from "./cpus.ts";
import { KernelFiles } from "./kernel-files.ts";
import { locateCpus } from "./locality.ts";
import { readMemory } from "./memory.ts";
import { isIgnored } from "./nvidia/gpus.ts";
import { type GpuQuery, queryGpus } from "./nvidia/query.ts";
import type { GpuProcess } from "./nvidia/report.ts";
import type { GpuSettings } from "./nvidia/run.ts";
import { type GpuUse, useOf } from "./nvidia/usage.ts";

/** Where the tool is absent from its usual place, the host may simply have no GPU. */
const USUAL_TOOL = /^(\/usr\/bin\/)?nvidia-smi$/;

/** The hardware as found, before the config and the agent's cgroup narrow it. */
export interface Inventory {
  topology: Topology;
  warnings: string[];
  gpuUse: GpuUse[];
}

export interface DiscoverOptions {
  /** The directory that holds `sys` and `proc`. */
  root?: string;
  gpus: GpuSettings;
  /** Whether a process belongs to one of this agent's jobs. Any other keeps its GPU from being handed out. */
  isOwnProcess?: (pid: number) => boolean;
  /** The last result. Its GPUs stay listed, as unavailable, while nvidia-smi fails. */
  previous?: Inventory;
  /** A saved answer, in place of running nvidia-smi. */
  query?: GpuQuery;
}

/** Never throws: what cannot be read becomes a warning. */
export async function discover(options: DiscoverOptions): Promise<Inventory> {
  const { gpus: settings, previous, isOwnProcess } = options;
  const root = new KernelFiles(options.root ?? "/");
  const query = options.query ?? (await queryGpus(settings));
  const { nodes, ...memory } = readMemory(root);
  const { cpus, strays } = locateCpus(root, readThreads(root), nodes);

  function isForeign(process: GpuProcess): boolean {
    if (isIgnored(process, settings.ignoreProcesses) || isOwnProcess?.(process.pid)) return false;
    // A job's process may have ended since nvidia-smi saw it. One in another pid namespace looks the same, but stays.
    const isNew = previous?.gpuUse.every((gpu) => gpu.processes.every(({ pid }) => pid !== process.pid));
    return !(isNew && root.names(`proc/${process.pid}`).length === 0);
  }
  const { gpus, warnings } = readGpus(root, { cpus, nodes }, query, {
    earlier: previous?.topology.gpus ?? [],
    expected: !USUAL_TOOL.test(settings.nvidiaSmi),
    isForeign,
  });

  if (cpus.length === 0) warnings.push("no CPU was found in /sys or /proc");
  if (nodes.every((node) => node.memoryBytes === 0)) warnings.push("no memory was found in /sys or /proc");
  if (strays.length > 0)
    warnings.push(`CPUs ${formatIdList(strays)} are in no NUMA node; each is counted with the nearest`);
  return {
    topology: { cpus, nodes, gpus, phis: readPhis(root, { cpus, nodes }), ...memory },
    warnings,
    gpuUse: useOf(query),
  };
}
