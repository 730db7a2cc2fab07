import type { OperateCommand, RunCommand, Spawn } from "../../events/commands.ts";
import type { Signal } from "../../events/names.ts";
import type { OperationResult } from "../../events/operations.ts";
import type { FailureClass, HostProfile, MemberResult } from "../../events/reports.ts";
import type { ShippedOutput, Usage } from "../../events/usage.ts";
import type { Allocation } from "../../shared/allocation.ts";
import type { Log } from "../../shared/log.ts";

export type Cancel = () => void;

export interface Clock {
  now(): number;
  /** May call back early, so check the time again. */
  after(ms: number, callback: () => void): Cancel;
}

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

/** The journal's files. What was appended survives a power cut only once `sync` has returned. */
export interface Disk {
  list(): string[];
  read(name: string): string | null;
  /** May write a part and then throw, as on a full disk. */
  append(name: string, text: string): void;
  sync(name: string): Promise<void>;
  /** All or nothing, and durable once it returns. */
  replace(name: string, text: string): Promise<void>;
  remove(name: string): void;
}

export interface Delivery {
  body: string;
  handle: string;
}

/** The host's queue and the reports queue. Any call may fail, and is tried again. */
export interface Link {
  /** A long poll. */
  receive(): Promise<Delivery[]>;
  remove(handles: readonly string[]): Promise<void>;
  send(body: string): Promise<void>;
}

export interface Started {
  startedAt: number;
  unenforced: string[];
}

export interface NotStarted {
  failure: FailureClass;
  reason: string;
  /** What a shell would give, where the program itself is at fault. */
  exitCode?: number;
}

export interface Exit {
  /** Null if the launcher died without recording it. */
  code: number | null;
  at: number;
  /** Such as which step failed. */
  detail: string | null;
}

export type HostDescription = Omit<HostProfile, "incarnation" | "revision">;

export interface MachineEvents {
  exited(key: string): void;
  spawnAsked(key: string, target: number, spawn: Spawn): void;
}

/** The kernel, as members see it. Members are named by `memberKey`; one that it has never seen is empty. */
export interface Machine {
  readonly bootId: string;
  listen(events: MachineEvents): void;
  describe(): Promise<HostDescription>;
  /** Every member that has a cgroup, whether or not the journal knows it. */
  list(): string[];
  /** Settles once the program runs, or is sure not to. `stopped` cuts a slow start short. */
  start(command: RunCommand, stopped: AbortSignal): Promise<Started | NotStarted>;
  /** Takes up a member after a restart. Null if there is no sign that its program was ever started. */
  adopt(command: RunCommand, allocation: Allocation): Promise<Started | null>;
  /** Null while the program runs. An idle member exits only if a spawn fails. */
  exitOf(key: string): Exit | null;
  hasProcesses(key: string): boolean;
  /** `cpuPercent` is left to the caller. */
  usage(key: string): Usage;
  /** A refusal has changed nothing. */
  reshape(key: string, allocation: Allocation): Promise<{ refusal: string } | { unenforced: string[] }>;
  /** Pins every member that holds no CPUs to these, now and from now on. */
  share(cpus: readonly number[]): void;
  freeze(key: string, frozen: boolean): Promise<void>;
  signal(key: string, signal: Signal): Promise<void>;
  /** A stop's TERM. `maybeSent` says that an agent died while about to send it. */
  terminate(key: string, maybeSent: boolean): Promise<void>;
  spawn(key: string, spawn: Spawn): Promise<void>;
  /** KILLs for a bounded time. Returns what would not die, or null once all is gone and the exit recorded. */
  kill(key: string): Promise<string | null>;
  /** Adds `note` to the job's stderr, runs the epilogue, and ships output for a bounded time. */
  finish(key: string, result: MemberResult, note: string | null): Promise<ShippedOutput | null>;
  /** Removes an empty member's cgroup. */
  remove(key: string): Promise<void>;
  /** Removes old job directories, other than those in use. */
  sweep(inUse: (key: string) => boolean): Promise<void>;
  operate(command: OperateCommand): Promise<OperationResult>;
}

export interface Settings {
  host: string;
  heartbeatMs: number;
  /** For a job that names no grace period. */
  graceMs: number;
  /** The longest time between two usage reports of a running member; null sends only the final one. */
  usageMs: number | null;
  /** How often to look at the hardware again. */
  discoveryMs: number;
  /** How often to look for orphans. */
  healthMs: number;
  /** How long a host that drained itself must stay clean before it takes jobs again; null, until a restart. */
  healAfterMs: number | null;
}

export interface Ports {
  clock: Clock;
  disk: Disk;
  link: Link;
  machine: Machine;
  log: Log;
  newIncarnation(): string;
}
