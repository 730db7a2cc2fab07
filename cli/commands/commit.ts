import type { Command } from "commander";
import { type OperationFlags, operate } from "../operate.ts";

export const changeOption = [
  "-c, --change <instruction>",
  "a Containerfile instruction to apply, such as 'ENV MODE=fast'; may be repeated",
  (change: string, earlier: string[] = []) => [...earlier, change],
] as const;

export function define(command: Command): void {
  command
    .argument("<id>", "a running job that was started with --image")
    .argument("<image>", "the new image's name, such as trained:v2")
    .option(...changeOption)
    .option("--host <name>", "which of a gang's hosts; the default is its first")
    .option("--json", "print the result as JSON")
    .addHelpText("after", "\nThe image stays on that host. Run it with: berth run --image IMAGE --host HOST")
    .action(async (jobId: string, image: string, flags: OperationFlags & { change?: string[] }) => {
      await operate(
        [{ kind: "commit-container", container: { jobId }, image, changes: flags.change }],
        flags,
      );
    });
}
