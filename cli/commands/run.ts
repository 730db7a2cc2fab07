import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { berthHome, configPath } from "../../client/config.ts";
import type { Lease } from "../../infra/local/lease.ts";
import { InputError } from "../../shared/input-error.ts";
import { defineJobFlags, type JobFlags, printDryRun } from "../job-flags.ts";
import { note } from "../terminal.ts";

const PRIVATE_CLUSTER =
  'no cluster is running, so a private one was started on this machine for this job; "berth local up --detach" keeps one, and "berth connect" joins a shared one';

/** Starts the local cluster, unless it runs already or another cluster is configured. */
async function leaseCluster(home: string): Promise<Lease | undefined> {
  if (existsSync(configPath(home)) && !existsSync(join(home, "local"))) return undefined;
  return (await import("../../infra/local/lease.ts")).leaseLocalCluster(home);
}

export function define(command: Command): void {
  const readJob = defineJobFlags(command);
  command
    .description(
      "Submit a job, stream its output, and exit with its status. Ctrl-C cancels it. Its stdin is empty. With no cluster, a local one is started for the job.",
    )
    .option("--json", "with --dry-run, print the normalised job")
    .addHelpText("after", "\nExample:\n  berth run --cpus 2 --mem 4G --time 10m -- make -j2")
    .action(async (_: string[], { dryRun, json }: JobFlags) => {
      const job = await readJob();
      if (dryRun) return printDryRun(job, json);
      if (json)
        throw new InputError(
          'stdout is the job\'s, so --json needs --dry-run; "berth submit" and "berth wait" take it',
        );
      const [{ Interrupts, runInForeground }, { withClient }] = await Promise.all([
        import("../foreground.ts"),
        import("../connect.ts"),
      ]);
      const interrupts = new Interrupts();
      const lease = await leaseCluster(berthHome());
      if (lease?.started) note(PRIVATE_CLUSTER);
      try {
        process.exitCode = await withClient((client) => runInForeground(client, job, interrupts));
      } finally {
        await lease?.release();
      }
    });
}
