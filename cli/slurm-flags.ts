import { type Command, Option } from "commander";
import { HARMLESS_FLAGS } from "../client/job-input/options/slurm.ts";
import { InputError } from "../shared/input-error.ts";
import { note } from "./terminal.ts";

/** Slurm flags that are accepted with a warning and ignored. Each takes a value. */
const IGNORED = ["--account", "--qos", "--mail-type", "--mail-user", "--comment", "--wckey", "--time-min"];

const REFUSED: Record<string, string> = {
  "--pty": "there are no interactive jobs, and a job's stdin is empty",
  "--wait": 'use "berth run", or "berth wait ID"',
  "--test-only": "use --dry-run",
  "--begin": 'submit with --hold, and "berth release" the job when it may start',
  "--input": "redirect inside the job, as in --shell -- 'sort < in.txt'",
};

/**
 * Handles common Slurm flags that Berth lacks, for which a suggestion of the nearest spelling would mislead.
 */
export function defineMissingSlurmFlags(command: Command): void {
  for (const flag of IGNORED) {
    const option = new Option(`${flag === "--account" ? "-A, " : ""}${flag} <VALUE>`);
    const warn = () => note(`${flag} is not supported and is ignored: ${HARMLESS_FLAGS.get(flag)}`);
    command.addOption(option.hideHelp().argParser(warn));
  }
  for (const [flag, instead] of Object.entries(REFUSED)) {
    command.addOption(new Option(`${flag} [VALUE]`).hideHelp()).on(`option:${flag.slice(2)}`, () => {
      throw new InputError(`${flag} is not supported; ${instead}`);
    });
  }
}
