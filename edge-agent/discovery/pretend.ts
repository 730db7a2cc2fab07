import { createHash } from "node:crypto";
import type { PretendHardware } from "../../events/agent-config/pretend.ts";
import type { Topology } from "../../shared/topology.ts";
import { GiB } from "../../shared/units.ts";

/** CUDA does not recognise such an id, so a program that is given one sees no GPU. */
const GPU_ID_PREFIX = "PRETEND-GPU-";

const NODES = [0, 1];
const CPUS_PER_NODE = 32;
const MEMORY_BYTES_PER_NODE = 256 * GiB;

export function isPretendGpu(id: string): boolean {
  return id.startsWith(GPU_ID_PREFIX);
}

/**
 * A typical GPU server. Its CPUs and memory are made up too, because a laptop's own would run out long before
 * the GPUs did. The GPUs' ids come from the host's name, so they are the same after a restart.
 */
export function pretendTopology(host: string, { gpus, gpuModel }: PretendHardware): Topology {
  const hostHash = createHash("sha256").update(host).digest("hex").slice(0, 6);
  return {
    cpus: Array.from({ length: NODES.length * CPUS_PER_NODE }, (_, id) => {
      const node = Math.floor(id / CPUS_PER_NODE);
      return { id, core: id, socket: node, node };
    }),
    nodes: NODES.map((id) => ({ id, memoryBytes: MEMORY_BYTES_PER_NODE, hugepageBytes: 0, distances: {} })),
    gpus: Array.from({ length: gpus }, (_, index) => ({
      uuid: `${GPU_ID_PREFIX}${hostHash}-${index}`,
      minor: null,
      model: `Pretend ${gpuModel}`,
      memoryBytes: null,
      pciAddress: null,
      node: Math.floor((index * NODES.length) / gpus),
      mig: [],
      unavailable: null,
      pretend: true,
    })),
    phis: [],
    swapBytes: 0,
    hugepageSizeBytes: 0,
    pretend: true,
  };
}
