import { closeSync, openSync, readSync, statSync } from "node:fs";
import { DOCUMENT_LIMITS } from "../../shared/document/document.ts";
import { InputError } from "../../shared/input-error.ts";
import { readNamedFile } from "../../shared/system/read-file.ts";
import { printable } from "../../shared/text.ts";
import { formatSize } from "../../shared/units.ts";
import { buildJob, type Job } from "./build-job.ts";
import { type Export, type JobDraft, override } from "./draft.ts";
import type { Submitter } from "./submitter.ts";

export interface JobSources {
  flags: JobDraft;
  /** The path of a job file. */
  file?: string;
  /** The words before `--`: a script and its arguments, or a command. */
  before: string[];
  after: string[];
  ignoreUnsupported: boolean;
  /** Its output is streamed to the submitter, as by `berth run`. */
  foreground?: boolean;
}

const STDIN = "-";

export async function readSource(path: string): Promise<[bytes: Buffer, name: string]> {
  if (path !== STDIN) return [await readNamedFile(path, DOCUMENT_LIMITS.bytes), path];
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > DOCUMENT_LIMITS.bytes) {
      throw new InputError(`stdin is larger than the limit of ${formatSize(DOCUMENT_LIMITS.bytes)}`);
    }
  }
  return [Buffer.concat(chunks), "stdin"];
}

function isCompiled(path: string): boolean {
  const magic = Buffer.alloc(4);
  const file = openSync(path, "r");
  readSync(file, magic);
  closeSync(file);
  return ["7f454c46", "cffaedfe", "cafebabe"].includes(magic.toString("hex"));
}

/** Whether a word names a batch script: a file that is not a compiled program, or a name that only a script would have. */
function namesScript(word: string): boolean {
  if (word === STDIN || /\.(sh|bash|sbatch|slurm|pbs|job)$/.test(word)) return true;
  try {
    const stats = statSync(word);
    return stats.isFile() ? !isCompiled(word) : stats.isFIFO();
  } catch {
    return false;
  }
}

/**
 * As sbatch does, `--wrap` makes a script, so that `$SLURM_ARRAY_TASK_ID` and the like are set. For MPI and
 * containers, which sbatch knows nothing of, it stays a shell's command.
 */
async function wrapped(draft: JobDraft, submitter: Submitter, exportBase: Export["base"]): Promise<JobDraft> {
  const { wrap, commandLine, ...rest } = draft;
  if (!wrap || draft.mpi || draft.image !== undefined || draft.script) return draft;
  const { slurmDefaults } = await import("./script-defaults.ts");
  const script = { text: `#!/bin/sh\n${commandLine}\n`, args: [] };
  return slurmDefaults({ name: "wrap", ...rest, script }, submitter, exportBase === "none" ? "none" : "all");
}

/** Flags override a script's directives, which override a job file. */
export async function readJob(
  { flags, file, before, after, ignoreUnsupported, foreground }: JobSources,
  submitter: Submitter,
  warn: (message: string) => void,
): Promise<Job> {
  let draft: JobDraft = {};
  if (file !== undefined) {
    const [{ parseDocument }, { readJobFile }] = await Promise.all([
      import("../../shared/document/parse.ts"),
      import("./job-file.ts"),
    ]);
    draft = readJobFile(await parseDocument(...(await readSource(file))), warn);
  }
  // A job file takes no variables from the shell, so that it gives the same job whoever submits it.
  const buildOptions = { submitter, warn, exportBase: file === undefined ? "basic" : "none" } as const;
  const words = [...before, ...after];
  const [first] = before;
  if (first === undefined || !namesScript(first)) {
    draft = override(draft, words.length > 0 ? { ...flags, command: words } : flags);
    if (!foreground) draft = await wrapped(draft, submitter, buildOptions.exportBase);
    return buildJob(draft, buildOptions);
  }
  if (/\.(json|ya?ml)$/i.test(first)) {
    throw new InputError(`${printable(first)} looks like a job file; give it with --file`);
  }
  const [{ readScript }, { withScriptDefaults }] = await Promise.all([
    import("./script.ts"),
    import("./script-defaults.ts"),
  ]);
  const script = readScript(...(await readSource(first)), { args: words.slice(1), ignoreUnsupported, warn });
  draft = override(override(draft, script.draft), { ...flags, script: script.draft.script });
  return buildJob(withScriptDefaults(draft, script, submitter), buildOptions);
}
