import { spawnSync } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../input-error.ts";
import { formatDuration, MINUTE_MS } from "../units.ts";
import { findSystemProgram } from "./find-program.ts";
import { makeDirectory } from "./make-directory.ts";

export type Unlock = () => void;

const MAX_WAIT_MS = 5 * MINUTE_MS;

/**
 * Locks a file, or returns null if another process holds the lock. Node cannot call flock(2), so the `flock` program
 * locks a file that this process keeps open. The kernel therefore frees the lock however this process ends, and
 * no later child inherits it.
 */
export function tryLock(path: string, kind: "exclusive" | "shared" = "exclusive"): Unlock | null {
  const flock = findSystemProgram("flock");
  if (flock === null)
    throw new InputError("flock is not installed on this host; install the package util-linux");
  makeDirectory(dirname(path), 0o700);
  const file = openSync(path, "a", 0o600);
  const { status, error, stderr } = spawnSync(flock, ["-n", kind === "shared" ? "-s" : "-x", "3"], {
    stdio: ["ignore", "ignore", "pipe", file],
    env: {},
  });
  if (status === 0) return () => closeSync(file);
  closeSync(file);
  // flock prints nothing when the lock is merely taken.
  const fault = error?.message ?? String(stderr).trim();
  if (fault) throw new Error(`cannot lock ${path}: ${fault}`);
  return null;
}

/** Waits for an exclusive lock, and holds it while `work` runs. */
export async function withLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + MAX_WAIT_MS;
  let unlock = tryLock(path);
  for (; !unlock; unlock = tryLock(path)) {
    if (performance.now() > deadline)
      throw new Error(`another berth command has held ${path} for ${formatDuration(MAX_WAIT_MS)}`);
    await sleep(50);
  }
  try {
    return await work();
  } finally {
    unlock();
  }
}
