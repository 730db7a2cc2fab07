import { Command, CommanderError } from "commander";
import { requireUtf8Arguments } from "../client/job-input/raw-process.ts";
import manifest from "../package.json" with { type: "json" };
import { InputError, messageOf } from "../shared/input-error.ts";
import { endQuietlyOnClosedPipes, note, safe } from "./terminal.ts";

interface Entry {
  group: "Jobs" | "Hosts" | "Cluster";
  summary: string;
  /** `define` gives the command its arguments, flags and action. */
  load(): Promise<{ define(command: Command): void }>;
}

export type CommandTable = Record<string, Entry>;

const USAGE_ERROR = 2;

/** Berth's command for each of Slurm's and PBS's. A guess by spelling would suggest `watch` for `sbatch`. */
const SLURM_AND_PBS = new Map(
  Object.entries({
    submit: ["sbatch", "qsub"],
    run: ["srun"],
    queue: ["squeue", "qstat"],
    "queue --all": ["sacct"],
    status: ["sstat", "seff"],
    cancel: ["scancel", "qdel"],
    hosts: ["sinfo", "pbsnodes"],
  }).flatMap(([ours, theirs]) => theirs.map((name) => [name, ours] as const)),
);

/** Every command is listed, but only the one that the arguments name is loaded. */
async function buildProgram(commands: CommandTable, args: readonly string[]): Promise<Command> {
  const program = new Command("berth")
    .description("A batch scheduler with no server to run.")
    .version(manifest.version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      outputError: (text, write) =>
        write(
          text
            .replace(/^error:/, "berth:")
            .split("\n")
            .map(safe)
            .join("\n"),
        ),
    })
    .addHelpText("after", "\nStart with: berth run -- echo hello\nA command's flags: berth COMMAND --help");
  const wanted = args[0] === "help" ? args[1] : args[0];
  const counterpart = SLURM_AND_PBS.get(wanted ?? "");
  if (counterpart) throw new InputError(`there is no command ${wanted}; use "berth ${counterpart}"`);
  for (const [name, { group, summary, load }] of Object.entries(commands)) {
    const command = program.command(name).summary(summary).description(summary).helpGroup(`${group}:`);
    if (name === wanted) (await load()).define(command);
  }
  return program;
}

function report(error: unknown): number {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : USAGE_ERROR;
  for (const line of messageOf(error).split("\n")) note(line);
  if (process.env.BERTH_DEBUG) console.error(error);
  return error instanceof InputError ? USAGE_ERROR : 1;
}

/** Runs the command that this process's arguments name, and sets its exit status. */
export async function runProgram(commands: CommandTable): Promise<void> {
  // The SDK's notice about Node 20 would land in the stderr of every `berth run`.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  endQuietlyOnClosedPipes();
  try {
    requireUtf8Arguments();
    const args = process.argv.slice(2);
    await (await buildProgram(commands, args)).parseAsync(args, { from: "user" });
  } catch (error) {
    process.exitCode = report(error);
  }
}
