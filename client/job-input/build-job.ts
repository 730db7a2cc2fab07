import { resolve } from "node:path";
import { JobSpec, type JobSpecInput } from "../../events/job-spec.ts";
import { NewJobId } from "../../events/names.ts";
import { examine, formatPath } from "../../shared/document/validate.ts";
import { InputError } from "../../shared/input-error.ts";
import type { Export, JobDraft } from "./draft.ts";
import { exported } from "./environment.ts";
import { membersOf } from "./members.ts";
import type { Submitter } from "./submitter.ts";
import { splitWords } from "./words.ts";

export interface Job {
  /** Undefined leaves the choice to the client. */
  id: string | undefined;
  spec: JobSpec;
}

export interface BuildOptions {
  submitter: Submitter;
  /** Which variables the job gets when there is no `--export`. */
  exportBase: NonNullable<Export["base"]>;
  warn(message: string): void;
}

function programOf(draft: JobDraft): Pick<JobSpecInput, "command" | "steps" | "script"> {
  const { command, commandLine, steps, script, shell } = draft;
  const argv = (written: string | string[]) => {
    if (shell) return ["/bin/sh", "-c", [written].flat().join(" ")];
    return typeof written === "string" ? splitWords(written, "command") : written;
  };
  const given = [command, commandLine, steps, script].filter((each) => each !== undefined).length;
  if (given > 1) throw new InputError("give only one of a command, --step, --wrap and a script");
  if (given === 0 && draft.image === undefined) {
    throw new InputError("nothing to run; give a command after --, a script, or --file");
  }
  const written = command ?? commandLine;
  return { command: written === undefined ? undefined : argv(written), steps: steps?.map(argv), script };
}

function mpiOf({
  mpi,
  ranks,
  tasks,
  tasksPerNode,
  nodes = 1,
  programs,
  mpiOptions,
}: JobDraft): JobSpecInput["mpi"] {
  if (mpi) {
    const all = tasks ?? (tasksPerNode && tasksPerNode * nodes);
    const others = (programs ?? []).reduce((sum, program) => sum + program.ranks, 0);
    return { ranks: ranks ?? (all && all - others), programs, options: mpiOptions };
  }
  if (ranks || programs || mpiOptions)
    throw new InputError("--ranks, --mpi-program and --mpi-option need --mpi");
  return undefined;
}

function containerOf({ image, mounts }: JobDraft, directory: string): JobSpecInput["container"] {
  if (image === undefined) {
    if (mounts) throw new InputError("--mount needs --image");
    return undefined;
  }
  const absolute = mounts?.map(({ source, target, readOnly }) => ({
    source: resolve(directory, source),
    target: target === source ? resolve(directory, source) : target,
    readOnly,
  }));
  return { image, mounts: absolute };
}

function directoryOf({ chdir, image }: JobDraft, directory: string): string | undefined {
  // This machine's directories mean nothing inside an image.
  if (image !== undefined || chdir === "") return chdir;
  return resolve(directory, chdir ?? ".");
}

const TASKS_NOT_STARTED =
  "--ntasks only sets CPUs aside, and the command starts once on each host; for a process per task, use --mpi or --array";

/** Whether srun would have started more copies of the command than Berth does. */
function startsFewerTasksThanSrun({
  script,
  mpi,
  select,
  tasks = 1,
  tasksPerNode,
  nodes = 1,
}: JobDraft): boolean {
  return !script && !mpi && !select && (tasksPerNode ?? tasks / nodes) > 1;
}

/** Fills in every default, and checks every rule that can be checked without asking the cluster. */
export function buildJob(draft: JobDraft, { submitter, exportBase, warn }: BuildOptions): Job {
  const program = programOf(draft);
  const user = draft.user ?? submitter.user;
  if (user === null) throw new InputError("your user id has no name here; name one with --user");
  const id = NewJobId.optional().safeParse(draft.id);
  if (!id.success) throw new InputError(`the job's id ${id.error.issues[0]?.message}`);
  const base = draft.export?.base ?? (draft.image === undefined ? exportBase : "none");
  const own = Object.keys({ ...draft.env, ...draft.secrets });
  const inherited = exported({ base, names: draft.export?.names ?? [] }, submitter.environment, own, warn);
  const { name, secrets, output, error, scatter, launch, rlimits, pids, timeLimitMs, graceMs } = draft;
  const { labels, hosts, excludeHosts, wholeHost, numa, policy, priority, requeue, hold, array, after } =
    draft;
  const input: JobSpecInput = {
    ...{ name, secrets, output, error, scatter, launch, rlimits, pids, timeLimitMs, graceMs },
    ...{ user, priority, requeue, hold, array, after },
    allowOomKills: draft.allowOomKills || undefined,
    ...program,
    ...membersOf(draft, warn),
    env: { ...inherited, ...draft.env },
    chdir: directoryOf(draft, submitter.directory),
    constraints: { labels, hosts, excludeHosts, wholeHost, numa, policy },
    pools: draft.pools && [...new Set(draft.pools)],
    mpi: mpiOf(draft),
    container: containerOf(draft, submitter.directory),
  };
  const result = examine(JobSpec, JSON.parse(JSON.stringify(input)));
  if (result.ok) {
    if (startsFewerTasksThanSrun(draft)) warn(TASKS_NOT_STARTED);
    return { id: id.data, spec: result.data };
  }
  const faults = result.faults
    // Too many --nodes also fails the check on `select`. Leave that fault out if the user wrote no --select.
    .filter(({ path }) => draft.select || path[0] !== "select" || result.faults.length === 1)
    .slice(0, 10)
    .map(({ path, message }) => [formatPath(path), message].filter(Boolean).join(": "));
  throw new InputError(faults.join("\n"));
}
