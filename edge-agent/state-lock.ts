import { spawnSync } from "node:child_process";
import { openSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../shared/input-error.ts";
import { findTool, missingTool } from "./launch/tools.ts";

/** Holds the state directory until this process ends, however it ends. No child inherits the lock. */
export function lockStateDirectory(stateDir: string): void {
  const flock = findTool("flock");
  if (flock === null) throw new InputError(missingTool("flock"));
  const file = openSync(join(stateDir, "lock"), "a", 0o600);
  // The lock belongs to the open file, which stays open here after flock has exited.
  if (spawnSync(flock, ["-n", "3"], { stdio: ["ignore", "ignore", "ignore", file] }).status !== 0) {
    throw new InputError(`another agent is using ${stateDir}; stop it, or give this one its own stateDir`);
  }
}
