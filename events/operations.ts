import * as z from "zod";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Count } from "../shared/topology.ts";
import { DAY_MS } from "../shared/units.ts";
import { JobId, Reason, Text } from "./names.ts";

const Word = Text.min(1).max(4096);
const WaitMs = Count.max(DAY_MS);

/** The most workers in one operation, so that its result fits in one event. */
export const MAX_WORKERS = 2000;
const MAX_WORKER_JOBS = 1000;

export const CondorWorker = onFirstUse(() =>
  z.strictObject({
    id: Word,
    /** `CLUSTER` or `CLUSTER.PROC`. A worker without one was never submitted. */
    batchId: Word.optional(),
    schedd: Word.optional(),
    pool: Word.optional(),
    /** Its staging directory, under the host's configured base. */
    directory: Word.optional(),
    /** The ids of the jobs that it ran. Each has a directory of that name under the base. */
    jobs: z.array(Word).max(MAX_WORKER_JOBS).optional(),
  }),
);
export type CondorWorker = z.infer<typeof CondorWorker>;

const ImageName = z
  .string()
  .regex(/^(?=.{1,200}$)([a-z0-9.-]+:\d+\/)?[a-z0-9]+(([./_]|__|-+)[a-z0-9]+)*(:\w[\w.-]{0,127})?$/, {
    error: "must be an image name in lower case with an optional tag, such as trained:v2",
  });

export const ContainerSelector = onFirstUse(() =>
  z.union([
    z.strictObject({ jobId: JobId }),
    /** A container's id, or the start of it. */
    z.strictObject({
      id: z.string().regex(/^[0-9a-f]{4,64}$/, { error: "must be 4 to 64 of the digits 0-9 and a-f" }),
    }),
    /** `KEY` or `KEY=VALUE`. */
    z.strictObject({ label: Word }),
    /** Text that the container's command, joined by spaces, contains. */
    z.strictObject({ command: Word }),
  ]),
);
export type ContainerSelector = z.infer<typeof ContainerSelector>;

/**
 * Work on one host that is not a job. Only operators may ask for it, except that a tenant may commit its own
 * job's container.
 */
export const Operation = onFirstUse(() =>
  z.discriminatedUnion("kind", [
    z.strictObject({
      kind: z.literal("retire-workers"),
      workers: z.array(CondorWorker).min(1).max(MAX_WORKERS),
      /** How long removed workers have to leave the queue before they are forced out. */
      waitMs: WaitMs.default(5000),
    }),
    z.strictObject({
      kind: z.literal("watch"),
      markerDirectory: Word.optional(),
      waitForAll: z.boolean().default(false),
      pollMs: Count.min(1).default(1000),
      timeoutMs: Count.min(1).nullable().default(null),
    }),
    z.strictObject({
      kind: z.literal("terminate"),
      /** `startTicks` is field 22 of `/proc/PID/stat`; it tells a process from a later one with its pid. */
      processes: z
        .array(z.strictObject({ pid: Count.min(1).max(2 ** 22), startTicks: Count.optional() }))
        .min(1)
        .max(1000),
      tree: z.boolean().default(false),
      waitMs: WaitMs.default(5000),
    }),
    z.strictObject({ kind: z.literal("find-containers"), container: ContainerSelector }),
    z.strictObject({
      kind: z.literal("stop-containers"),
      container: ContainerSelector,
      graceMs: WaitMs.default(10_000),
    }),
    z.strictObject({
      kind: z.literal("commit-container"),
      container: ContainerSelector,
      image: ImageName,
      /** Containerfile instructions, such as `ENV MODE=fast`. */
      changes: z.array(Word).max(100).default([]),
    }),
  ]),
);
export type Operation = z.infer<typeof Operation>;
export type OperationInput = z.input<typeof Operation>;

export const OperationResult = onFirstUse(() =>
  z.object({
    ok: z.boolean(),
    /** Why the operation as a whole failed. */
    error: Reason.nullable(),
    /** One for each worker, process or container. `outcome` is a word such as `removed`, `gone` or `refused`. */
    items: z.array(
      z.object({ id: z.string(), ok: z.boolean(), outcome: z.string(), detail: Reason.nullable() }),
    ),
  }),
);
export type OperationResult = z.infer<typeof OperationResult>;

/** How the `watch` commands exit, by outcome. Any other outcome is a success. */
export const WATCH_EXIT_CODES: Record<string, number> = { "no-marker": 3, "no-main": 4, timeout: 124 };
