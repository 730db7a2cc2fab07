import type { Signal } from "../../events/names.ts";
import { codeOf } from "../../shared/input-error.ts";

/** A process that has already ended is skipped. */
export function sendSignal(pids: readonly number[], signal: Signal | "URG"): void {
  for (const pid of pids) {
    try {
      process.kill(pid, `SIG${signal}`);
    } catch (error) {
      if (codeOf(error) !== "ESRCH") throw error;
    }
  }
}
