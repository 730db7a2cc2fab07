import * as z from "zod";
import { Grant } from "../events/commands.ts";
import { AcceptedSpec, SpecChanges } from "../events/job-spec.ts";
import { ReasonCode } from "../events/job-status.ts";
import { JobId, JobNumber, JobRef, Time } from "../events/names.ts";
import { JobNotify, Recipients } from "../events/notify.ts";
import { JobArray } from "../shared/job-array.ts";
import { FinalState, JobState } from "../shared/job-state.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { RangeSet } from "../shared/range-set.ts";
import { Resources } from "../shared/resources.ts";
import { Count } from "../shared/topology.ts";
import { AttemptRecord } from "./attempt-record.ts";
import { Assignment, type Member } from "./member-record.ts";
import { TaskNumbers } from "./numbers.ts";
import { PoolPart } from "./pool-parts.ts";

/** The job as submitted. It is written once, apart from the job item, and an array's tasks share it. */
export const SpecRecord = onFirstUse(() =>
  z.object({
    spec: AcceptedSpec,
    grant: Grant,
    /** It is kept here first, so that a repeated submit gives the job the same one. */
    number: JobNumber.optional(),
    /** The job's variables, sealed to the cluster's key. `spec.env` is then empty. */
    sealedEnv: z.string().optional(),
    /** The names of those that were not inherited from a shell. */
    variableNames: z.array(z.string()).optional(),
    /** The text of its script, sealed to the cluster's key. `spec.script` then has a stand-in. */
    sealedScript: z.string().optional(),
    /** Its hosts ship all of its output, whatever their cap. */
    wholeOutput: z.boolean().optional(),
    /** The user who submitted it in person. Its stored output is tagged with this name, for IAM to check. */
    outputReader: z.string().optional(),
  }),
);
export type SpecRecord = z.infer<typeof SpecRecord>;

/** What becomes of a job once every member of its attempt has ended. */
export const Verdict = onFirstUse(() =>
  z.object({
    next: z.union([FinalState, z.enum(["PENDING", "HELD"])]),
    reason: z.string().nullable(),
    /** The member whose end decided it; null if the job was stopped from outside. */
    member: Count.nullable(),
    /** For a cancelled array: its tasks' grace period, in place of their own. */
    graceMs: Count.optional(),
    /** A user asked for the job to run again, so it does, however this attempt ends. */
    isRequested: z.literal(true).optional(),
    /** The attempt was stopped to make room for another job. */
    isPreempted: z.literal(true).optional(),
    /** A GPU or a network port failed under the attempt. */
    isDeviceFault: z.literal(true).optional(),
  }),
);
export type Verdict = z.infer<typeof Verdict>;

/** Why a request was refused, for programs to tell the causes apart. */
export const RefusalCode = z.enum([
  "finished",
  "pending",
  "not-running",
  "not-pending",
  "disabled",
  "not-batch",
]);
export type RefusalCode = z.infer<typeof RefusalCode>;

export const RequestOutcome = z.object({
  id: z.string(),
  kind: z.enum(["pause", "hold", "signal", "change", "requeue"]),
  requestedAt: Time,
  outcome: z.enum(["pending", "done", "refused"]),
  reason: z.string().nullable(),
  code: RefusalCode.optional(),
});
export type RequestOutcome = z.infer<typeof RequestOutcome>;

/** The tasks that have an item and wait for a turn: those that run again, and those with dependencies of their own. */
export const ParkedTasks = z.object({
  positions: RangeSet,
  /** Those of them that wait for nothing else. */
  ready: RangeSet,
  /** Rises whenever a task's place in the array changes. What was read of a task before that may be out of date. */
  version: Count,
});

/** An array hands out its tasks in order. A task is known here by its position, counted from zero. */
export const ArrayProgress = onFirstUse(() =>
  z.object({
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
    changedFields: z
      .array(z.enum(["name", "priority", "timeLimitMs", "resources", "changed", "release"]))
      .default([]),
    ended: z.partialRecord(FinalState, Count),
    /** The first of the tasks that had their turn and did not complete. */
    failed: RangeSet.optional(),
    numbers: TaskNumbers.optional(),
    parked: ParkedTasks.optional(),
    /** Each task has dependencies of its own, so all of them are parked before they start. */
    parksAll: z.boolean().optional(),
    /** A request to requeue its tasks, which has reached those before position `next` and stops before `end`. */
    requeuing: z
      .object({
        requestId: z.string(),
        requestedAt: Time,
        hold: z.boolean(),
        failed: z.boolean(),
        next: Count,
        end: Count,
      })
      .optional(),
    /** The array was cancelled as a whole, so none of its tasks is revived. */
    wasCancelled: z.boolean().optional(),
  }),
);
export type ArrayProgress = z.infer<typeof ArrayProgress>;

const NamedAmounts = z
  .object({ cpus: Count, gpus: z.number(), memoryBytes: Count, vmemBytes: Count, swapBytes: Count })
  .partial();

