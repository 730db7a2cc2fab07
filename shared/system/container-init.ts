// When a container's program exits, so does its init, and the kernel kills every other process in it. A wrapper
// script dies of TERM at once, which would leave the program that it had started no time to save its work.
import { setTimeout as sleep } from "node:timers/promises";
import { groupBy } from "../batches.ts";
import { hasExited, isRunning, listProcesses, readProcFile, readStat } from "./proc.ts";
import { sendSignal } from "./send-signal.ts";

const POLL_MS = 50;

/** A process's pid in each namespace, from this process's inward. */
export function namespacePids(pid: number): string[] {
  return /^NSpid:\s+(.*)$/m.exec(readProcFile(pid, "status") ?? "")?.[1]?.split(/\s+/) ?? [];
}

/** The init of a container within a container does not count, since it may be the job's own program. */
export function isInit(pid: number): boolean {
  const ids = namespacePids(pid);
  return ids.length === 2 && ids[1] === "1";
}

/** The processes that run beneath an init, parents first. */
function processesBeneath(init: number) {
  const running = listProcesses().filter((stat) => !hasExited(stat));
  const children = groupBy(running, ({ parentPid }) => parentPid);
  const found = children.get(init) ?? [];
  for (const { pid } of found) found.push(...(children.get(pid) ?? []));
  return found;
}

/** The pids of a container's program and of all that it has started. There are none if `init` is no init. */
export function containedPids(init: number): number[] {
  return init > 0 && isInit(init) ? processesBeneath(init).map(({ pid }) => pid) : [];
}

/**
 * Stops an init at once, and then sends TERM to `terminated`. It lets the init go on when its container's other
 * processes have ended, or after `mostMs`.
 */
export async function holdOpen(
  init: number,
  mostMs = Infinity,
  terminated: readonly number[] = [],
): Promise<void> {
  const held = readStat(init);
  if (!held) return;
  sendSignal([init], "STOP");
  const until = performance.now() + mostMs;
  const isHeld = () => isRunning(held) && performance.now() < until;
  try {
    sendSignal(terminated, "TERM");
    for (let left = processesBeneath(init); left.length > 0 && isHeld(); left = processesBeneath(init))
      while (left.some(isRunning) && isHeld()) await sleep(POLL_MS);
  } finally {
    if (isRunning(held)) sendSignal([init], "CONT");
  }
}
