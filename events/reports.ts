import * as z from "zod";
import { HostOffer } from "../shared/host-offer.ts";
import { Count } from "../shared/topology.ts";
import { OperationRef, Spawn } from "./commands.ts";
import { HostName, MemberRef, Reason, Time, Version } from "./names.ts";
import { OperationResult } from "./operations.ts";
import { ShippedOutput, Usage } from "./usage.ts";

/** All that a host says of itself. */
export const HostProfile = z.object({
  /** Chosen at random when the journal is created. */
  incarnation: z.string().min(1).max(64),
  /** Journalled, and raised whenever anything else here changes. */
  revision: Count,
  offer: HostOffer,
  agentVersion: z.string(),
  /** By driver: its tool's version if it is offered, or else what the host lacks. */
  driverNotes: z.record(z.string(), Reason).optional(),
  /** Where other hosts of a gang reach this one. */
  address: z.string().nullable(),
  cgroups: z.enum(["v1", "v2", "none"]),
  /** Troubles that do not stop jobs, such as a hung nvidia-smi or a missing controller. */
  warnings: z.array(Reason).max(100),
  /** Set while the agent wants no new jobs. It clears this itself; an operator's drain is apart from it. */
  drain: z
    .object({
      reason: Reason,
      /** When the host will be taken away, as a spot instance is. Its jobs are evicted at once. */
      evict: z.boolean(),
    })
    .nullable(),
});
export type HostProfile = z.infer<typeof HostProfile>;

/** Whose fault a failed start is: the user's ends the job, the host's places it elsewhere, an unknown one holds it. */
export const FailureClass = z.enum(["user", "host", "unknown"]);
export type FailureClass = z.infer<typeof FailureClass>;

/** How a member ended. Sent only once its cgroup is empty. */
export const MemberResult = z.object({
  /** `stopped` is by a stop command, also one that came before the start; `lost` has no known exit status. */
  cause: z.enum(["exited", "out-of-memory", "timeout", "stopped", "not-started", "lost"]),
  /** For `not-started` alone. */
  failure: FailureClass.nullable(),
  /** 128 plus the signal's number if a signal ended it. */
  exitCode: z.int().nullable(),
  reason: Reason.nullable(),
  endedAt: Time,
  /** Null if the log bucket could not be reached in time. */
  output: ShippedOutput.nullable(),
});
export type MemberResult = z.infer<typeof MemberResult>;

const report = z.object({ version: Version, host: HostName });

/** A member's whole state: the answer to every `run` and `stop`, and sent again as usage grows. */
export const MemberReport = report.extend({
  type: z.literal("member"),
  ref: MemberRef,
  /** The highest `seq` applied. */
  ack: Count,
  /** `starting` is for a slow start, such as a prologue or an image pull. */
  phase: z.enum(["starting", "running", "suspended", "stopping", "ended"]),
  /** Why the allocation in command `ack` was not applied; the one before it stands. */
  refusal: Reason.nullable(),
  /** Null until the member's cgroup and process exist. */
  startedAt: Time.nullable(),
  observedAt: Time,
  unenforced: z.array(Reason).max(100),
  usage: Usage,
  /** Set in phase `ended` alone, and repeated until its receipt comes. */
  result: MemberResult.nullable(),
});
export type MemberReport = z.infer<typeof MemberReport>;

/** What an agent writes to the reports queue. */
export const Report = z.discriminatedUnion("type", [
  /** Sent at start, on every change and on `describe`. */
  report.extend({ type: z.literal("hello"), profile: HostProfile }),
  report.extend({ type: z.literal("heartbeat"), incarnation: z.string(), revision: Count, jobs: Count }),
  MemberReport,
  /** Member `ref` asks for a process in member `target` of the same attempt. Safe to repeat. */
  report.extend({ type: z.literal("spawn"), ref: MemberRef, target: Count, spawn: Spawn }),
  report.extend({ type: z.literal("operated"), ref: OperationRef, result: OperationResult }),
]);
export type Report = z.infer<typeof Report>;

/** The body of a message on the reports queue. */
export const ReportBatch = z.array(Report).min(1).max(100);
