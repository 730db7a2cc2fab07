import * as z from "zod";
import { onFirstUse } from "./on-first-use.ts";

export const Count = z.int().min(0);
export const Bytes = z.int().min(0);

/** One hardware thread. `core` is unique in the host; sibling threads share it. */
export const Cpu = z.object({ id: Count, core: Count, socket: Count, node: Count });
export type Cpu = z.infer<typeof Cpu>;

export const NumaNode = z.object({
  id: Count,
  /** In an offer this leaves out hugepages and what is kept for the system. */
  memoryBytes: Bytes,
  hugepageBytes: Bytes.default(0),
  /** Memory held in hugepages of sizes other than the one offered. */
  otherHugepageBytes: Bytes.optional(),
  /** This is a GPU's own memory. An offer has none of it, but CUDA needs the node in `cpuset.mems`. */
  gpuMemory: z.boolean().optional(),
  /** The kernel's relative distance to each node, by node id. */
  distances: z.record(z.string(), Count).default({}),
});
export type NumaNode = z.infer<typeof NumaNode>;

export const MigDevice = z.object({
  uuid: z.string(),
  /** Such as `1g.10gb`; null where nvidia-smi does not say. */
  profile: z.string().nullable(),
  memoryBytes: Bytes.nullable(),
  gpuInstance: Count,
  computeInstance: Count,
});
export type MigDevice = z.infer<typeof MigDevice>;

export const Gpu = onFirstUse(() =>
  z.object({
    uuid: z.string(),
    /** It is left out for NVIDIA's. */
    vendor: z.literal("amd").optional(),
    /** The N of `/dev/nvidiaN`, or of `/dev/dri/renderDN` for AMD's. */
    minor: Count.nullable(),
    model: z.string(),
    memoryBytes: Bytes.nullable(),
    pciAddress: z.string().nullable().default(null),
    node: Count.nullable().default(null),
    /** Its link to each GPU in the host's list, such as `NV2`, `XGMI1` or `PIX`. An unknown one is empty. */
    links: z.array(z.string()).optional(),
    /** The nearest of the network cards that jobs use, and the link to it. */
    networkCard: z.object({ name: z.string(), link: z.string() }).optional(),
    /** A GPU that has MIG devices is handed out only as those devices. */
    mig: z.array(MigDevice).default([]),
    /** Why it must not be handed out now, such as a process outside Berth on it. */
    unavailable: z.string().nullable().default(null),
    /** It belongs to a pretend host, and no device is behind it. */
    pretend: z.boolean().optional(),
  }),
);
export type Gpu = z.infer<typeof Gpu>;

export const PhiCard = z.object({ index: Count, node: Count.nullable() });
export type PhiCard = z.infer<typeof PhiCard>;

export const Topology = onFirstUse(() =>
  z.object({
    cpus: z.array(Cpu),
    nodes: z.array(NumaNode),
    gpus: z.array(Gpu).default([]),
    phis: z.array(PhiCard).default([]),
    /** The total that the kernel reports. On old kernels it is less than the sum of the NUMA nodes. */
    memoryBytes: Bytes.optional(),
    swapBytes: Bytes.default(0),
    /** The size of one page in each node's `hugepageBytes`. */
    hugepageSizeBytes: Bytes.default(0),
    /** All of this hardware is made up, so that GPU jobs can be tried in a local cluster. */
    pretend: z.boolean().optional(),
  }),
);
export type Topology = z.infer<typeof Topology>;
