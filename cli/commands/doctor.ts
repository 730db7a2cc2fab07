import type { Command } from "commander";
import { checkCluster } from "../doctor/cluster.ts";
import type { Finding } from "../doctor/finding.ts";
import { checkMachine } from "../doctor/machine.ts";
import { printJson, printLines } from "../terminal.ts";

const NAME_WIDTH = 14;

export function define(command: Command): void {
  command
    .description(
      "Check this machine and the cluster from end to end, and name what is wrong. Exits 1 if a check fails.",
    )
    .option("--job", "also run a small job and read its output")
    .option("--json", "print {ok, checks} as JSON")
    .action(async ({ job = false, json }: { job?: boolean; json?: boolean }) => {
      const checks: Finding[] = [];
      for (const source of [checkMachine(), checkCluster({ job })]) {
        for await (const finding of source) {
          checks.push(finding);
          if (!json)
            printLines([`${finding.status.padEnd(5)} ${finding.name.padEnd(NAME_WIDTH)}${finding.detail}`]);
        }
      }
      const ok = checks.every(({ status }) => status !== "fail");
      if (json) printJson({ ok, checks });
      if (!ok) process.exitCode = 1;
    });
}
