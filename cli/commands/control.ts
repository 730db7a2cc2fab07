import type { Command } from "commander";
import { controlJobs } from "../each-job.ts";

const DESCRIPTIONS = {
  suspend: "Freeze running jobs. Their CPUs are lent to other jobs; their memory and GPUs stay held.",
  resume: "Thaw suspended jobs, once CPUs are free for them on their hosts.",
  hold: "Keep pending jobs from starting, until they are released.",
  release: "Let held jobs start: those held by request, and those held after a fault.",
};

/** Defines one of the commands that take nothing but job ids. */
export function control(request: keyof typeof DESCRIPTIONS) {
  return {
    define(command: Command): void {
      command
        .description(DESCRIPTIONS[request])
        .argument("<id...>")
        .option("--json", "print each outcome as JSON")
        .action((ids: string[], flags: { json?: boolean }) =>
          controlJobs(ids, flags, (client, id) => client[request](id)),
        );
    },
  };
}