/** The item of a job, an array or one of its tasks. Every decision about it is one conditional write of this. */
export const JobRecord = onFirstUse(() =>
  JobRef.extend({
    /** The submit request that made it. Null if a cancel came first and the submit has not arrived. */
    submitId: z.string().nullable(),
    number: JobNumber.optional(),
    arrayNumber: JobNumber.optional(),
    name: z.string(),
    user: z.string(),
    /** As it was submitted. `accountOf` gives the present one. */
    account: z.string().optional(),
    state: JobState,
    reason: z.string().nullable(),
    reasonCode: ReasonCode.optional(),
    exitCode: z.int().nullable(),
    submittedAt: Time,
    /** When it last went back to the queue. */
    requeuedAt: Time.optional(),
    /** When it first ran. */
    startedAt: Time.nullable(),
    endedAt: Time.nullable(),

    // These replace the spec's, since a request can change them.
    priority: z.int(),
    timeLimitMs: Count.nullable(),
    resources: Resources,
    changed: SpecChanges.optional(),

    memberCount: Count,
    requeue: z.boolean(),
    allowOomKills: z.boolean().optional(),
    notify: JobNotify.optional(),
    /** Only an operator can release it. */
    isHeldByOperator: z.literal(true).optional(),
    /** Its spec or its QOS makes it so. */
    preemptible: z.literal(true).optional(),
    /** The one pool that may place it, and since when. */
    pool: z.string(),
    poolSince: Time,
    /** What its pools stood for when it named them, if any of them is a part of another. */
    poolParts: z.array(PoolPart).optional(),
    /** It waits neither for other jobs nor for its begin time. */
    dependenciesMet: z.boolean(),
    /** For a singleton: the jobs with its name that were active when it was submitted. */
    namesakes: z.array(JobId).optional(),
    /** When the time that it waits for comes. */
    wakeAt: Time.optional(),
    /** Another job waits for this one to start. */
    isStartAwaited: z.boolean().optional(),
    /** What its waiters were last told of it. */
    toldWaiters: z.string().optional(),
    /** For a parked task: its array has yet to give it a turn. */
    waitsForTurn: z.boolean().optional(),
    /** For a task that has ended: it is to run again, once its array has taken it back. */
    rerun: z
      .object({
        hold: z.boolean(),
        reason: z.string(),
        /** A request named this task, so it runs even if its array was cancelled. */
        isNamed: z.boolean(),
      })
      .optional(),
    /** It was HELD when a dependency cancelled it, and so it will be if it is revived. */
    wasHeld: z.boolean().optional(),
    /** How often it has been opened again after it had ended, and its last attempt before the latest time. */
    reopened: z.object({ count: Count, afterAttempt: Count }).optional(),
    /** How often it has been cancelled, and by which of the latest requests. A late copy of one changes nothing. */
    cancels: z.object({ count: Count, requestIds: z.array(z.string()) }).optional(),
    /** Format 1 marked here that other jobs wait for this one. Such a job may have no `awaited` item. */
    migratedAsAwaited: z.literal(true).optional(),
    tasks: ArrayProgress.nullable(),

    /** How many attempts have been placed. */
    attempt: Count,
    /** The times of the attempt that is under way, or null if none is. */
    current: AttemptRecord.pick({
      account: true,
      queuedAt: true,
      placedAt: true,
      startedAt: true,
      suspended: true,
      stretches: true,
    }).nullable(),
    /** The members of that attempt. */
    members: z.array(Assignment),
    verdict: Verdict.nullable(),
    /** Attempts that have ended, until their pool has freed their allocations and written their own items. */
    endedAttempts: z.array(AttemptRecord),
    /** Members of ended attempts that may still be running, on hosts that were lost. They keep their allocations. */
    completingMembers: z.array(Assignment),
    /** Hosts on which it failed to start. */
    failedHosts: z.array(z.string()),
    /** How many of its latest attempts in a row met a fault of a device soon after they began. */
    earlyFaults: Count.optional(),
    /** When it was warned that its GPUs are idle, and in which words. */
    idleWarning: z.object({ at: Time, reason: z.string() }).optional(),
    /** The latest `Await Output` request that a host has answered. Followers watch for any change of the item. */
    outputNews: z.string().optional(),
    resuming: z.boolean(),
    resize: z
      .object({
        requestId: z.string(),
        resources: Resources,
        /** The amounts that the request named, for members that differ from `resources`. */
        named: NamedAmounts.optional(),
        /** Why a member refused. The others are going back. */
        refusal: z.string().optional(),
      })
      .nullable(),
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
      z.object({
        sequence: Count,
        state: JobState,
        reason: z.string().nullable(),
        waitedMs: Count.nullable(),
        notify: Recipients.optional(),
        /** An end has these once the job has been opened again, and so has lost its own. */
        exitCode: z.int().nullable().optional(),
        endedAt: Time.nullable().optional(),
      }),
    ),
    /** The sort key of its due row; null when no work is unfinished. */
    due: z.string().nullable(),
  }),
);
export type JobRecord = z.infer<typeof JobRecord>;

/** The account that the job is charged to, which is empty if it names none. */
export function accountOf({ account, changed }: Pick<JobRecord, "account" | "changed">): string {
  return changed?.account ?? account ?? "";
}

/** A dependency cancelled it, and it returns to the queue if the job that it waited for does. */
export function isRevivable({ state, reasonCode, rerun }: JobRecord): boolean {
  return state === "CANCELLED" && reasonCode === "DependencyNeverSatisfied" && !rerun;
}

/** A job as the handlers see it: its item, with each member joined to that member's own item. */
export interface Job extends JobRecord {
  members: Member[];
  completingMembers: Member[];
}
