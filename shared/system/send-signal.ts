import type { Signal } from "../../events/names.ts";
import { codeOf } from "../input-error.ts";
import { signalNumber } from "../signals.ts";

/** A process that has already ended is skipped. */
export function sendSignal(pids: readonly number[], signal: Signal): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signalNumber(signal));
    } catch (error) {
      if (codeOf(error) !== "ESRCH") throw error;
    }
  }
}
