import type { RunCommand, Spawn } from "../../events/commands.ts";
import type { JobSpec } from "../../events/job-spec.ts";
import type { Signal } from "../../events/names.ts";
import type { FailureClass } from "../../events/reports.ts";
import type { RunResult } from "../../shared/system/run-process.ts";
import type { Gpu } from "../../shared/topology.ts";

/** Why a member cannot start, and whose fault that is. Any other error counts as `unknown`. */
export class StartFailure extends Error {
  override name = "StartFailure";

  constructor(
    readonly failure: FailureClass,
    reason: string,
    readonly exitCode?: number,
  ) {
    super(reason);
  }
}

export interface UnixUser {
  name: string;
  uid: number;
  gid: number;
  home: string;
  shell: string;
}

/** What a member runs: as its user, inside its cgroup, with its rlimits. */
export interface Launch {
  /**
   * Commands to run in turn until one fails. It is empty for an idle member, and to run an image's own
   * command.
   */
  steps: string[][];
  /** The whole environment, resolved secrets included: never write it to disk or into an argument. */
  env: Record<string, string>;
}

export type ToolResult = RunResult;

/** A member as its driver sees it. It is rebuilt after a restart, so a driver keeps its state in `directory`. */
export interface DriverJob {
  key: string;
  command: RunCommand;
  unixUser: UnixUser;
  /** The agent owns this directory. The user may enter it, but cannot add, remove or replace its entries. */
  directory: string;
  /** It is `directory`, unless that is under /run, where no program may be run. The user may not reach it. */
  agentDirectory: string;
  workingDirectory: string;
  /** The job's own grace period, or else the host's. */
  graceMs: number;
  /** Files that move a process into the member's cgroup; empty on a host without cgroups. */
  cgroupJoinFiles: readonly string[];
  /** The cgroup's file that counts kills for memory, if one of those is to end the chain of steps. */
  fatalOomCounter: string | null;
  hostGpus: readonly Gpu[];
  pids(): readonly number[];
  hasHadStepContainers(): boolean;
  isSuspended(): boolean;
  /** Moves a process that a daemon started into the member's cgroup, and onto its CPUs. */
  takeIn(pid: number): Promise<void>;
  /** Keeps the member frozen until `work` is done, without suspending it. */
  whilePaused<T>(work: () => Promise<T>): Promise<T>;
  /** Makes a file in `directory` that the user owns, and returns its path. */
  createFile(name: string, content: string, mode: number): string;
  /** Makes a directory in `directory` that the user owns. The agent must never open anything under it. */
  createDirectory(name: string): string;
  /** Runs a tool as the user, outside the cgroup, with only HOME, USER, LOGNAME, PATH and `env` set. */
  runAsUser(
    argv: readonly string[],
    options: { timeoutMs: number; env?: Record<string, string>; signal?: AbortSignal },
  ): Promise<ToolResult>;
}

export interface SpawnRequest {
  /** The member of the same attempt that is to run it. */
  target: number;
  spawn: Spawn;
}

export interface SignalTargets {
  mainPid: number | null;
  pids: readonly number[];
  maybeSent: boolean;
}

export type Probe =
  /** `withoutGpus` says why its jobs cannot have GPUs here. */
  | { available: true; version: string; withoutGpus?: string | undefined }
  /**
   * `reason` names the missing tool and its package. `unsuitable` means that the tool is there but cannot be
   * used, which earns the operator a warning.
   */
  | { available: false; reason: string; unsuitable?: true };

/** One way of running a job other than as a plain command. */
export interface Driver {
  /** As the host's offer lists it, such as `mpi`. */
  name: string;
  /** Is called when the agent starts and at each hardware discovery. Only available drivers are offered. */
  probe(): Promise<Probe>;
  /** Whether this driver runs the job. A driver that is only listed in the offer always returns false. */
  handles(spec: JobSpec): boolean;
  /**
   * Turns the plain launch into the driver's. It may be slow, as an image pull is; the cgroup exists by now.
   * It is called for idle members too, and again with each spawn as the only step. Throws `StartFailure`.
   */
  prepare(job: DriverJob, launch: Launch, stopped: AbortSignal): Promise<Launch>;
  /** Polled while the member runs: every spawn asked for so far, with stable ids. The agent forwards them. */
  spawnRequests?(job: DriverJob): SpawnRequest[];
  /**
   * Delivers a signal, for a driver whose processes must not all get it. `mainPid` is the launched program,
   * or null once that has exited, and `pids` is every process of the member. The TERM of a stop is asked for
   * once, or after a crash a second time with `maybeSent`. The whole cgroup gets KILL after the grace period
   * in any case.
   */
  signal?(job: DriverJob, signal: Signal, to: SignalTargets): Promise<void>;
  /** Whether a process was killed for memory in a cgroup beneath the member's that has since been removed. */
  hadOomKill?(job: DriverJob): Promise<boolean>;
  /** Called once the cgroup is empty, also after a failed start, and again if the agent restarts meanwhile. */
  cleanUp?(job: DriverJob): Promise<void>;
}
