import type { Command } from "commander";
import { JobExpired } from "../../client/errors.ts";
import { withSiteLabels } from "../../client/job-input/site-labels.ts";
import { mapLimited } from "../../shared/batches.ts";
import { LIMITS } from "../../shared/limits.ts";
import { formatDuration } from "../../shared/units.ts";
import { defineJobFlags, type JobFlags, printDryRun } from "../job-flags.ts";
import { note, printJson, printLines } from "../terminal.ts";
import { describeUsedId } from "../views/status.ts";

const EXAMPLES = `
Examples:
  berth submit --gpus 1 --mem 16G --time 2d -- python train.py
  berth submit --array 1-1000%50 job.sh
  berth submit --file job.yaml --dry-run --json`;

export function define(command: Command): void {
  const readJob = defineJobFlags(command);
  command
    .description(
      "Queue a job and print its id. A script is sent with the job, and its #SBATCH or #PBS lines are read.",
    )
    .option("--json", "print {id}; with --dry-run, the normalised job")
    .addHelpText("after", EXAMPLES)
    .action(async (_: string[], { dryRun, json }: JobFlags) => {
      const job = await readJob();
      if (dryRun) return printDryRun(job, json);
      const { withClient } = await import("../connect.ts");
      const id = await withClient(async (client) => {
        // Jobs may arrive in any order, so the cluster cannot tell a mistyped dependency from one that is
        // still to come.
        await mapLimited(job.spec.after, async ({ jobId }) => {
          if (jobId === undefined || (await client.spec(jobId, { script: false }))) return;
          if ((await client.status(jobId).catch((error) => error)) instanceof JobExpired) return;
          const wait = formatDuration(LIMITS.dependencyArrivalMs);
          note(`there is no job ${jobId} yet; this one is cancelled unless it arrives within ${wait}`);
        });
        return client.submit(await withSiteLabels(client, job), {
          id: job.id,
          inherited: job.inherited,
          onWarning: note,
          onUsedId: (status) => note(describeUsedId(status)),
        });
      });
      if (json) printJson({ id });
      else printLines([id]);
    });
}
