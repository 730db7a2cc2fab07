import * as z from "zod";
import { Grant, Spawn } from "../events/commands.ts";
import { AcceptedSpec } from "../events/job-spec.ts";
import { JobRef, Signal, Time } from "../events/names.ts";
import { MemberReport, MemberResult } from "../events/reports.ts";
import { Usage } from "../events/usage.ts";
import { Allocation } from "../shared/allocation.ts";
import { JobArray } from "../shared/job-array.ts";
import { FinalState, JobState } from "../shared/job-state.ts";
import { Resources } from "../shared/resources.ts";
import { Count } from "../shared/topology.ts";

/** Written once, apart from the job item so that the item stays small. An array's tasks share it. */
export const SpecRecord = z.object({ spec: AcceptedSpec, grant: Grant });
export type SpecRecord = z.infer<typeof SpecRecord>;

export const Member = z.object({
  attempt: Count,
  index: Count,
  host: z.string(),
  pool: z.string(),
  incarnation: z.string(),
  /** The latest of its host's journals that has been asked about it. */
  askedOf: z.string(),
  address: z.string().nullable(),
  idle: z.boolean(),
  allocation: Allocation,
  /** A resize that the agent has not answered yet. */
  proposed: Allocation.nullable(),
  /** Frozen, with its CPUs free for others. */
  lent: z.boolean(),
  desired: z.enum(["run", "suspend", "stop"]),
  graceMs: Count.nullable(),
  seq: Count,
  ack: Count,
  signals: z.array(z.object({ seq: Count, signal: Signal })),
  spawns: z.array(Spawn),
  phase: MemberReport.shape.phase,
  startedAt: Time.nullable(),
  observedAt: Time,
  unenforced: z.array(z.string()),
  usage: Usage.nullable(),
  result: MemberResult.nullable(),
  /** Its host is lost, and the job does not wait for its result. */
  abandoned: z.boolean(),
  /** Its allocation is off the ledger. */
  released: z.boolean(),
});
export type Member = z.infer<typeof Member>;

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

export const ArrayProgress = z.object({
  array: JobArray,
  /** How many tasks have been taken, in order. */
  taken: Count,
  /** Indexes taken and not yet ended. */
  active: z.array(Count),
  /** Those of `active` whose own items may not exist yet. */
  unborn: z.array(Count),
  ended: z.partialRecord(FinalState, Count),
});
export type ArrayProgress = z.infer<typeof ArrayProgress>;

export const JobRecord = JobRef.extend({
  /** The submit request that made it. Null for the tombstone of a cancel that came first. */
  submitId: z.string().nullable(),
  name: z.string(),
  user: z.string(),
  state: JobState,
  reason: z.string().nullable(),
  exitCode: z.int().nullable(),
  submittedAt: Time,
  startedAt: Time.nullable(),
  endedAt: Time.nullable(),

  // These stand in for the spec's, since a request can change them.
  priority: z.int(),
  timeLimitMs: Count.nullable(),
  resources: Resources,

  memberCount: Count,
  requeue: z.boolean(),
  /** The one pool that may place it, and since when. */
  pool: z.string(),
  poolSince: Time,
  /** Its dependencies are met. */
  ready: z.boolean(),
  /** Other jobs depend on it, and have rows that say which. */
  hasWaiters: z.boolean(),
  tasks: ArrayProgress.nullable(),

  attempt: Count,
  members: z.array(Member),
  /** Members of earlier attempts that still hold resources. */
  leftovers: z.array(Member),
  verdict: Verdict.nullable(),
  /** Hosts on which it failed to start. */
  failedHosts: z.array(z.string()),
  resuming: z.boolean(),
  resize: z.object({ requestId: z.string(), resources: Resources }).nullable(),
  /** The latest control requests, to know a repeat and to answer the sender. */
  requests: z.array(RequestOutcome),

  /** `ticket` rises with each change that its pool must see; `seen` is the last that it did. */
  ticket: Count,
  seen: Count,
  /** Its pending row, which is valid only while the tickets match. */
  queued: z.object({ pool: z.string(), resourceClass: z.string(), ticket: Count }).nullable(),
  /** Changes of state so far, and those not yet on the bus. */
  sequence: Count,
  outbox: z.array(
    z.object({ sequence: Count, state: JobState, reason: z.string().nullable(), waitedMs: Count.nullable() }),
  ),
  /** The sort key of the due row that brings the tick here; null when nothing is left to follow up. */
  due: z.string().nullable(),
});
export type JobRecord = z.infer<typeof JobRecord>;
