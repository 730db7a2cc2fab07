import type { Command } from "commander";
import { InputError } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";
import { durationFlag, type OperationFlags, operate, withOperationFlags } from "../operate.ts";

function parseProcess(text: string): { pid: number; startTicks?: number } {
  const [, pid, ticks] = /^([1-9]\d{0,6})(?:@(\d{1,15}))?$/.exec(text.trim()) ?? [];
  if (!pid) throw new InputError(`${quoted(text)} is not a process; write a pid, or PID@START`);
  return { pid: Number(pid), ...(ticks && { startTicks: Number(ticks) }) };
}

export function define(command: Command): void {
  withOperationFlags(command)
    .argument("<pid...>", "a pid, or PID@START with START from field 22 of /proc/PID/stat")
    .option("--tree", "their descendants too")
    .option("--wait <duration>", "after each of the two TERMs (default: 5s)", durationFlag("--wait"))
    .addHelpText(
      "after",
      "\nOnly for processes outside any job, of users that the host lists in terminate.users.",
    )
    .action(async (pids: string[], flags: OperationFlags & { tree?: boolean; wait?: number }) => {
      await operate(
        [{ kind: "terminate", processes: pids.map(parseProcess), tree: flags.tree, waitMs: flags.wait }],
        flags,
      );
    });
}
