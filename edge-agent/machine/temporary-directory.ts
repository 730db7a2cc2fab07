import { chownSync, mkdtempSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { codeOf, messageOf } from "../../shared/input-error.ts";
import type { UnixUser } from "../drivers/driver.ts";
import { ownUid } from "../launch/unix-users.ts";
import { sweep } from "../operations/sweep.ts";
import type { MachineContext } from "./context.ts";

/**
 * Makes a member's own directory for temporary files. Its path is kept short, since programs put sockets
 * there, and a socket's path has at most 107 bytes. Returns null if it cannot be made: most jobs need none.
 */
export function makeTemporaryDirectory(
  { config, log }: MachineContext,
  { uid, gid }: UnixUser,
): string | null {
  try {
    const path = mkdtempSync(join(config.jobs.tmpDir, "berth-job-"));
    if (uid !== ownUid) chownSync(path, uid, gid);
    return path;
  } catch (error) {
    log.warn({ error: messageOf(error) }, "cannot make a job's TMPDIR; check jobs.tmpDir");
    return null;
  }
}

export async function removeTemporaryDirectory(
  { log }: MachineContext,
  path: string | null | undefined,
): Promise<void> {
  if (!path) return;
  try {
    // Most jobs leave it empty, and this is much quicker than a sweep.
    await rmdir(path);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return;
    const result = await sweep(dirname(path), basename(path));
    if (!result.ok) log.warn({ result }, "cannot remove a job's TMPDIR");
  }
}
