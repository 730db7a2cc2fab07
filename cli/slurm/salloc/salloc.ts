import { statSync } from "node:fs";
import { constants } from "node:os";
import type { Allocation } from "../../../client/interactive/allocation.ts";
import { slurmJob } from "../../../client/job-input/slurm/job.ts";
import { currentSubmitter } from "../../../client/job-input/submitter.ts";
import { InputError } from "../../../shared/input-error.ts";
import { defined } from "../../../shared/slurm-variables.ts";
import { SECOND_MS } from "../../../shared/units.ts";
import { withClient } from "../../connect.ts";
import { printLines } from "../../terminal.ts";
import { awaitAllocation, FAILURE, informer, variablesOf } from "../allocation.ts";
import { SLURM_VERSION } from "../command.ts";
import type { CommandContext } from "../context.ts";
import { inOwnProcess } from "../process-context.ts";
import { asPrintedBy, warnAs } from "../submit.ts";
import { readSalloc, type SallocOptions } from "./command-line.ts";
import { type LocalCommand, startLocalCommand } from "./local-command.ts";

const HELP = `Usage: salloc [OPTIONS...] [ : [OPTIONS...]] [command [args...]]

Allocates resources, runs the command or your shell on this machine, and frees them when it ends.
Use srun there to start tasks on the job's hosts.

  -I, --immediate[=secs]       exit if resources are not available in secs
  -K, --kill-command[=signal]  signal the command if the allocation is revoked
      --no-shell               leave the allocation in place, and run nothing
      --bell, --no-bell        whether to ring the terminal's bell when it is granted
  -Q, --quiet                  print only errors

It also takes the flags with which sbatch asks for resources; see sbatch --help.`;

/** Slurm's salloc exits 0 after a command that one of these has killed, and 1 after any other signal. */
const HARMLESS_SIGNALS = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGKILL"];
const BELL_AFTER_MS = 10 * SECOND_MS;

const warn = warnAs("salloc");

/** Holds the allocation for as long as the command runs, and returns salloc's exit status. */
async function hold(
  context: CommandContext,
  allocation: Allocation,
  start: () => Promise<LocalCommand>,
  { killSignal, draft }: SallocOptions,
): Promise<number> {
  const inform = informer(context, { command: "salloc", quiet: draft.quiet });
  const { number } = allocation.status;
  let released: Promise<unknown> | undefined;
  const relinquish = (exitCode: number) => {
    if (!released) inform(`Relinquishing job allocation ${number}`);
    released ??= allocation.release(exitCode);
    return released;
  };
  const command = await start().catch(async (error: unknown) => {
    await relinquish(1);
    throw error;
  });
  void allocation.revoked.then(() => {
    released ??= allocation.release(0).then((status) => {
      if (status?.state === "TIMEOUT")
        inform(`Job ${number} has exceeded its time limit and its allocation has been revoked.`);
      else inform(`Job allocation ${number} has been revoked.`);
      if (killSignal !== undefined) command.signal(killSignal);
    });
  });
  const hungUp = new Promise<null>((resolve) =>
    context.onSignal((signal) => {
      if (signal === "TERM" || signal === "HUP") command.signal(constants.signals[`SIG${signal}`]);
      if (signal === "HUP") resolve(null);
    }),
  );
  const ended = await Promise.race([command.ended, hungUp]);
  await relinquish(ended?.exitCode ?? 0);
  if (!ended) return 1;
  return ended.signal ? Number(!HARMLESS_SIGNALS.includes(ended.signal)) : ended.exitCode;
}

async function salloc(context: CommandContext): Promise<number> {
  const options = readSalloc(context.args, context.env, warn);
  const { asks, noShell, immediateSeconds, bell } = options;
  if (asks) {
    printLines(asks === "help" ? HELP.split("\n") : [`slurm ${SLURM_VERSION}`]);
    return 0;
  }
  const argv = options.argv.length > 0 ? options.argv : [context.env.SHELL || "/bin/sh"];
  // The command runs on this machine, so an image is for the steps that it starts.
  const { image, mounts, ...draft } = options.draft;
  const forSteps = defined({
    PYXIS_CONTAINER_IMAGE: image,
    PYXIS_CONTAINER_MOUNTS: mounts
      ?.map((each) => `${each.source}:${each.target}${each.readOnly ? ":ro" : ""}`)
      .join(),
  });
  const name = noShell ? "no-shell" : "interactive";
  const job = slurmJob("salloc", { name, ...draft, command: argv }, currentSubmitter(), warn);
  const directory = job.spec.chdir ?? context.cwd;
  if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`chdir(${directory}): No such file or directory`);
  return withClient(async (client) => {
    const askedAt = Date.now();
    const request = {
      command: "salloc",
      job,
      immediateSeconds,
      quiet: draft.quiet,
      detached: noShell,
    } as const;
    const allocation = await awaitAllocation(context, client, request);
    informer(context, request)(`Granted job allocation ${allocation.status.number}`);
    if (process.stdout.isTTY && (bell ?? Date.now() - askedAt > BELL_AFTER_MS)) context.stdout.write("\x07");
    if (noShell) return 0;
    const env = { ...context.env, ...forSteps, ...variablesOf(client, job, allocation.status) };
    return hold(context, allocation, () => startLocalCommand(argv, env, directory), options);
  });
}

export function run(args: string[]): Promise<number> {
  return inOwnProcess(salloc, args).catch((error: unknown) => {
    throw asPrintedBy("salloc", FAILURE.salloc, error);
  });
}
