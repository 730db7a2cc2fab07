import { type Command, Option } from "commander";
import type { Job } from "../client/job-input/build-job.ts";
import { extend, type JobDraft } from "../client/job-input/draft.ts";
import { OPTION_GROUPS } from "../client/job-input/options/all.ts";
import { readJob } from "../client/job-input/read-job.ts";
import { currentSubmitter } from "../client/job-input/submitter.ts";
import { within } from "../client/job-input/values.ts";
import { namedVariables } from "../events/job-spec.ts";
import { defineMissingSlurmFlags } from "./slurm-flags.ts";
import { note, printExactJson, printLines } from "./terminal.ts";

export interface JobFlags {
  file?: string;
  dryRun?: boolean;
  json?: boolean;
  ignoreUnsupported?: boolean;
}

const SLURM_HELP = `
Everything after the name of the script or command is its own, as with sbatch.

Slurm's spellings work too: --job-name, --partition, --nodelist, --exclusive,
--cpus-per-task, --ntasks, --ntasks-per-node, --mem-per-cpu, --gres,
--gpus-per-node, --gpus-per-task, --cpus-per-gpu, --mem-per-gpu, --constraint,
--dependency, --nice, --hint, --no-requeue, --qos, --comment, --wckey and --wrap.
Sizes and durations always need a unit.`;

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
    .passThroughOptions()
    .option("-f, --file <PATH>", "read the job from JSON or YAML (- is stdin); flags override it")
    .option("--dry-run", "print the job and submit nothing; needs no cluster")
    .option("--ignore-unsupported", "warn of a script's unsupported directives, and submit it anyway")
    .showHelpAfterError("(Berth's flags go before the command or script; --help lists them)")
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
    const { file, dryRun, ignoreUnsupported = false } = command.opts<JobFlags>();
    const words = command.args;
    const isCommand = process.argv.at(-words.length - 1) === "--";
    const sources = {
      flags,
      file,
      words,
      isCommand,
      dryRun,
      ignoreUnsupported,
      foreground: command.name() === "run",
    };
    return readJob(sources, currentSubmitter(), note);
  };
}

/** The JSON leaves out inherited variables. It gets saved and shared, and a job file inherits them again. */
export async function printDryRun({ id, spec, inherited }: Job, json: boolean | undefined): Promise<void> {
  if (json) printExactJson({ id, ...spec, env: namedVariables({ env: spec.env, inherited }) });
  else printLines((await import("./views/spec.ts")).describeSpec(spec));
}
