import * as z from "zod";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Bytes, Count } from "../shared/topology.ts";

const figure = <T extends z.ZodType>(schema: T) => schema.nullable().default(null);

/** A job's use of one GPU or MIG device. */
export const GpuUsage = onFirstUse(() =>
  z.object({
    uuid: z.string(),
    /** A member's own report leaves this out. */
    host: z.string().optional(),
    /** The mean over the run. */
    utilisationPercent: figure(z.number().min(0)),
    peakMemoryBytes: figure(Bytes),
    /** For how long it had done no work for the job, at the latest sample. */
    idleMs: Count.default(0),
  }),
);
export type GpuUsage = z.infer<typeof GpuUsage>;

/** What a job has used. A figure that the host cannot measure is null, never 0. */
export const Usage = onFirstUse(() =>
  z.object({
    cpuSeconds: figure(z.number().min(0)),
    /**
     * 100 means one busy CPU. It covers the latest interval while the job runs, and the whole run once it has
     * ended.
     */
    cpuPercent: figure(z.number().min(0)),
    memoryBytes: figure(Bytes),
    peakMemoryBytes: figure(Bytes),
    peakSwapBytes: figure(Bytes),
    peakHugepageBytes: figure(Bytes),
    peakGpuMemoryBytes: figure(Bytes),
    gpuUtilisationPercent: figure(z.number().min(0)),
    /** Absent until a GPU of the job has been sampled. */
    gpus: z.array(GpuUsage).optional(),
    oomKills: figure(Count),
    /** How often the job ran into each limit, by name: `memory`, `swap`, `hugepages`, `pids`, `cpu`. */
    limitHits: z.record(z.string(), Count).default({}),
    /** When the host read these figures. It is absent once they are final. */
    readAt: Count.optional(),
  }),
);
export type Usage = z.infer<typeof Usage>;

/** How much of a member's output is in the log bucket, once all of it that will be shipped has been. */
export const ShippedOutput = z.object({
  /** Where each stream's last chunk ends. */
  stdoutBytes: Bytes,
  stderrBytes: Bytes,
  /** Some of the output is not in the bucket. */
  truncated: z.boolean(),
  /** Which streams that is true of. An agent of 60e846f does not say. */
  truncatedStreams: z.array(z.enum(["stdout", "stderr"])).optional(),
});
export type ShippedOutput = z.infer<typeof ShippedOutput>;

/** How many bytes of each of a member's streams a follower has read. A stream that it does not follow is left out. */
export const ReadOutput = z.object({ stdout: Bytes.optional(), stderr: Bytes.optional() });
export type ReadOutput = z.infer<typeof ReadOutput>;
