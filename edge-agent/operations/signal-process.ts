import { closeSync, openSync } from "node:fs";
import { constants } from "node:os";
import { codeOf } from "../../shared/input-error.ts";
import { isRunning, type ProcessId } from "../../shared/system/proc.ts";

/** The same on every architecture, from Linux 5.1. */
const PIDFD_SEND_SIGNAL = 424;

type Send = (descriptor: number, signal: number) => boolean;
let sender: Promise<Send> | undefined;

async function loadSender(): Promise<Send> {
  const { default: koffi } = await import("koffi");
  const syscall = koffi.load("libc.so.6").func("long syscall(long, long, long, void *, long)");
  return (descriptor, signal) => syscall(PIDFD_SEND_SIGNAL, descriptor, signal, null, 0) === 0;
}

/**
 * Signals exactly that process, and returns false if it has gone. It signals through a descriptor, which
 * cannot come to mean a later process with the same pid. On older kernels it checks again and uses a plain
 * `kill`.
 */
export async function signalProcess(target: ProcessId, signal: NodeJS.Signals): Promise<boolean> {
  sender ??= loadSender().catch(() => () => false);
  const send = await sender;
  let descriptor: number | undefined;
  try {
    descriptor = openSync(`/proc/${target.pid}`, "r");
    if (isRunning(target) && send(descriptor, constants.signals[signal])) return true;
    return isRunning(target) && process.kill(target.pid, signal);
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ESRCH") return false;
    throw error;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
