import { type ChildProcess, spawn } from "node:child_process";
import {
  closeSync,
  fstatSync,
  openSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { codeOf } from "../../shared/input-error.ts";
import { bootId, isRunning, type ProcessId, readStat } from "../../shared/system/proc.ts";
import { MiB, SECOND_MS } from "../../shared/units.ts";
import { readJson, writePrivateJson } from "./private-files.ts";

/** The files of a process that outlives the command that starts it. */
export interface Daemon {
  record: string;
  log: string;
}

const DaemonRecord = z.object({
  version: z.literal(1),
  pid: z.int(),
  startTicks: z.int(),
  bootId: z.string(),
});
const ROTATE_ABOVE_BYTES = 8 * MiB;
const STOP_WITHIN_MS = 20 * SECOND_MS;

/** The two programs are built side by side. */
export function programPath(name: "berth" | "berth-agent"): string {
  return join(dirname(realpathSync(process.argv[1] ?? "")), `${name}.js`);
}

export function runningProcess({ record }: Daemon): ProcessId | null {
  const found = readJson(record, DaemonRecord);
  return found && found.bootId === bootId() && isRunning(found) ? found : null;
}

export interface StartedDaemon {
  child: ChildProcess;
  /** Returns the last lines that it has logged since it started. */
  logTail(): string;
}

/**
 * Starts a process in its own session, so that no signal from the terminal reaches it. With `ipc` it can send
 * messages back.
 */
export function startDaemon(daemon: Daemon, args: string[], { ipc = false, env = {} } = {}): StartedDaemon {
  if ((statSync(daemon.log, { throwIfNoEntry: false })?.size ?? 0) > ROTATE_ABOVE_BYTES)
    renameSync(daemon.log, `${daemon.log}.1`);
  const log = openSync(daemon.log, "a", 0o600);
  const from = fstatSync(log).size;
  const child = spawn(process.execPath, args, {
    detached: true,
    cwd: "/",
    env: { ...process.env, ...env },
    stdio: ipc ? ["ignore", log, log, "ipc"] : ["ignore", log, log],
  });
  closeSync(log);
  child.unref();
  const stat = child.pid === undefined ? null : readStat(child.pid);
  if (stat)
    writePrivateJson(daemon.record, {
      version: 1,
      pid: stat.pid,
      startTicks: stat.startTicks,
      bootId: bootId(),
    });
  const logTail = () =>
    readFileSync(daemon.log).subarray(from).toString().trim().split("\n").slice(-8).join("\n");
  return { child, logTail };
}

async function signalAndWait(target: ProcessId, signal: NodeJS.Signals): Promise<boolean> {
  try {
    if (isRunning(target)) process.kill(target.pid, signal);
  } catch (error) {
    if (codeOf(error) !== "ESRCH") throw error;
  }
  const deadline = performance.now() + STOP_WITHIN_MS;
  while (isRunning(target) && performance.now() < deadline) await sleep(10);
  return !isRunning(target);
}

/** Sends TERM, then KILL. Returns false if the process survives both. */
export async function stopProcess(target: ProcessId): Promise<boolean> {
  return (await signalAndWait(target, "SIGTERM")) || signalAndWait(target, "SIGKILL");
}

export async function stopDaemon(daemon: Daemon): Promise<void> {
  const target = runningProcess(daemon);
  if (target && !(await stopProcess(target)))
    throw new Error(`process ${target.pid} does not end, even on KILL; see ${daemon.log}`);
  rmSync(daemon.record, { force: true });
}
