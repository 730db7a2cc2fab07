import * as z from "zod";
import { HostOffer } from "../shared/host-offer.ts";
import { LIMITS } from "../shared/limits.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Count } from "../shared/topology.ts";
import { OperationRef, Spawn } from "./commands.ts";
import { HostFault, MAX_FAULTS } from "./health.ts";
import { HostName, MemberRef, PublicKey, Reason, RequestId, Time, Version } from "./names.ts";
import { OperationResult } from "./operations.ts";
import { PackedCalls } from "./relay.ts";
import { StepStatus } from "./step-status.ts";
import { ShippedOutput, Usage } from "./usage.ts";

/** What an agent reports about its host. */
export const HostProfile = onFirstUse(() =>
  z.object({
    /** Identifies the agent's journal. It is chosen at random when the journal is created. */
    incarnation: z.string().min(1).max(64),
    /** It rises whenever anything else here changes, so that the latest profile can be told from older ones. */
    revision: Count,
    offer: HostOffer,
    agentVersion: z.string(),
    /** Jobs' variables are sealed to this key. An older agent has none, and gets them in plain. */
    publicKey: PublicKey.optional(),
    /** For each driver, the version of its tool if it is offered, or else what the host lacks. */
    driverNotes: z.record(z.string(), Reason).optional(),
    /** Where other hosts of a gang reach this one. */
    address: z.string().nullable(),
    cgroups: z.enum(["v1", "v2", "none"]),
    /** Problems that do not stop jobs, such as a hung nvidia-smi or a missing controller. */
    warnings: z.array(Reason).max(100),
    /**
     * It is set while the agent wants no new jobs, and the agent clears it. An operator's drain is stored
     * separately.
     */
    drain: z
      .object({
        reason: Reason,
        /**
         * Whether the host is about to be taken away, as a spot instance can be. Its jobs are then evicted at
         * once.
         */
        evict: z.boolean(),
        /** The host can still run jobs, so it drains only if its pool's cap on self-drained hosts allows. */
        isCapped: z.literal(true).optional(),
        /** Its only trouble is that tasks of this array could not start, which may be the array's own fault. */
        array: z.string().max(256).optional(),
      })
      .nullable(),
    /** What keeps the host or any of its devices out. */
    faults: z.array(HostFault).max(MAX_FAULTS).optional(),
  }),
);
export type HostProfile = z.infer<typeof HostProfile>;

/**
 * Whose fault a failed start is. If it is the user's, the job ends. If it is the host's, the job is placed
 * elsewhere. If that is unknown, the job is held. A task on trial that its host has `declined` is placed again, and
 * may come back to that host.
 */
export const FailureClass = z.enum(["user", "host", "unknown", "declined"]);
export type FailureClass = z.infer<typeof FailureClass>;

/** How a member ended. Sent only once its cgroup is empty. */
export const MemberResult = onFirstUse(() =>
  z.object({
    /**
     * `stopped` means by a stop command, even one that came before the start. `lost` means that the exit status
     * is unknown. `output-lost` means that it exited 0, but not all that it wrote could be kept.
     */
    cause: z.enum(["exited", "out-of-memory", "timeout", "stopped", "not-started", "lost", "output-lost"]),
    /** It is set only if the cause is `not-started`. */
    failure: FailureClass.nullable(),
    /** 128 plus the signal's number if a signal ended it. */
    exitCode: z.int().nullable(),
    /** For a status above 128: that signal, or 0 if the program chose the status. Absent if the host cannot tell. */
    signal: z.int().optional(),
    reason: Reason.nullable(),
    endedAt: Time,
    /** Null if the log bucket could not be reached in time. */
    output: ShippedOutput.nullable(),
  }),
);
export type MemberResult = z.infer<typeof MemberResult>;

/** A fault of a GPU or a network port that a member used. */
export const DeviceFault = z.object({
  /** `suspect` is a fault of hardware that may have left this member unharmed. `program` is the job's own bug. */
  blame: z.enum(["hardware", "suspect", "program"]),
  reason: Reason,
});
export type DeviceFault = z.infer<typeof DeviceFault>;

const report = z.object({ version: Version, host: HostName });

/** A member's whole state. It is the answer to every `run` and `stop`, and is sent again as usage grows. */
export const MemberReport = report.extend({
  type: z.literal("member"),
  ref: MemberRef,
  /** The highest `seq` applied. */
  ack: Count,
  /** `starting` is for a slow start, such as a prologue or an image pull. */
  phase: z.enum(["starting", "running", "suspended", "stopping", "ended"]),
  /** Why the allocation in command `ack` was not applied. The member keeps its earlier allocation. */
  refusal: Reason.nullable(),
  /** Null until the member's cgroup and process exist. */
  startedAt: Time.nullable(),
  observedAt: Time,
  unenforced: z.array(Reason).max(100),
  usage: Usage,
  /** The first of each blame. */
  faults: z.array(DeviceFault).max(DeviceFault.shape.blame.options.length).optional(),
  /** It is set only in the phase `ended`, and is repeated until the agent gets a receipt. */
  result: MemberResult.nullable(),
});
export type MemberReport = z.infer<typeof MemberReport>;

/** The key of each member that a host has and that has not ended, with the highest `seq` applied to it. */
export const RollCall = z.array(z.tuple([z.string(), Count]));
export type RollCall = z.infer<typeof RollCall>;

/** Calls that a process of member `ref` makes through its agent. They are safe to repeat. */
export const RelayReport = report.extend({
  type: z.literal("relay"),
  ref: MemberRef,
  id: RequestId,
  calls: PackedCalls,
});
export type RelayReport = z.infer<typeof RelayReport>;

/** What an agent writes to the reports queue. */
export const Report = onFirstUse(() =>
  z.discriminatedUnion("type", [
    /** An agent sends this when it starts, whenever its profile changes, and in answer to `describe`. */
    report.extend({ type: z.literal("hello"), profile: HostProfile }),
    report.extend({
      type: z.literal("heartbeat"),
      incarnation: z.string(),
      revision: Count,
      jobs: Count,
      /** Only some heartbeats have one, since it costs the control plane reads. */
      rollCall: RollCall.optional(),
      /** When the latest undrain that the agent has obeyed was asked for. */
      undrainedAt: Time.optional(),
    }),
    MemberReport,
    /** Member `ref` asks for a process in member `target` of the same attempt. Safe to repeat. */
    report.extend({ type: z.literal("spawn"), ref: MemberRef, target: Count, spawn: Spawn }),
    /** The first member says that steps have started or ended. Safe to repeat. */
    report.extend({
      type: z.literal("steps"),
      ref: MemberRef,
      steps: z.array(StepStatus).max(LIMITS.stepsPerReport),
    }),
    /** Why a member could not do what a `step` command asked, or null if it has signalled the step. */
    report.extend({
      type: z.literal("step-answer"),
      ref: MemberRef,
      requestId: RequestId,
      refusal: Reason.nullable(),
    }),
    /** The answer to `await-output`. */
    report.extend({ type: z.literal("output"), ref: MemberRef, requestId: RequestId }),
    report.extend({ type: z.literal("operated"), ref: OperationRef, result: OperationResult }),
    RelayReport,
  ]),
);
export type Report = z.infer<typeof Report>;

/** The body of a message on the reports queue. */
export const ReportBatch = z.array(Report).min(1).max(100);
