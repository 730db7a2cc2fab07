import * as z from "zod";
import { Allocation } from "../shared/allocation.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Count } from "../shared/topology.ts";
import { BatchFields } from "./batch-fields.ts";
import { AcceptedSpec, SoftLimits, Umask } from "./job-spec.ts";
import {
  Argv,
  HostName,
  MemberRef,
  PoolName,
  Reason,
  RequestId,
  Signal,
  SignalTarget,
  TenantName,
  Time,
  Version,
} from "./names.ts";
import { Operation } from "./operations.ts";
import { ReadOutput } from "./usage.ts";

/** What a tenant may use. A user of `*` allows any user, and an empty prefix allows any secret. */
export const Grant = z.object({ users: z.array(z.string()), secretPrefixes: z.array(z.string()) });
export type Grant = z.infer<typeof Grant>;

export function grantsUser({ users }: Pick<Grant, "users">, user: string): boolean {
  return users.includes(user) || users.includes("*");
}

/** `{user}` in a prefix stands for the job's user, so that each user can have secrets of their own. */
export function grantsSecret(
  { secretPrefixes }: Pick<Grant, "secretPrefixes">,
  name: string,
  user: string,
): boolean {
  return secretPrefixes.some((prefix) => name.startsWith(prefix.split("{user}").join(user)));
}

export const Peer = z.object({
  host: HostName,
  address: z.string().nullable(),
  cpus: Count,
  /** These two are given only where the job has several members. */
  gpus: Count.optional(),
  memoryBytes: Count.optional(),
  /** How many of the job's tasks it was given room for, if the job counted tasks. */
  tasks: Count.optional(),
  /** Which component of a heterogeneous job it belongs to, counted from 0. */
  hetGroup: Count.optional(),
});
export type Peer = z.infer<typeof Peer>;

/** A process that one member asked to have started in another, such as MPI's daemon. */
export const Spawn = z.object({ id: RequestId, argv: Argv });
export type Spawn = z.infer<typeof Spawn>;

const memberCommand = z.object({
  version: Version,
  ref: MemberRef,
  /** Of all the commands for one member, the one with the highest number wins. */
  seq: Count.min(1),
  /**
   * Names the agent's journal at the time of placement. An agent that has a different journal reports the
   * member as lost.
   */
  incarnation: z.string(),
  /** The host has answered an earlier command. So if it does not know the member, it has lost it. */
  answered: z.boolean().optional(),
});

/** The whole desired state of a member that should exist. */
export const RunCommand = memberCommand.extend({
  type: z.literal("run"),
  spec: AcceptedSpec,
  /**
   * The job's variables and secrets, sealed to the host's key, in place of `spec.env`. The agent keeps the first
   * that it gets, so this is empty once the member has started.
   */
  sealedEnv: z.string().optional(),
  /** Why the job's variables or secrets cannot be had. A member that has not got them fails with this reason. */
  cannotStart: Reason.optional(),
  /**
   * The spec's `umask` and `softLimits`. They travel here because nearly every job has them, and an older agent
   * refuses a spec with a field that it does not know.
   */
  shell: z.object({ umask: Umask.optional(), softLimits: SoftLimits.optional() }).optional(),
  batch: BatchFields.optional(),
  /** The job's number and, for a task, its array's. A job from before there were numbers has none. */
  number: Count.optional(),
  arrayNumber: Count.optional(),
  /** The pool that placed it. */
  pool: PoolName.optional(),
  grant: Grant,
  /** Tells this job from an earlier one that had the same id. */
  submitId: z.string().optional(),
  /** Ship all of the output, whatever the host's cap. */
  wholeOutput: z.boolean().optional(),
  /** Tag the stored output with this user's name, which lets that user's role read it. */
  outputReader: z.string().optional(),
  /** The pool keeps the host in service although it is sick, so its checks must not stop a gang. */
  despiteFaults: z.literal(true).optional(),
  /** The host may decline this task if its array's first tasks all fail there at once. */
  isOnTrial: z.literal(true).optional(),
  allocation: Allocation,
  suspended: z.boolean(),
  /**
   * An idle member runs no program. It keeps its cgroup for spawns and attached sessions until it is stopped.
   */
  idle: z.boolean(),
  /** Every member of the attempt, in order. */
  peers: z.array(Peer),
  /** Each is delivered once, and only if its `seq` is above the last one applied. */
  signals: z.array(z.object({ seq: Count, signal: Signal, target: SignalTarget.optional() })),
  /** Each is started once. */
  spawns: z.array(Spawn),
});
export type RunCommand = z.infer<typeof RunCommand>;

