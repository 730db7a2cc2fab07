import * as z from "zod";
import { Grant } from "../events/commands.ts";
import { AcceptedSpec } from "../events/job-spec.ts";
import { JobRef, Time } from "../events/names.ts";
import { JobArray } from "../shared/job-array.ts";
import { FinalState, JobState } from "../shared/job-state.ts";
import { RangeSet } from "../shared/range-set.ts";
import { Resources } from "../shared/resources.ts";
import { Count } from "../shared/topology.ts";
import { AttemptRecord } from "./attempt-record.ts";
import { Assignment, type Member } from "./member-record.ts";

/** The job as submitted. It is written once, apart from the job item, and an array's tasks share it. */
export const SpecRecord = z.object({
  spec: AcceptedSpec,
  grant: Grant,
  /** The job's variables, sealed to the cluster's key. `spec.env` is then empty. */
  sealedEnv: z.string().optional(),
  /** The names of those that were not inherited from a shell. */
  variableNames: z.array(z.string()).optional(),
  /** Its hosts ship all of its output, whatever their cap. */
  wholeOutput: z.boolean().optional(),
});
export type SpecRecord = z.infer<typeof SpecRecord>;

/** What becomes of a job once every member of its attempt has ended. */
export const Verdict = z.object({
  next: z.union([FinalState, z.enum(["PENDING", "HELD"])]),
  reason: z.string().nullable(),
  /** The member whose end decided it; null if the job was stopped from outside. */
  member: Count.nullable(),
  /** For a cancelled array: its tasks' grace period, in place of their own. */
  graceMs: Count.optional(),
});
export type Verdict = z.infer<typeof Verdict>;

export const RequestOutcome = z.object({
  id: z.string(),
  kind: z.enum(["pause", "hold", "signal", "change"]),
  requestedAt: Time,
  outcome: z.enum(["pending", "done", "refused"]),
  reason: z.string().nullable(),
});
export type RequestOutcome = z.infer<typeof RequestOutcome>;

/** An array hands out its tasks in order. A task is known here by its position, counted from zero. */
export const ArrayProgress = z.object({
  array: JobArray,
  /** How many tasks have been handed out or passed over. */
  taken: Count,
  /** The tasks that have been handed out and have not ended. */
  active: RangeSet,
  /** The active tasks whose own items may not have been written yet. */
  unwritten: RangeSet,
  /** Tasks that were cancelled before their turn, which are passed over and need no item. `ended` counts them. */
  skipped: z.array(z.object({ positions: RangeSet, reason: z.string(), at: Time })).default([]),
  /** What a request has changed on the array, and the pass has yet to copy to its active tasks. */
  changedFields: z.array(z.enum(["name", "priority", "timeLimitMs", "resources"])).default([]),
  ended: z.partialRecord(FinalState, Count),
});
export type ArrayProgress = z.infer<typeof ArrayProgress>;

/** The item of a job, an array or one of its tasks. Every decision about it is one conditional write of this. */
export const JobRecord = JobRef.extend({
  /** The submit request that made it. Null if a cancel came first and the submit has not arrived. */
  submitId: z.string().nullable(),
  name: z.string(),
  user: z.string(),
  state: JobState,
  reason: z.string().nullable(),
  exitCode: z.int().nullable(),
  submittedAt: Time,
  /** When it first ran. */
  startedAt: Time.nullable(),
  endedAt: Time.nullable(),

  // These replace the spec's, since a request can change them.
  priority: z.int(),
  timeLimitMs: Count.nullable(),
  resources: Resources,

  memberCount: Count,
  requeue: z.boolean(),
  allowOomKills: z.boolean().optional(),
  /** The one pool that may place it, and since when. */
  pool: z.string(),
  poolSince: Time,
  dependenciesMet: z.boolean(),
  /** Format 1 marked here that other jobs wait for this one. Such a job may have no `awaited` item. */
  migratedAsAwaited: z.literal(true).optional(),
  tasks: ArrayProgress.nullable(),

  /** How many attempts have been placed. */
  attempt: Count,
  /** The times of the attempt that is under way, or null if none is. */
  current: AttemptRecord.pick({ placedAt: true, startedAt: true, suspended: true }).nullable(),
  /** The members of that attempt. */
  members: z.array(Assignment),
  verdict: Verdict.nullable(),
  /** Attempts that have ended, until their pool has freed their allocations and written their own items. */
  endedAttempts: z.array(AttemptRecord),
  /** Members of ended attempts that may still be running, on hosts that were lost. They keep their allocations. */
  completingMembers: z.array(Assignment),
  /** Hosts on which it failed to start. */
  failedHosts: z.array(z.string()),
  resuming: z.boolean(),
  resize: z.object({ requestId: z.string(), resources: Resources }).nullable(),
  /** The latest control requests, kept to recognise a repeat and to answer the sender. */
  requests: z.array(RequestOutcome),

  /** Rises with each change that its pool must review. */
  queueVersion: Count,
  /** The latest `queueVersion` that its pool has reviewed. */
  reviewedVersion: Count,
  /** Where its pending row is. */
  queued: z.object({ pool: z.string(), resourceClass: z.string(), queueVersion: Count }).nullable(),
  /** How many times its state has changed. */
  sequence: Count,
  unpublishedChanges: z.array(
    z.object({ sequence: Count, state: JobState, reason: z.string().nullable(), waitedMs: Count.nullable() }),
  ),
  /** The sort key of its due row; null when no work is unfinished. */
  due: z.string().nullable(),
});
export type JobRecord = z.infer<typeof JobRecord>;

/** A job as the handlers see it: its item, with each member joined to that member's own item. */
export interface Job extends JobRecord {
  members: Member[];
  completingMembers: Member[];
}
