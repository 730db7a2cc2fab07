import * as z from "zod";
import { onFirstUse } from "./on-first-use.ts";
import { Bytes, Count, Topology } from "./topology.ts";

/** Which NUMA node gets a job that fits several: most free, least free, or fewest jobs. */
export const NumaPlacement = z.enum(["load-balanced", "load-packed", "job-balanced"]);
export type NumaPlacement = z.infer<typeof NumaPlacement>;

/** Weights are multiplied into the costs of placement, which must keep their precision. */
export const MAX_HOST_WEIGHT = 1000;

/** A host's own rules for placement, from its agent's config. */
export const HostPolicy = onFirstUse(() =>
  z.object({
    numaPlacement: NumaPlacement.default("load-balanced"),
    /** Count a whole core as one CPU, whatever the job says. */
    cpusAreCores: z.boolean().default(false),
    allowZeroCpus: z.boolean().default(true),
    /** The most allocations held at once, zero-CPU ones included. */
    maxJobs: Count.default(1024),
    /** Treat swap as a resource that runs out, not only as a limit. */
    scheduleSwap: z.boolean().default(false),
    /** The memory of a job that asks for none. Null leaves that to `sharesMemory`. */
    defaultMemoryBytes: Bytes.nullable().default(null),
    /** So much for each of its CPUs, in place of that. */
    defaultMemoryPerCpuBytes: Bytes.optional(),
    /** Such a job gets a share of the host's memory. Otherwise it has no limit, and nothing set aside. */
    sharesMemory: z.boolean().default(false),
    /** Null means no limit. */
    defaultSwapBytes: Bytes.nullable().default(0),
    defaultHugepageBytes: Bytes.default(0),
    /** A whole-host job that names no amount gets all there is, not the default. */
    wholeHostIgnoresDefaults: z.boolean().default(true),
    /** Each MIG instance serves a request for a whole GPU, and none for a MIG device. */
    migCountsAsGpu: z.boolean().optional(),
    /** Hosts with a lower weight are used first. None counts as 0. */
    weight: Count.max(MAX_HOST_WEIGHT).optional(),
  }),
);
export type HostPolicy = z.infer<typeof HostPolicy>;

/** What a host gives to jobs: its hardware, less what its cgroup forbids and its config keeps back. */
export const HostOffer = onFirstUse(() =>
  z.object({
    topology: Topology,
    policy: HostPolicy.prefault({}),
    labels: z.record(z.string(), z.string()).default({}),
    /** Such as `mpi`, `container` and `condor`. */
    drivers: z.array(z.string()).default([]),
    /** Its container engine cannot pass on its GPUs. */
    noGpuContainers: z.boolean().optional(),
    /** The names in `AGENT_FEATURES` that the host's agent knows. A newer agent may list others too. */
    features: z.array(z.string()).default([]),
  }),
);
export type HostOffer = z.infer<typeof HostOffer>;

/** The driver that a container job with GPUs needs. Offers do not list it, since older agents never did. */
export const GPU_CONTAINER = "gpu-container";

export function driversIn({ drivers, noGpuContainers }: HostOffer): string[] {
  return drivers.includes("container") && !noGpuContainers ? [...drivers, GPU_CONTAINER] : drivers;
}
