import type { NumaNode, Topology } from "../../shared/topology.ts";
import { KiB } from "../../shared/units.ts";
import { type KernelFiles, meminfoFigure } from "./kernel-files.ts";

/** Bytes in hugepages, by page size. */
type HugepagePools = Map<number, number>;

/** A count that no machine could hold is garbage, and would make the whole report invalid. */
function poolBytes(pages: number, pageBytes: number): number {
  return pages * pageBytes < 2 ** 50 ? pages * pageBytes : 0;
}

function readPools(directory: KernelFiles, meminfo: string | null, defaultPageBytes: number): HugepagePools {
  const pools = directory.numbered("hugepages-", "kB").map((kilobytes): [number, number] => {
    const pages = directory.count(`hugepages-${kilobytes}kB/nr_hugepages`) ?? 0;
    return [kilobytes * KiB, poolBytes(pages, kilobytes * KiB)];
  });
  if (pools.length > 0) return new Map(pools);
  return new Map([
    [defaultPageBytes, poolBytes(meminfoFigure(meminfo, "HugePages_Total") ?? 0, defaultPageBytes)],
  ]);
}

/**
 * Chooses the default page size, unless only other sizes have pages. Then it chooses the one with the most
 * memory.
 */
function offeredPageBytes(pools: readonly HugepagePools[], defaultPageBytes: number): number {
  const totals: HugepagePools = new Map();
  for (const [size, bytes] of pools.flatMap((each) => [...each]))
    totals.set(size, (totals.get(size) ?? 0) + bytes);
  const [fullest] = [...totals].filter(([, bytes]) => bytes > 0).sort((a, b) => b[1] - a[1]);
  return totals.get(defaultPageBytes) ? defaultPageBytes : (fullest?.[0] ?? defaultPageBytes);
}

/**
 * The kernel's row has one figure for each online node, in order, so a figure's position is not its node's
 * id.
 */
function readDistances(row: string | null, orders: readonly (number[] | null)[], ids: readonly number[]) {
  const figures = (row?.match(/\b\d{1,5}\b/g) ?? []).map(Number);
  const order = orders.find((each) => each?.length === figures.length) ?? [];
  const pairs = order.map((id, index): [number, number] => [id, figures[index] ?? 0]);
  return Object.fromEntries(pairs.filter(([id]) => ids.includes(id)));
}

/** On POWER9 and Grace, the NVIDIA driver shows each GPU's own memory as a NUMA node. */
function gpuMemoryNodes(root: KernelFiles): number[] {
  const gpus = root.at("proc/driver/nvidia/gpus");
  return gpus
    .names()
    .flatMap((gpu) => /^Node:\s*(\d+)/m.exec(gpus.text(`${gpu}/numa_status`) ?? "")?.[1] ?? [])
    .map(Number);
}

/** The NUMA nodes and swap. A kernel built without NUMA has one node, 0, with all the memory. */
export function readMemory(root: KernelFiles): Omit<Topology, "cpus" | "gpus" | "phis"> {
  const meminfo = root.text("proc/meminfo");
  const memoryBytes = meminfoFigure(meminfo, "MemTotal");
  const defaultPageBytes = meminfoFigure(meminfo, "Hugepagesize") ?? 0;
  const system = root.system("node");
  const online = system.list("online");
  const ids = system.numbered("node").filter((id) => !online?.length || online.includes(id));
  const orders = [ids, online, system.list("possible")];
  const found = ids.map((id) => {
    const own = system.text(`node${id}/meminfo`);
    return {
      id,
      memoryBytes: meminfoFigure(own, "MemTotal") ?? (ids.length === 1 ? (memoryBytes ?? 0) : 0),
      pools: readPools(system.at(`node${id}/hugepages`), own, defaultPageBytes),
      distances: readDistances(system.text(`node${id}/distance`), orders, ids),
    };
  });
  if (found.length === 0) {
    const pools = readPools(root.at("sys/kernel/mm/hugepages"), meminfo, defaultPageBytes);
    found.push({ id: 0, memoryBytes: memoryBytes ?? 0, pools, distances: {} });
  }
  const hugepageSizeBytes = offeredPageBytes(
    found.map((node) => node.pools),
    defaultPageBytes,
  );
  const ofGpus = ids.length > 1 ? gpuMemoryNodes(root) : [];
  const nodes = found.map(({ pools, ...node }): NumaNode => {
    const hugepageBytes = pools.get(hugepageSizeBytes) ?? 0;
    const otherHugepageBytes = [...pools.values()].reduce((sum, bytes) => sum + bytes, 0) - hugepageBytes;
    return {
      ...node,
      hugepageBytes,
      ...(otherHugepageBytes > 0 && { otherHugepageBytes }),
      ...(ofGpus.includes(node.id) && { gpuMemory: true }),
    };
  });
  const swapBytes = meminfoFigure(meminfo, "SwapTotal") ?? 0;
  return { nodes, ...(memoryBytes !== null && { memoryBytes }), swapBytes, hugepageSizeBytes };
}
