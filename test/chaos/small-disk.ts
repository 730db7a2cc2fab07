import { appendFileSync, mkdirSync, mkdtempSync, rmdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execaSync } from "execa";

const BLOCK = Buffer.alloc(1024 * 1024);

/** A tmpfs that can be filled to its last byte. */
export class SmallDisk {
  #spells = [];

  constructor(path, megabytes) {
    mkdirSync(path, { recursive: true });
    execaSync("mount", ["-t", "tmpfs", "-o", `size=${megabytes}m,mode=0711`, "berth-test", path]);
    this.path = path;
    this.ballast = join(path, "ballast");
  }

  /** Takes up again whatever has been freed since the last call. */
  fill() {
    if (this.#spells.at(-1)?.until !== Infinity) this.#spells.push({ from: Date.now(), until: Infinity });
    try {
      for (;;) appendFileSync(this.ballast, BLOCK);
    } catch (error) {
      if (error.code !== "ENOSPC") throw error;
    }
  }

  free() {
    rmSync(this.ballast, { force: true });
    for (const spell of this.#spells) spell.until = Math.min(spell.until, Date.now());
  }

  wasFullBetween(start, end) {
    return this.#spells.some(({ from, until }) => from <= end && start <= until);
  }

  remove() {
    execaSync("umount", ["--lazy", this.path]);
  }
}

/** Why no such disk can be made here, for `describeUnless`; false if one can. */
export function cannotMount() {
  const path = mkdtempSync(join(tmpdir(), "berth-mount-"));
  try {
    new SmallDisk(path, 1).remove();
    return false;
  } catch (error) {
    return `a tmpfs cannot be mounted: ${error.stderr || error.message}`;
  } finally {
    rmdirSync(path);
  }
}
