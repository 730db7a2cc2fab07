import { readFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../shared/input-error.ts";
import type { DriverJob } from "./driver.ts";

/** A file that a driver left in the member's directory, or null if it has left none. */
export function readState(job: DriverJob, name: string): string | null {
  try {
    return readFileSync(join(job.directory, name), "utf8");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return null;
    throw error;
  }
}
