import { type Allocation, totalBytes, WHOLE_GPU_MILLI } from "../../shared/allocation.ts";
import { HostPolicy } from "../../shared/host-offer.ts";
import { sum } from "../../shared/lists.ts";
import type { Allocator } from "../../shared/scheduler/placement/allocate.ts";
import {
  ANY_NODE,
  type Layout,
  withFreeMilli,
  withTotals,
} from "../../shared/scheduler/placement/free-resources.ts";
import type { TraceNode } from "./trace.ts";

/** A trace sets no cap on the jobs of one node. */
const POLICY = HostPolicy.parse({ maxJobs: Number.MAX_SAFE_INTEGER });

/** A trace's jobs ask for thousandths of a CPU, so an allocation has an amount in place of CPU ids. */
interface TraceAllocation extends Allocation {
  cpuMilli?: number;
}

/**
 * A trace's node as a host of the scheduler. The scheduler decides on amounts, whatever their unit, so here one
 * of its CPUs is a thousandth of the trace's and nothing is rounded. A GPU's UUID is its number on the node.
 */
export function nodeAllocator(
  { cpuMilli, memoryBytes, gpus: gpuCount }: TraceNode,
  model: string,
  layoutKey: string,
): Allocator {
  const layout: Layout = {
    key: layoutKey,
    policy: POLICY,
    labels: {},
    drivers: [],
    nodes: [{ id: 0, hasCpus: true, hasMemory: true, sharedByAll: false, distances: [0], memoryNode: 0 }],
    threads: cpuMilli,
    threadsPerCore: 1,
    memoryBytes,
    gpuMilli: gpuCount * WHOLE_GPU_MILLI,
    smallestNodeBytes: 0,
    migDevices: 0,
    pageBytes: 0,
  };
  const gpus = Array.from({ length: gpuCount }, (_, index) => ({
    index,
    node: ANY_NODE,
    model,
    profile: null,
    memoryBytes: 0,
    freeMilli: WHOLE_GPU_MILLI,
  }));
  return {
    gpuOutage: null,

    freeBeside(allocations) {
      const node = { threads: cpuMilli, cores: [], memoryBytes, hugepageBytes: 0, jobs: allocations.length };
      const freeMilli = gpus.map(() => WHOLE_GPU_MILLI);
      for (const entry of allocations) {
        const allocation: TraceAllocation = entry.allocation;
        node.threads -= allocation.cpuMilli ?? 0;
        node.memoryBytes -= totalBytes(allocation.memory);
        for (const { uuid, milli } of allocation.gpus)
          freeMilli[Number(uuid)] = (freeMilli[Number(uuid)] ?? 0) - milli;
      }
      return withTotals({
        layout,
        nodes: [node],
        gpus: withFreeMilli(gpus, ({ index }) => freeMilli[index] ?? 0),
        mig: [],
        phis: [],
        swapBytes: 0,
        jobs: allocations.length,
        owner: "nobody",
      });
    },

    allocate: (_others, { nodes, devices }): TraceAllocation => ({
      cpuMilli: sum(nodes, (node) => node.cpus),
      cpus: [],
      mems: [0],
      memory: [{ node: 0, bytes: sum(nodes, (node) => node.memoryBytes) }],
      swapBytes: null,
      hugepages: [],
      gpus: devices.map(({ index, milli }) => ({ uuid: String(index), milli })),
      mig: [],
      phis: [],
      wholeHost: false,
    }),
  };
}
