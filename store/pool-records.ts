import * as z from "zod";
import { Grant, OperateCommand } from "../events/commands.ts";
import { HostName, JobRef, PoolName, TenantName, Time } from "../events/names.ts";
import { OperationResult } from "../events/operations.ts";
import { PlacementRequest } from "../shared/resources.ts";
import { Count } from "../shared/topology.ts";
import { BurstSettings } from "./burst-records.ts";

/** The operator's record of a tenant. `*` in `pools` allows any. */
export const TenantRecord = Grant.extend({
  tenant: TenantName,
  pools: z.array(z.string()),
  /** Its weight in fair share. */
  shares: z.number().positive().default(1),
  /** The highest priority that its jobs may ask for. */
  maxPriority: z.int().default(0),
});
export type TenantRecord = z.infer<typeof TenantRecord>;

/** The operator's record of a pool. */
export const PoolRecord = z.object({
  pool: PoolName,
  policy: z.enum(["default", "pack", "spread"]).default("default"),
  /** How long a job waits here before the next pool on its list gets it. */
  handOnAfterMs: Count.default(60_000),
  burst: BurstSettings.nullable().default(null),
});
export type PoolRecord = z.infer<typeof PoolRecord>;

/** A job that waits in a pool. Only a `job` is whole here; for the others the pass reads the job item. */
export const PendingRow = JobRef.extend({
  kind: z.enum(["job", "array", "resume"]),
  resourceClass: z.string(),
  ticket: Count,
  priority: z.int(),
  submittedAt: Time,
  request: PlacementRequest,
  /** When it came to this pool. */
  poolSince: Time,
  /** Whether it lists other pools. */
  roams: z.boolean(),
  /** Whether it keeps off hosts on which it failed to start. */
  retried: z.boolean().default(false),
});
export type PendingRow = z.infer<typeof PendingRow>;

/** Why a tenant's jobs of one class wait in a pool: one write serves any number of jobs. */
export const WaitingRecord = z.object({ reason: z.string(), at: Time });
export type WaitingRecord = z.infer<typeof WaitingRecord>;

export const OperationRecord = z.object({
  host: HostName,
  command: OperateCommand,
  result: OperationResult.nullable(),
  /** Its due row's sort key, until the result is on the bus. */
  due: z.string().nullable(),
});
export type OperationRecord = z.infer<typeof OperationRecord>;

/** Brings the tick to something that may need following up. Written before the change itself. */
export const DueRow = z.intersection(
  z.object({ sk: z.string() }),
  z.discriminatedUnion("type", [
    /** `rev` is the job item's once the change is written. */
    JobRef.extend({ type: z.literal("job"), rev: Count }),
    z.object({ type: z.literal("host"), host: HostName }),
    OperateCommand.shape.ref.extend({ type: z.literal("operation") }),
  ]),
);
export type DueRow = z.infer<typeof DueRow>;
