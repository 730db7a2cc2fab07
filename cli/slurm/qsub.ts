import { RequestRejected } from "../../client/errors.ts";
import { applyQsubFlag, joinPbs, QSUB_FLAGS } from "../../client/job-input/pbs/flags.ts";
import { qsubJob } from "../../client/job-input/pbs/qsub-job.ts";
import { readCommandLine } from "../../client/job-input/reader.ts";
import { currentSubmitter } from "../../client/job-input/submitter.ts";
import type { JobSpec } from "../../events/job-spec.ts";
import { FlagError, getopt } from "../../shared/getopt.ts";
import { InputError, messageOf } from "../../shared/input-error.ts";
import { DEFAULT_CLUSTER_NAME } from "../../shared/slurm-variables.ts";
import { withClient } from "../connect.ts";
import { exitStatusOf } from "../exit-status.ts";
import { printLines } from "../terminal.ts";
import { ExactError } from "./command.ts";
import { specFor, warnAs } from "./submit.ts";

const USAGE = `usage: qsub [-a date_time] [-A account] [-C prefix] [-d directory] [-e path] [-F arguments]
        [-h] [-I] [-j oe|eo] [-J X-Y[:Z][%MAX]] [-l resource_list] [-L tasks=N:...] [-N jobname]
        [-o path] [-p priority] [-q queue] [-r y|n] [-S shell] [-t indexes] [-u user]
        [-v variable_list] [-V] [-W attribute=value] [-z] [script | -- command [arguments]]
       qsub --version`;

/** The release of OpenPBS whose qsub this one follows. */
const VERSION = "pbs_version = 22.05.11";
const BAD_USAGE_EXIT = 2;

/** PBS's words for each field of a job that the cluster may refuse, and the low byte of its error's number. */
const PBS_ERRORS = new Map<string, [text: string, exitCode: number]>([
  ["spec.pools", ["Unknown queue", 170]],
  ["spec.resources", ["Job violates queue and/or server resource limits", 188]],
  ["spec.timeLimitMs", ["Job violates queue and/or server resource limits", 188]],
  ["spec.after", ["Unknown Job Id", 153]],
  ["spec.user", ["Bad UID for job execution", 175]],
]);
const NO_ACCESS: [string, number] = ["Unauthorized Request", 159];

const warn = warnAs("qsub");
const asLines = (text: string) => text.replace(/^/gm, "qsub: ");

function rejected(error: unknown): never {
  if (!(error instanceof RequestRejected)) throw error;
  const isBarred = /may not use pool|takes no jobs/.test(error.reason);
  const reason = error.reason
    .replace("add --wait-for-hosts", "set QSUB_WAIT_FOR_HOSTS=1")
    .replace("with --preemptible", 'with "berth submit --preemptible"');
  const [text, exitCode] = (isBarred
    ? NO_ACCESS
    : PBS_ERRORS.get(/^spec\.\w+/.exec(error.field)?.[0] ?? "")) ?? ["Job rejected", 1];
  throw new ExactError(asLines(`${reason}\n${text}`), exitCode);
}

function readFlags(args: string[]) {
  const submitter = currentSubmitter();
  try {
    const { read, operands } = getopt(args, QSUB_FLAGS);
    const flags = readCommandLine(warn, joinPbs, (reader) => {
      for (const { flag, value = "" } of read)
        if (flag.short !== "I") applyQsubFlag(flag, value, reader, submitter);
    });
    const isInteractive = read.some(({ flag }) => flag.short === "I");
    const isCommand = operands.length > 0 && args.at(-operands.length - 1) === "--";
    return { flags, operands: { words: operands, isCommand, isInteractive }, submitter };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new ExactError(
      asLines(error.message) + (error instanceof FlagError ? `\n${USAGE}` : ""),
      BAD_USAGE_EXIT,
    );
  }
}

async function qsub(args: string[]): Promise<number> {
  if (args[0] === "--version" || args[0] === "--help") {
    printLines(args[0] === "--help" ? USAGE.split("\n") : [VERSION]);
    return 0;
  }
  const { flags, operands, submitter } = readFlags(args);
  const { job, settings } = await qsubJob(flags, operands, submitter, warn);
  return withClient(async (client) => {
    const spec = await specFor(client, job);
    const submit = async (sent: JobSpec) => {
      const { id, number } = await client
        .submitNumbered(sent, { inherited: job.inherited, onWarning: warn })
        .catch(rejected);
      return {
        id,
        shown: `${number}${sent.array ? "[]" : ""}.${client.config.name ?? DEFAULT_CLUSTER_NAME}`,
      };
    };
    if (operands.isInteractive) {
      const { runInteractive } = await import("./pbs/interactive.ts");
      const { inOwnProcess } = await import("./process-context.ts");
      const argv = operands.isCommand ? operands.words : [];
      return inOwnProcess((context) => runInteractive(context, client, { spec, argv, submit }), []);
    }
    const { id, shown } = await submit(spec);
    if (!settings.quiet) printLines([shown]);
    return settings.wait ? exitStatusOf(await client.wait(id)) : 0;
  });
}

export function run(args: string[]): Promise<number> {
  return qsub(args).catch((error: unknown) => {
    throw error instanceof ExactError ? error : new ExactError(asLines(messageOf(error)));
  });
}
