import type { RunCommand, Spawn } from "../../events/commands.ts";
import type { JobSpec } from "../../events/job-spec.ts";
import type { Signal } from "../../events/names.ts";
import type { FailureClass } from "../../events/reports.ts";
import type { RunResult } from "../../shared/system/run-process.ts";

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

export interface Account {
  name: string;
  uid: number;
  gid: number;
  home: string;
  shell: string;
}

/** What a member runs: as its user, inside its cgroup, with its rlimits. */
export interface Launch {
  /** Run in turn until one fails. Empty for an idle member, and for a container's own command. */
  steps: string[][];
  /** The whole environment, resolved secrets included: never write it to disk or into an argument. */
  env: Record<string, string>;
}

export type ToolResult = RunResult;

/** A member as its driver sees it. It is rebuilt after a restart, so a driver keeps its state in `directory`. */
export interface DriverJob {
  key: string;
  command: RunCommand;
  account: Account;
  /** The agent's own: the user may enter it, and cannot add, remove or replace its entries. */
  directory: string;
  workingDirectory: string;
  /** Files that move a process into the member's cgroup; empty on a host without cgroups. */
  cgroupJoinFiles: readonly string[];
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
  | { available: true; version: string }
  /** `reason` names the missing tool and its package. An `unsuitable` one is there, so the operator is warned. */
  | { available: false; reason: string; unsuitable?: true };

/** One way of running a job other than as a plain command. */
export interface Driver {
  /** As the host's offer lists it, such as `mpi`. */
  name: string;
  /** Called when the agent starts and with each look at the hardware. Only available drivers are offered. */
  probe(): Promise<Probe>;
  /** False always for a driver that is only advertised. */
  handles(spec: JobSpec): boolean;
  /**
   * Turns the plain launch into the driver's. It may be slow, as an image pull is; the cgroup exists by now.
   * It is called for idle members too, and again with each spawn as the only step. Throws `StartFailure`.
   */
  prepare(job: DriverJob, launch: Launch, stopped: AbortSignal): Promise<Launch>;
  /** Polled while the member runs: every spawn asked for so far, with stable ids. The agent forwards them. */
  spawnRequests?(job: DriverJob): SpawnRequest[];
  /**
   * Delivers a signal, where the default of every process in the cgroup is wrong. `mainPid` is the launched
   * program, or null once it has gone; `pids` is every process of the member.
   * A stop's TERM is journalled first and asked for once; only a crash
   * between the two asks again, with `maybeSent`. KILL for the whole cgroup follows the grace period anyway.
   */
  signal?(job: DriverJob, signal: Signal, to: SignalTargets): Promise<void>;
  /** Called once the cgroup is empty, also after a failed start, and again if the agent restarts meanwhile. */
  cleanUp?(job: DriverJob): Promise<void>;
}
