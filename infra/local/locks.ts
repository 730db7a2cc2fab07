import { spawnSync } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../../shared/input-error.ts";
import { formatDuration, MINUTE_MS } from "../../shared/units.ts";
import { makePrivateDirectory } from "./private-files.ts";

export type Unlock = () => void;

const LONGEST_WAIT_MS = 5 * MINUTE_MS;

/**
 * Null if another holds the lock. `flock` locks the open file that it inherits, so the lock stays with this process
 * and the kernel frees it however the process ends.
 */
export function tryLock(path: string, kind: "exclusive" | "shared" = "exclusive"): Unlock | null {
  makePrivateDirectory(dirname(path));
  const file = openSync(path, "a", 0o600);
  const { status, error, stderr } = spawnSync("flock", ["-n", kind === "shared" ? "-s" : "-x", "3"], {
    stdio: ["ignore", "ignore", "pipe", file],
    env: { PATH: `${process.env.PATH ?? ""}:/usr/bin:/bin` },
  });
  if (status === 0) return () => closeSync(file);
  closeSync(file);
  if (error)
    throw new InputError(`a local cluster needs flock, from the package util-linux: ${error.message}`);
  if (stderr.length > 0) throw new Error(`cannot lock ${path}: ${String(stderr).trim()}`);
  return null;
}

export async function withLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  const deadline = performance.now() + LONGEST_WAIT_MS;
  let unlock = tryLock(path);
  for (; !unlock; unlock = tryLock(path)) {
    if (performance.now() > deadline)
      throw new Error(`another berth command has held ${path} for ${formatDuration(LONGEST_WAIT_MS)}`);
    await sleep(50);
  }
  try {
    return await work();
  } finally {
    unlock();
  }
}
