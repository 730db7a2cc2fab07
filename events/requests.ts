import * as z from "zod";
import { LIMITS } from "../shared/limits.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { QuotaLimits } from "../shared/quotas.ts";
import { Bytes, Count } from "../shared/topology.ts";
import { BatchFields, Label } from "./batch-fields.ts";
import { CapacityReport } from "./capacity.ts";
import { Dependencies, JobName, JobSpec, Pools, Priority } from "./job-spec.ts";
import {
  HostName,
  JobId,
  NewJobId,
  PoolName,
  PublicKey,
  Reason,
  RequestId,
  ReservationName,
  Signal,
  SignalTarget,
  TenantName,
  Time,
  Version,
} from "./names.ts";
import { Operation } from "./operations.ts";
import { NamedScope } from "./quota.ts";
import { Reservation } from "./reservation.ts";
import { ReadOutput } from "./usage.ts";

const request = z.strictObject({
  version: Version,
  /** Identifies the request in its rejection. Without it, the job id is used. */
  requestId: RequestId.optional(),
  /** The tenant that an operator acts for. A tenant's own name comes from the event's source. */
  tenant: TenantName.optional(),
});

/** Requests that can undo one another carry the sender's clock, so that a late copy changes nothing. */
const ordered = request.extend({ requestId: RequestId, requestedAt: Time });
const jobControl = ordered.extend({ jobId: JobId });

export const JobChange = onFirstUse(() =>
  z.strictObject({
    cpus: Count.max(65_536).optional(),
    memoryBytes: Bytes.min(1).optional(),
    vmemBytes: Bytes.min(1).optional(),
    swapBytes: Bytes.optional(),
    gpus: z.number().min(0).optional(),
    timeLimitMs: Count.min(1).nullable().optional(),
    priority: Priority.optional(),
    name: JobName.optional(),
    /** In place of all of the job's dependencies. */
    after: Dependencies.optional(),
    pools: Pools.optional(),
    /** An array's cap; null lifts it. */
    maxRunning: Count.min(1).nullable().optional(),
    /** Null lets the job begin at once. */
    beginAt: Time.nullable().optional(),
    /** Null removes it. */
    deadlineAt: BatchFields.shape.deadlineAt.nullable(),
    /** The job gets the priority and preemptibility that it would have had if it had been submitted with this. */
    qos: Label.optional(),
    /** Empty takes the job out of its reservation. */
    reservation: Label.optional(),
    account: Label.optional(),
    comment: Label.optional(),
    /** False also refuses requests to requeue the job. */
    requeue: z.boolean().optional(),
  }),
);
export type JobChange = z.infer<typeof JobChange>;

/** For a singleton: the active jobs that have its name and user. It waits for them, and for earlier singletons. */
const namesakes = z.array(JobId).max(LIMITS.dependencies).optional();

/** What clients put on the bus, by `detail-type`. */
export const REQUESTS = {
  "Submit Job": request.extend({
    jobId: NewJobId,
    spec: JobSpec,
    /** The job's variables, sealed to the cluster's public key, in place of `spec.env`. */
    sealedEnv: z.string().max(LIMITS.sealedJobBytes).optional(),
    /** Store all of the job's output in the log bucket, whatever its hosts' cap. */
    wholeOutput: z.boolean().optional(),
    namesakes,
  }),
  /** Asks for the cluster's public key to be put in the table. */
  "Publish Key": request,
  /** Asks for a job's script to be put in the table, sealed to this key. */
  "Read Script": request.extend({ requestId: RequestId, jobId: JobId, publicKey: PublicKey }),
  /** Has notices copied to the table for the next minute. An operator who names no tenant gets all of them. */
  "Follow Events": request.extend({ requestId: RequestId }),
  "Cancel Job": request.extend({
    jobId: JobId,
    /** Only these tasks of the array, by index. */
    tasks: z.array(Count).min(1).max(LIMITS.namedTasks).optional(),
    graceMs: Count.optional(),
    /** The person who asks, as the sender says. It goes into the job's reason, with `reason`. */
    by: z.string().max(64).optional(),
    reason: z.string().max(LIMITS.cancelReasonLength).optional(),
  }),
  "Suspend Job": jobControl,
  "Resume Job": jobControl,
  "Hold Job": jobControl.extend({
    /** The operator who asks. Unless the job is that user's own, only an operator can then release it. */
    by: z.string().max(64).optional(),
  }),
  "Release Job": jobControl,
  "Signal Job": jobControl.extend({ signal: Signal, target: SignalTarget.optional() }),
  "Requeue Job": jobControl.extend({
    /** It comes back HELD. */
    hold: z.boolean().optional(),
    /** Only if it has ended without completing; for an array, only those of its tasks that have. */
    failed: z.boolean().optional(),
    /** How many cancels the sender knew of. If there has been another since, the request is refused. */
    cancelsSeen: Count.optional(),
  }),
  /** Asks members of a running attempt to connect to the caller of a step. */
  "Call Hosts": request.extend({
    requestId: RequestId,
    jobId: JobId,
    attempt: Count,
    members: z.array(Count).min(1).max(LIMITS.gangMembers),
    /** The caller's addresses and the step's key, sealed to the cluster's public key. */
    sealed: z.string().max(8192),
  }),
  "Signal Step": request.extend({
    requestId: RequestId,
    jobId: JobId,
    attempt: Count,
    step: Count,
    signal: Signal,
  }),
  /** Asks the hosts of a running attempt to change the job's item once they have output that the sender lacks. */
  "Await Output": request.extend({
    requestId: RequestId,
    jobId: JobId,
    attempt: Count,
    members: z
      .array(ReadOutput.extend({ member: Count }))
      .min(1)
      .max(LIMITS.gangMembers),
  }),
  "Change Job": jobControl.extend({ change: JobChange, namesakes }),
  /** For a host that is drained already, a field that is left out stays as it is. */
  "Drain Host": ordered.extend({
    host: HostName,
    reason: Reason.optional(),
    /** Jobs still there at this time are stopped, and requeued if they allow it. */
    deadline: Time.nullable().optional(),
  }),
  "Undrain Host": ordered.extend({ host: HostName }),
  /** Revokes a host. Its jobs end NODE_FAIL, or are requeued if they allow it. */
  "Remove Host": ordered.extend({ host: HostName }),
  /** Makes a tenant's quota, or changes the limits that are given. */
  "Set Quota": request.extend({
    requestId: RequestId,
    scope: NamedScope,
    limits: z.strictObject(QuotaLimits.shape),
  }),
  "Remove Quota": request.extend({ requestId: RequestId, scope: NamedScope }),
  /** For a reservation that exists, a field that is left out stays as it is. */
  "Set Reservation": ordered.extend({ ...Reservation.partial().shape, name: ReservationName }),
  "Remove Reservation": ordered.extend({ name: ReservationName }),
  "Run Operation": ordered.extend({ host: HostName, operation: Operation }),
  "Report Capacity": request.extend({ pool: PoolName, ...CapacityReport.shape }),
} as const;

export type RequestType = keyof typeof REQUESTS;
export type Request<T extends RequestType> = z.infer<(typeof REQUESTS)[T]>;
export type RequestInput<T extends RequestType> = z.input<(typeof REQUESTS)[T]>;
