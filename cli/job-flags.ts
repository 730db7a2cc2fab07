import { type Command, Option } from "commander";
import type { Job } from "../client/job-input/build-job.ts";
import { extend, type JobDraft } from "../client/job-input/draft.ts";
import { OPTION_GROUPS } from "../client/job-input/options/all.ts";
import { readJob } from "../client/job-input/read-job.ts";
import { currentSubmitter } from "../client/job-input/submitter.ts";
import { within } from "../client/job-input/values.ts";
import { InputError } from "../shared/input-error.ts";
import { defineMissingSlurmFlags } from "./slurm-flags.ts";
import { note, printExactJson, printLines } from "./terminal.ts";

export interface JobFlags {
  file?: string;
  dryRun?: boolean;
  json?: boolean;
  ignoreUnsupported?: boolean;
}

const SLURM_HELP = `
Slurm's spellings work too: --job-name, --partition, --nodelist, --exclusive,
--cpus-per-task, --ntasks, --ntasks-per-node, --mem-per-cpu, --gres,
--gpus-per-node, --gpus-per-task, --cpus-per-gpu, --mem-per-gpu, --constraint,
--dependency, --nice, --hint, --no-requeue and --wrap. Sizes and durations always
need a unit.`;

/** Splits the operands at `--`. Before it, flags are Berth's wherever they appear. */
function splitOperands(operands: string[], argv: readonly string[]) {
  const dashes = argv.indexOf("--");
  const count = dashes < 0 ? operands.length : operands.length - (argv.length - dashes - 1);
  const before = operands.slice(0, count);
  const tail = argv.slice(argv.length - operands.length);
  return {
    before,
    after: operands.slice(count),
    interrupted: tail.some((word, index) => word !== operands[index]),
  };
}

/**
 * Gives a command every job flag. Returns a function that reads the job once the command line has been
 * parsed.
 */
export function defineJobFlags(command: Command): () => Promise<Job> {
  let flags: JobDraft = {};
  command
    .usage(
      "[flags] -- COMMAND...\n       berth NAME [flags] SCRIPT [ARG...]\n       berth NAME [flags] --file JOB.yaml".replaceAll(
        "NAME",
        command.name(),
      ),
    )
    .argument("[command...]")
    .option("-f, --file <PATH>", "read the job from JSON or YAML (- is stdin); flags override it")
    .option("--dry-run", "print the job and submit nothing; needs no cluster")
    .option("--ignore-unsupported", "warn of a script's unsupported directives, and submit it anyway")
    .showHelpAfterError("(a command's own flags go after --; --help lists Berth's)")
    .addHelpText("after", SLURM_HELP);
  for (const [group, options] of Object.entries(OPTION_GROUPS)) {
    for (const { names, short, value, help, repeats, read } of options) {
      for (const [index, name] of names.entries()) {
        const spelling = `${short && index === 0 ? `-${short}, ` : ""}--${name}${value ? ` <${value}>` : ""}`;
        const option = new Option(spelling, `${help}${repeats && value !== "LIST" ? " (repeatable)" : ""}`);
        command.addOption(option.helpGroup(`${group}:`).hideHelp(index > 0 || !help));
        command.on(`option:${name}`, (text: string | undefined) => {
          const warn = (message: string) => note(`--${name}: ${message}`);
          flags = extend(
            flags,
            within(`--${name}`, () => read(text ?? "true", { inDirective: false, warn })),
          );
        });
      }
    }
  }
  defineMissingSlurmFlags(command);
  return async () => {
    const { file, ignoreUnsupported = false } = command.opts<JobFlags>();
    const { before, after, interrupted } = splitOperands(command.args, process.argv.slice(2));
    const sources = { flags, file, before, after, ignoreUnsupported, foreground: command.name() === "run" };
    const job = await readJob(sources, currentSubmitter(), note);
    if (interrupted && before.length > 0 && !job.spec.script) {
      throw new InputError(
        "it is not clear which flags are the command's; put Berth's first, then --, then the command",
      );
    }
    return job;
  };
}

export async function printDryRun({ id, spec }: Job, json: boolean | undefined): Promise<void> {
  if (json) printExactJson({ id, ...spec });
  else printLines((await import("./views/spec.ts")).describeSpec(spec));
}
