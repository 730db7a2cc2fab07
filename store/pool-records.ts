import * as z from "zod";
import { Grant, OperateCommand } from "../events/commands.ts";
import { ReasonCode } from "../events/job-status.ts";
import { HostName, JobRef, MemberRef, PoolName, TenantName, Time } from "../events/names.ts";
import { OperationResult } from "../events/operations.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { PlacementRequest } from "../shared/placement-request.ts";
import { Order } from "../shared/scheduler/orders.ts";
import { SchedulerState } from "../shared/scheduler/state.ts";
import { Count } from "../shared/topology.ts";
import { BurstSettings } from "./burst-records.ts";
import { FailingBatch } from "./health-records.ts";
import { PoolPart } from "./pool-parts.ts";
import { PoolPolicy } from "./pool-policy.ts";

const MAX_WEIGHTS = 2000;
const Weights = z
  .record(z.string().min(1).max(128), z.number().min(1e-6).max(1e9))
  .refine((weights) => Object.keys(weights).length <= MAX_WEIGHTS, `may name at most ${MAX_WEIGHTS}`);

/** The weights of a tenant's accounts and users in fair share. One that is not named has 1. */
export const SharesWithin = z.object({ accountShares: Weights.optional(), userShares: Weights.optional() });

/** The operator's record of a tenant. `*` in `pools` allows any. */
export const TenantRecord = Grant.extend({
  tenant: TenantName,
  pools: z.array(z.string()),
  /** Its weight in fair share. */
  shares: z.number().positive().default(1),
  ...SharesWithin.shape,
  /** The highest priority that its jobs may ask for. */
  maxPriority: z.int().default(0),
  /** It has been given a quota at some time. For any other tenant, nothing reads the item that would hold one. */
  hasQuotas: z.literal(true).optional(),
});
export type TenantRecord = z.infer<typeof TenantRecord>;

export const DEFAULT_SELF_DRAINED_PERCENT = 33;

/** The operator's record of a pool. */
export const PoolRecord = onFirstUse(() =>
  z.object({
    pool: PoolName,
    policy: z.enum(["default", "pack", "spread"]).default("default"),
    order: Order.default("default"),
    /** How long a job waits here before the next pool on its list gets it. */
    handOnAfterMs: Count.default(60_000),
    /** How much of the pool may drain itself, rounded up to a whole host. */
    maxSelfDrainedPercent: z.number().min(0).max(100).optional(),
    burst: BurstSettings.nullable().default(null),
    /** With this, the pool has no hosts or queue of its own. */
    partOf: PoolPart.nullable().optional(),
    ...PoolPolicy.shape,
  }),
);
export type PoolRecord = z.infer<typeof PoolRecord>;

/** A job that waits in a pool. For an array or a suspended job, the pass must read the job item as well. */
export const PendingRow = onFirstUse(() =>
  JobRef.extend({
    kind: z.enum(["job", "array", "resume"]),
    user: z.string().default(""),
    account: z.string().default(""),
    resourceClass: z.string(),
    /** The row counts only while the job item has this same `queueVersion`. */
    queueVersion: Count,
    priority: z.int(),
    submittedAt: Time,
    request: PlacementRequest,
    preemptible: z.literal(true).optional(),
    /** When it came to this pool. */
    poolSince: Time,
    hasOtherPools: z.boolean(),
    /** Whether it keeps off hosts on which it failed to start. */
    avoidsHosts: z.boolean(),
    /** Names the jobs that should fare alike on a host. */
    batch: z.string().optional(),
  }),
);
export type PendingRow = z.infer<typeof PendingRow>;

/** The hosts and waiting jobs that a pool's latest passes changed, each with the `rev` of its latest change. */
export const ChangeLog = onFirstUse(() =>
  z.object({
    /** Every change after this `rev` of the pool's state is listed. */
    since: Count,
    hosts: z.array(z.tuple([HostName, Count])),
    /** A job that was about to get a pending row also has that row's resource class and `queueVersion`. */
    jobs: z.array(z.tuple([z.string(), Count, z.tuple([z.string(), Count]).nullable()])),
  }),
);
export type ChangeLog = z.infer<typeof ChangeLog>;

/** All that a pool's scheduler must remember and cannot work out from ledgers and pending rows. */
export const PoolStateRecord = z.object({
  scheduler: SchedulerState,
  changes: ChangeLog,
  failingBatches: z.array(FailingBatch).optional(),
});
export type PoolStateRecord = z.infer<typeof PoolStateRecord>;

/** Why a tenant's jobs of one class wait in a pool: one write serves any number of jobs. */
export const WaitingRecord = onFirstUse(() =>
  z.object({
    reason: z.string(),
    code: ReasonCode.default("Resources"),
    /** Those whose jobs wait for another reason, each as a user and an account. */
    exceptions: z
      .array(
        z.object({
          reason: z.string(),
          code: ReasonCode,
          owners: z.array(z.tuple([z.string(), z.string()])),
        }),
      )
      .optional(),
    at: Time,
  }),
);
export type WaitingRecord = z.infer<typeof WaitingRecord>;

/** When a tenant's waiting jobs in a pool may start. Each entry holds only while its job has that `queueVersion`. */
export const StartEstimates = z.object({ jobs: z.array(z.tuple([z.string(), Count, Time])), at: Time });
export type StartEstimates = z.infer<typeof StartEstimates>;

/** A tenant's copy of its fair-share usage in one pool. */
export const ShownUsage = SharesWithin.extend({
  /** Each is a user, an account, and what their CPU-milliseconds were worth at `asOf`. */
  owners: z.array(z.tuple([z.string(), z.string(), z.number()])),
  asOf: z.number(),
  at: Time,
});
export type ShownUsage = z.infer<typeof ShownUsage>;

export const OperationRecord = onFirstUse(() =>
  z.object({
    host: HostName,
    command: OperateCommand,
    result: OperationResult.nullable(),
    /** Its due row's sort key, until the result is on the bus. */
    due: z.string().nullable(),
  }),
);
export type OperationRecord = z.infer<typeof OperationRecord>;

/** A reminder for the tick to check that a change was followed up. It is written before the change itself. */
export const DueRow = onFirstUse(() =>
  z.intersection(
    z.object({ sk: z.string() }),
    z.discriminatedUnion("type", [
      /** `rev` is the job item's once the change is written. */
      JobRef.extend({ type: z.literal("job"), rev: Count }),
      /** `rev` is the member item's. */
      z.object({ type: z.literal("member"), ref: MemberRef, pool: PoolName, rev: Count }),
      z.object({ type: z.literal("host"), host: HostName }),
      OperateCommand.shape.ref.extend({ type: z.literal("operation") }),
    ]),
  ),
);
export type DueRow = z.infer<typeof DueRow>;
