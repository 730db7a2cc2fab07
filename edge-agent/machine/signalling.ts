import type { Signal, SignalTarget } from "../../events/names.ts";
import { sendSignal } from "../../shared/system/send-signal.ts";
import type { LinuxMember } from "./linux-member.ts";

/** A command that `berth` submitted is the job's work itself, where a script or an allocation only starts steps. */
function isOwnStep({ command: { spec, batch, idle } }: LinuxMember): boolean {
  return !idle && !spec.script && !batch?.submission?.command;
}

/** Sends a signal to the part of a member that Slurm's `--full`, `--batch` or neither of them would reach. */
export async function signalMember(member: LinuxMember, signal: Signal, target: SignalTarget): Promise<void> {
  if (target === "all" || (target === "steps" && isOwnStep(member))) return member.signal(signal);
  if (target === "steps") return member.steps?.signal(signal);
  if (member.command.idle) return;
  // A driver's main process is its own, such as podman, and only the driver knows how to reach the job's.
  if (member.driver?.signal) return member.signal(signal);
  const pid = member.mainPid();
  sendSignal(pid === null ? [] : [pid], signal);
}
