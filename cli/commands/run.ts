import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { berthHome, configPath } from "../../client/config.ts";
import { STDIN } from "../../client/job-input/operands.ts";
import type { Lease } from "../../infra/local/lease.ts";
import { InputError } from "../../shared/input-error.ts";
import { SECOND_MS } from "../../shared/units.ts";
import { defineJobFlags, type JobFlags, printDryRun } from "../job-flags.ts";
import { note } from "../terminal.ts";
import { stdinHasData } from "../unread-input.ts";

const PRIVATE_CLUSTER =
  'no cluster is running, so a private one was started on this machine for this job; "berth local up --detach" keeps one, and "berth connect" joins a shared one';

const STDIN_IGNORED =
  "stdin is not passed on, so the job's input is empty; redirect inside the job, as in --shell -- 'sort < FILE', or add </dev/null to silence this";

/** Says so if stdin has data. Returns a function to call once the job has ended, for a pipe that filled late. */
function warnOfStdin(): () => Promise<void> {
  const look = async () => {
    const hasData = await stdinHasData();
    if (hasData) note(STDIN_IGNORED);
    return hasData;
  };
  const startedAt = Date.now();
  const warned = look();
  return async () => {
    if (!(await warned) && Date.now() - startedAt > SECOND_MS) await look();
  };
}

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
    .action(async (words: string[], { file, dryRun, json }: JobFlags) => {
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
      const jobCameFromStdin = [file, words[0]].some((path) => path === STDIN || path === "/dev/stdin");
      const lookAgain = jobCameFromStdin ? null : warnOfStdin();
      const lease = await leaseCluster(berthHome());
      if (lease?.started) note(PRIVATE_CLUSTER);
      try {
        process.exitCode = await withClient((client) => runInForeground(client, job, interrupts));
        if (interrupts.status === null) await lookAgain?.();
      } finally {
        await lease?.release();
      }
    });
}
