import type { Cpu, NumaNode } from "../../shared/topology.ts";
import type { Thread } from "./cpus.ts";
import type { KernelFiles } from "./kernel-files.ts";

/** Gives each CPU its NUMA node. `strays` are in none, and go with their core, their socket or the first memory. */
export function locateCpus(
  root: KernelFiles,
  threads: readonly Thread[],
  nodes: readonly NumaNode[],
): { cpus: Cpu[]; strays: number[] } {
  const [cpuFiles, nodeFiles] = [root.system("cpu"), root.system("node")];
  const members = nodes.map(({ id }) => {
    const files = nodeFiles.at(`node${id}`);
    return { id, cpus: new Set(files.cpus("cpulist", "cpumap") ?? files.numbered("cpu")) };
  });
  function nodeOf(cpu: number): number | undefined {
    const claims = members.filter(({ cpus }) => cpus.has(cpu));
    if (claims.length === 1) return claims[0]?.id;
    // Faulty firmware puts a CPU in several nodes or in none; the CPU's own link settles it.
    const linked = cpuFiles.at(`cpu${cpu}`).numbered("node");
    return (members.find(({ id }) => linked.includes(id)) ?? claims[0])?.id;
  }
  const located = threads.map((thread) => ({ ...thread, node: nodeOf(thread.id) }));
  const known = located.filter(({ node }) => node !== undefined);
  const fallback = (nodes.find((node) => node.memoryBytes > 0 && !node.gpuMemory) ?? nodes[0])?.id ?? 0;
  const beside = ({ core, socket }: Thread) =>
    (known.find((cpu) => cpu.core === core) ?? known.find((cpu) => cpu.socket === socket))?.node ?? fallback;
  return {
    cpus: located.map((cpu) => ({ ...cpu, node: cpu.node ?? beside(cpu) })),
    strays:
      nodeFiles.numbered("node").length === 0
        ? []
        : located.filter(({ node }) => node === undefined).map(({ id }) => id),
  };
}

/** The NUMA node of a PCI device, from the kernel's word or else from the CPUs that it calls local. */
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
