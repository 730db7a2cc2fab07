import type { Cpu, NumaNode } from "../../shared/topology.ts";
import type { Thread } from "./cpus.ts";
import type { KernelFiles } from "./kernel-files.ts";

/**
 * Gives each CPU its NUMA node. A CPU that is in none is listed in `unassigned`, and gets the node of its
 * core, or of its socket, or else the first node with memory.
 */
export function locateCpus(
  root: KernelFiles,
  threads: readonly Thread[],
  nodes: readonly NumaNode[],
): { cpus: Cpu[]; unassigned: number[] } {
  const [cpuFiles, nodeFiles] = [root.system("cpu"), root.system("node")];
  const cpusByNode = nodes.map(({ id }) => {
    const files = nodeFiles.at(`node${id}`);
    return { id, cpus: new Set(files.cpus("cpulist", "cpumap") ?? files.numbered("cpu")) };
  });
  function nodeOf(cpu: number): number | undefined {
    const containing = cpusByNode.filter(({ cpus }) => cpus.has(cpu));
    if (containing.length === 1) return containing[0]?.id;
    // Faulty firmware puts a CPU in several nodes or in none; the CPU's own link settles it.
    const linked = cpuFiles.at(`cpu${cpu}`).numbered("node");
    return (cpusByNode.find(({ id }) => linked.includes(id)) ?? containing[0])?.id;
  }
  const located = threads.map((thread) => ({ ...thread, node: nodeOf(thread.id) }));
  const known = located.filter(({ node }) => node !== undefined);
  const fallback = (nodes.find((node) => node.memoryBytes > 0 && !node.gpuMemory) ?? nodes[0])?.id ?? 0;
  const beside = ({ core, socket }: Thread) =>
    (known.find((cpu) => cpu.core === core) ?? known.find((cpu) => cpu.socket === socket))?.node ?? fallback;
  return {
    cpus: located.map((cpu) => ({ ...cpu, node: cpu.node ?? beside(cpu) })),
    unassigned:
      nodeFiles.numbered("node").length === 0
        ? []
        : located.filter(({ node }) => node === undefined).map(({ id }) => id),
  };
}

/** Finds the NUMA node of a PCI device, from its `numa_node` file or else from its list of local CPUs. */
export function locateDevice(
  device: KernelFiles,
  cpus: readonly Cpu[],
  nodes: readonly NumaNode[],
): number | null {
  const stated = device.count("numa_node");
  if (nodes.some(({ id }) => id === stated)) return stated;
  const local = new Set(device.cpus("local_cpulist", "local_cpus") ?? cpus.map(({ id }) => id));
  const [only, ...others] = new Set(cpus.filter(({ id }) => local.has(id)).map(({ node }) => node));
  return others.length === 0 ? (only ?? null) : null;
}
