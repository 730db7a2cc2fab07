import { codeOf } from "../input-error.ts";
import { type SignalName, signalNumber } from "../signals.ts";

/** A process that has already ended is skipped. */
export function sendSignal(pids: readonly number[], signal: SignalName): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signalNumber(signal));
    } catch (error) {
      if (codeOf(error) !== "ESRCH") throw error;
    }
  }
}
