import { resolve } from "node:path";
import { arraySize } from "../../shared/job-array.ts";
import type { JobDraft } from "./draft.ts";
import type { Script } from "./script.ts";
import type { Submitter } from "./submitter.ts";

export function slurmDefaults(draft: JobDraft, { directory, host }: Submitter): JobDraft {
  const tasks = draft.tasks ?? (draft.tasksPerNode && draft.tasksPerNode * (draft.nodes ?? 1));
  const variables = Object.entries({
    SLURM_SUBMIT_DIR: directory,
    SLURM_SUBMIT_HOST: host,
    SLURM_ARRAY_TASK_COUNT: draft.array ? arraySize(draft.array) : undefined,
    SLURM_ARRAY_TASK_MIN: draft.array?.ranges[0]?.first,
    SLURM_ARRAY_TASK_MAX: draft.array?.ranges.at(-1)?.last,
    SLURM_NTASKS: tasks,
    SLURM_NTASKS_PER_NODE: draft.tasksPerNode,
    SLURM_CPUS_PER_TASK: draft.cpusPerTask ?? (tasks ? 1 : undefined),
  }).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  return {
    ...draft,
    output: draft.output ?? (draft.array ? "slurm-%A_%a.out" : "slurm-%j.out"),
    env: { ...Object.fromEntries(variables), ...draft.env },
  };
}

function pbsDefaults(draft: JobDraft, { directory, host }: Submitter, join: Script["join"]): JobDraft {
  const file = (path: string | undefined, letter: string) => {
    const named = path === undefined || path.endsWith("/") ? `${path ?? ""}%x.${letter}%j` : path;
    // PBS takes these from where the job was submitted, wherever it runs.
    return draft.chdir === undefined ? named : resolve(directory.replaceAll("%", "%%"), named);
  };
  const [output, error] = [file(draft.output, "o"), file(draft.error, "e")];
  return {
    ...draft,
    output: join === "eo" ? error : output,
    error: join === "oe" || join === "eo" ? undefined : error,
    env: { PBS_O_WORKDIR: directory, PBS_O_HOST: host, ...draft.env },
  };
}

/** The output files and variables that a script written for Slurm or PBS counts on. */
export function withScriptDefaults(
  draft: JobDraft,
  { dialect, join }: Script,
  submitter: Submitter,
): JobDraft {
  if (dialect === "SBATCH") return slurmDefaults(draft, submitter);
  return dialect === "PBS" ? pbsDefaults(draft, submitter, join) : draft;
}
