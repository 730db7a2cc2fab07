import * as z from "zod";
import { FinalState, JobState } from "../shared/job-state.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Resources } from "../shared/resources.ts";
import { SmallerRequest } from "../shared/smaller-request.ts";
import { Bytes, Count } from "../shared/topology.ts";
import { SpecChanges } from "./job-spec.ts";
import { HostName, JobId, JobNumber, PoolName, TenantName, Time } from "./names.ts";
import { Usage } from "./usage.ts";

export const MemberPlacement = z.object({
  host: HostName,
  cpus: z.array(Count),
  mems: z.array(Count),
  /** UUIDs of GPUs and MIG devices. */
  gpus: z.array(z.string()),
  memoryBytes: Bytes.nullable(),
  /** How many tasks it has room for, if the job counted tasks. */
  tasks: Count.optional(),
  /** Which component of a heterogeneous job it belongs to, counted from 0. */
  hetGroup: Count.optional(),
});
export type MemberPlacement = z.infer<typeof MemberPlacement>;

/** The time that an attempt has spent suspended, which does not count against its time limit. */
export const SuspendedTime = z.object({
  /** The length of the suspensions that are over. */
  earlierMs: Count,
  /** When the latest one began, unless the job has been resumed since. */
  since: Time.nullable(),
});

/** One run of a job. A job that is requeued has several. */
export const AttemptStatus = onFirstUse(() =>
  z.object({
    /** Counted from 1. */
    number: Count,
    /** One that was stopped so that its job could run again ends CANCELLED or PREEMPTED, or NODE_FAIL if its host failed. */
    state: JobState,
    reason: z.string().nullable(),
    exitCode: z.int().nullable(),
    /** For a status above 128: the signal that ended it, or 0 if it chose that status. Absent if that is not known. */
    signal: z.int().optional(),
    /** It ended so that its job could go back to the queue. */
    requeued: z.boolean().default(false),
    placedAt: Time.optional(),
    /** Null if it never ran. */
    startedAt: Time.nullable(),
    endedAt: Time.nullable(),
    /** Absent if it was never suspended. */
    suspended: SuspendedTime.optional(),
    placement: z.array(MemberPlacement),
    usage: Usage,
  }),
);
export type AttemptStatus = z.infer<typeof AttemptStatus>;

/** Slurm's code for a job that waits for each part of a quota. */
export const QUOTA_CODES = {
  cpus: "AssocGrpCpuLimit",
  memoryBytes: "AssocGrpMemLimit",
  gpuMilli: "AssocGrpGRES",
  running: "AssocGrpJobsLimit",
} as const;

/** Why a job waits, or was cancelled while it waited, in Slurm's words. */
export const ReasonCode = z.enum([
  "Resources",
  "Priority",
  "PartitionConfig",
  "Dependency",
  "DependencyNeverSatisfied",
  "JobHeldUser",
  "JobHeldAdmin",
  "BeginTime",
  "JobArrayTaskLimit",
  ...Object.values(QUOTA_CODES),
  "Reservation",
  "ReqNodeNotAvail",
  "DeadLine",
]);
export type ReasonCode = z.infer<typeof ReasonCode>;

export function isQuotaCode(code: ReasonCode | null | undefined): boolean {
  return Object.values(QUOTA_CODES).some((each) => each === code);
}

/** A job as its events show it. Placement and usage are those of its latest attempt. */
export const JobSummary = z.object({
  id: JobId,
  /** Null for a task that has not had its turn, and for a job that ended before jobs had numbers. */
  number: JobNumber.nullable().default(null),
  /** For a task: its array's number. */
  arrayNumber: JobNumber.nullable().default(null),
  tenant: TenantName,
  name: z.string(),
  user: z.string(),
  state: JobState,
  /**
   * As a shell gives it: 128 plus the number of a signal that ended the job, 127 for a missing program and 126
   * for one that cannot be executed. Null if the job never ran for another reason, or if it cannot be known.
   */
  exitCode: z.int().nullable(),
  reason: z.string().nullable(),
  /** Each limit or setting that the host could not enforce, with the cause. */
  unenforced: z.array(z.string()),
  placement: z.array(MemberPlacement),
  usage: Usage,
  /** What the first member asked for. */
  resources: Resources,
  members: Count,
  timeLimitMs: Count.nullable(),
  priority: z.int(),
  pool: PoolName,
  /** How many attempts have been placed. */
  attempt: Count,
  submittedAt: Time,
  startedAt: Time.nullable(),
  endedAt: Time.nullable(),
  /** For an array as a whole: its tasks by stage. */
  tasks: z
    .object({ total: Count, waiting: Count, active: Count, ended: z.partialRecord(FinalState, Count) })
    .nullable(),
});
export type JobSummary = z.infer<typeof JobSummary>;

/** A job as `berth status --json` shows it. */
export const JobStatus = onFirstUse(() =>
  JobSummary.extend({
    reasonCode: ReasonCode.nullable().default(null),
    /** When it may start, or an array's next task, if every job runs to its time limit. Null if nobody can tell. */
    estimatedStartAt: Time.nullable().default(null),
    preemptible: z.boolean().default(false),
    /** Its processes have been told to end, and some may still run. */
    stopping: z.boolean().default(false),
    /** How many times it has gone back to the queue after being placed. */
    restarts: Count.default(0),
    changed: SpecChanges.optional(),
    /** For an array as a whole. */
    array: z
      .object({
        maxRunning: Count.nullable(),
        /** The tasks that have no record of their own yet, in the form `3-9,12`. */
        waitingIndexes: z.string(),
        /** Those that had their turn and did not complete. A list that is too long to keep ends in `...`. */
        failedIndexes: z.string(),
      })
      .nullable()
      .default(null),
    attempts: z.array(AttemptStatus).default([]),
    /** For a job that has ended and used much less than it asked for: the change that would save most. */
    suggestion: SmallerRequest.optional(),
  }),
);
export type JobStatus = z.infer<typeof JobStatus>;
