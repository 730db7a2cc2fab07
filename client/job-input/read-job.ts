import { InputError } from "../../shared/input-error.ts";
import { printable } from "../../shared/text.ts";
import { buildJob, type Job } from "./build-job.ts";
import { type JobDraft, override } from "./draft.ts";
import { DIRECTIVE, misplacedFlag, namesScript, scriptArguments, unreadDirectives } from "./operands.ts";
import { readSource } from "./read-source.ts";
import type { Submitter } from "./submitter.ts";

type Warn = (message: string) => void;

export interface JobSources {
  flags: JobDraft;
  /** The path of a job file. */
  file?: string;
  /** The words after Berth's flags: a script and its arguments, or a command. */
  words: string[];
  /** A `--` came before the words, so they are a command even if the first names a script. */
  isCommand: boolean;
  ignoreUnsupported: boolean;
  /** Its output is streamed to the submitter, as by `berth run`. */
  foreground?: boolean;
  dryRun?: boolean;
}

/**
 * As sbatch does, `--wrap` makes a script, so that `$SLURM_ARRAY_TASK_ID` and the like are set. For MPI and
 * containers, which sbatch knows nothing of, it stays a shell's command.
 */
async function wrapped(draft: JobDraft, submitter: Submitter, warn: Warn): Promise<JobDraft> {
  const { wrap, commandLine, ...rest } = draft;
  if (!wrap || draft.mpi || draft.image !== undefined || draft.script) return draft;
  const [{ wrapScript }, { slurmDefaults }] = await Promise.all([
    import("./script.ts"),
    import("./slurm/defaults.ts"),
  ]);
  return slurmDefaults({ ...wrapScript(commandLine ?? ""), ...rest }, submitter, warn);
}

/** Flags override a script's directives, which override a job file. */
export async function readJob(
  { flags, file, words, isCommand, ignoreUnsupported, foreground, dryRun }: JobSources,
  submitter: Submitter,
  warn: Warn,
): Promise<Job> {
  let draft: JobDraft = {};
  if (file !== undefined) {
    const { parseJobFile } = await import("./job-file.ts");
    draft = await parseJobFile(...(await readSource(file)), warn);
  }
  const buildOptions = { submitter, warn, dryRun };
  const note = (message: string | null) => message && warn(message);
  if (!isCommand) note(misplacedFlag(words));
  const [first] = words;
  if (first === undefined || isCommand || !namesScript(first)) {
    draft = override(draft, words.length > 0 ? { ...flags, command: words } : flags);
    const command = draft.shell ? draft.command?.join(" ").trim().split(/\s+/) : draft.command;
    if (command && draft.image === undefined) note(unreadDirectives(command));
    if (DIRECTIVE.test(draft.script?.text ?? ""))
      warn("the directives in the job file's script were not read; give those settings as keys of the file");
    if (!foreground) draft = await wrapped(draft, submitter, warn);
    return buildJob(draft, buildOptions);
  }
  if (/\.(json|ya?ml)$/i.test(first)) {
    throw new InputError(`${printable(first)} looks like a job file; give it with --file`);
  }
  const { scriptJob } = await import("./script-job.ts");
  const script = { path: first, args: scriptArguments(words.slice(1)), ignoreUnsupported };
  return buildJob(await scriptJob(script, { file: draft, flags }, submitter, warn), buildOptions);
}