/** A stop is final: no later `run` starts this member, whatever its `seq`. */
export const StopCommand = memberCommand.extend({
  type: z.literal("stop"),
  /** Null means the job's own grace period. */
  graceMs: Count.nullable(),
  /** The job first gets its warning signal, and TERM follows this much later. A stop without this ends that wait. */
  warningMs: Count.optional(),
});
export type StopCommand = z.infer<typeof StopCommand>;

export const OperationRef = z.object({ tenant: TenantName.nullable(), requestId: RequestId });
export type OperationRef = z.infer<typeof OperationRef>;

export const OperateCommand = z.object({
  version: Version,
  type: z.literal("operate"),
  ref: OperationRef,
  /** False for a tenant's own request, which may touch only that tenant's jobs. */
  byOperator: z.boolean(),
  requestedAt: Time,
  operation: Operation,
});
export type OperateCommand = z.infer<typeof OperateCommand>;

/** One part of the packed answer to the calls that an agent relayed for a job. */
export const RelayedCommand = z.object({
  version: Version,
  type: z.literal("relayed"),
  id: RequestId,
  /** It is the same in all the parts of one answer. */
  answerId: z.string(),
  part: Count,
  parts: Count.min(1),
  text: z.string(),
});
export type RelayedCommand = z.infer<typeof RelayedCommand>;

/** Asks a member to connect to a step's caller, or the first member to signal a step. It is safe to repeat. */
export const StepCommand = z.object({
  version: Version,
  type: z.literal("step"),
  ref: MemberRef,
  requestId: RequestId,
  action: z.discriminatedUnion("type", [
    z.object({ type: z.literal("invite"), sealed: z.string() }),
    z.object({ type: z.literal("signal"), step: Count, signal: Signal }),
  ]),
});
export type StepCommand = z.infer<typeof StepCommand>;

/** Asks for one `output` report, once the member has shipped more than `read`. It is safe to repeat. */
export const AwaitOutputCommand = z.object({
  version: Version,
  type: z.literal("await-output"),
  ref: MemberRef,
  requestId: RequestId,
  read: ReadOutput,
});
export type AwaitOutputCommand = z.infer<typeof AwaitOutputCommand>;

/** What an agent reads from its queue. */
export const Command = onFirstUse(() =>
  z.discriminatedUnion("type", [
    RunCommand,
    StopCommand,
    /** Says that a member's result is stored, so the agent may stop repeating it. */
    z.object({ version: Version, type: z.literal("receipt"), ref: MemberRef }),
    /**
     * Asks for a `hello`. `revision` is the one on record, and is given only if the agent's own has fallen
     * below it.
     */
    z.object({ version: Version, type: z.literal("describe"), revision: Count.optional() }),
    /** An operator has undrained the host, so the agent forgets its faults and checks afresh. */
    z.object({ version: Version, type: z.literal("undrain"), requestedAt: Time }),
    /**
     * This is sent again until a result comes. The agent answers a repeat from its journal, without running it
     * again.
     */
    OperateCommand,
    RelayedCommand,
    StepCommand,
    AwaitOutputCommand,
  ]),
);
export type Command = z.infer<typeof Command>;
