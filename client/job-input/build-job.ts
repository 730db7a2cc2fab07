import { isAbsolute, resolve } from "node:path";
import { BatchFields } from "../../events/batch-fields.ts";
import { JobSpec, type JobSpecInput, scriptBytes } from "../../events/job-spec.ts";
import { NewJobId } from "../../events/names.ts";
import { HOST_VARIABLES } from "../../shared/container-variables.ts";
import { examine, formatPath } from "../../shared/document/validate.ts";
import { InputError } from "../../shared/input-error.ts";
import { sum } from "../../shared/lists.ts";
import type { JobDraft } from "./draft.ts";
import { exported, largeEnvironmentAdvice } from "./environment.ts";
import { type Members, membersOf } from "./members.ts";
import { PROPAGATED_BY_DEFAULT, propagated } from "./propagate.ts";
import type { Submitter } from "./submitter.ts";
import { asPattern } from "./values.ts";
import { splitWords } from "./words.ts";

export interface Job {
  /** Undefined leaves the choice to the client. */
  id: string | undefined;
  spec: JobSpec;
  /** The names in `spec.env` that came from the submitter's shell without being asked for by name. */
  inherited: string[];
  /** A site's own PBS resources, which `withSiteLabels` asks for where a host has them. */
  siteLabels: Record<string, string>;
}

export interface BuildOptions {
  submitter: Submitter;
  /** The job will only be shown, as by `--dry-run`. */
  dryRun?: boolean;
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

function mpiOf(draft: JobDraft, { nodes = 1, select, components, chunkTasks }: Members): JobSpecInput["mpi"] {
  const { mpi, ranks, tasks, tasksPerNode, programs, mpiOptions } = draft;
  if (mpi) {
    const members = select ? sum(select, ({ count = 1 }) => count) : nodes;
    // Where the scheduler chooses how many hosts there are, the count of ranks follows from its choice.
    const perNode = components?.some((it) => it.minHosts !== it.maxHosts) ? undefined : tasksPerNode;
    const ofChunks =
      chunkTasks && sum(chunkTasks.entries(), ([at, each]) => each * (select?.[at]?.count ?? 1));
    const all = ofChunks ?? tasks ?? (perNode && perNode * members);
    const others = sum(programs ?? [], (program) => program.ranks);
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

function directoryOf({ chdir, image, startsAtHome }: JobDraft, directory: string): string | undefined {
  if (startsAtHome) return undefined;
  // This machine's directories mean nothing inside an image.
  if (image !== undefined || chdir === "") return chdir;
  return resolve(directory, chdir ?? ".");
}

/** A container's `chdir` is in its image, so its files on the host are named from where it was submitted. */
function outputFilesOf({ image, output, error }: JobDraft, directory: string) {
  const located = (path: string | undefined) =>
    image === undefined || !path || isAbsolute(path) ? path : `${asPattern(directory)}/${path}`;
  return { output: located(output), error: located(error) };
}

/** The variables, the umask and the limits, which the job takes from the submitter's shell unless it sets them. */
function fromShell(
  draft: JobDraft,
  { submitter, dryRun, warn }: BuildOptions,
): Pick<JobSpecInput, "env" | "umask" | "softLimits"> {
  // This machine's paths and limits mean nothing inside an image.
  const inImage = draft.image !== undefined;
  const { base = inImage ? "none" : "all", names = [], values } = draft.export ?? {};
  const own = Object.keys({ ...values, ...draft.env, ...draft.secrets });
  if (inImage) own.push(...HOST_VARIABLES.filter((variable) => !names.includes(variable)));
  const wanted = { base: inImage && base === "basic" ? "none" : base, names } as const;
  const { variables, withheldKeys } = exported(wanted, submitter, own, warn);
  // Someone who reaches the cluster with such keys would otherwise be told at every submit.
  if (withheldKeys.length > 0 && dryRun)
    warn(`the job does not get your AWS keys (${withheldKeys.join(", ")}); to pass one, add --env NAME`);
  const limits = propagated(
    submitter.softLimits ?? {},
    draft.propagate ?? (inImage ? [] : PROPAGATED_BY_DEFAULT),
  );
  const softLimits = { ...limits, ...draft.softLimits };
  return {
    env: { ...variables, ...draft.impliedEnv, ...values, ...draft.env },
    umask: draft.umask ?? submitter.umask,
    softLimits: Object.keys(softLimits).length > 0 ? softLimits : undefined,
  };
}

/** The batch fields that go into the spec as they are. `membersOf` works out the tasks. */
function batchFieldsOf(draft: JobDraft): Omit<BatchFields, "tasks"> {
  const fields = BatchFields.keyof().exclude(["tasks"]).options;
  return Object.fromEntries(fields.map((field) => [field, draft[field]]));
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
  submission,
}: JobDraft): boolean {
  return !submission?.command && !script && !mpi && !select && (tasksPerNode ?? tasks / nodes) > 1;
}

/** The first of the cluster's commands that a script in a container calls. A script would go on without it. */
function commandMissingFromImage({ container, script }: JobSpec): string | undefined {
  if (!container || !script) return undefined;
  const code = scriptBytes(script)
    .toString()
    .replace(/(^|\s)#.*/g, "");
  return /(?<![\w./-])(srun|sbatch|scontrol|scancel|squeue|sacct|pbsdsh|qsub)(?=\s)/.exec(code)?.[1];
}

/** Fills in every default, and checks every rule that can be checked without asking the cluster. */
export function buildJob(draft: JobDraft, options: BuildOptions): Job {
  const { submitter, warn } = options;
  const program = programOf(draft);
  const user = draft.user ?? submitter.user;
  if (user === null) throw new InputError("your user id has no name here; name one with --user");
  const id = NewJobId.optional().safeParse(draft.id);
  if (!id.success) throw new InputError(`the job's id ${id.error.issues[0]?.message}`);
  const { name, secrets, scatter, launch, rlimits, pids, timeLimitMs, graceMs } = draft;
  const { priority, requeue, hold, after } = draft;
  const array = draft.array && { ...draft.array, maxRunning: draft.maxRunning ?? draft.array.maxRunning };
  const members = membersOf(draft, warn);
  const input: JobSpecInput = {
    ...{ name, secrets, scatter, launch, rlimits, pids, timeLimitMs, graceMs },
    ...{ user, priority, requeue, hold, array, after },
    ...batchFieldsOf(draft),
    ...outputFilesOf(draft, submitter.directory),
    allowOomKills: draft.allowOomKills || undefined,
    ...program,
    ...members,
    ...fromShell(draft, options),
    chdir: directoryOf(draft, submitter.directory),
    pools: draft.pools && [...new Set(draft.pools)],
    mpi: mpiOf(draft, members),
    container: containerOf(draft, submitter.directory),
  };
  const result = examine(JobSpec, JSON.parse(JSON.stringify(input)));
  if (result.ok) {
    if (startsFewerTasksThanSrun(draft)) warn(TASKS_NOT_STARTED);
    const missing = commandMissingFromImage(result.data);
    if (missing)
      warn(
        `the script runs in a container, which has no ${missing}; to use it, run the script on the host and give the image to srun --container-image`,
      );
    const named = new Set([
      ...Object.keys({ ...draft.export?.values, ...draft.env }),
      ...(draft.export?.names ?? []),
    ]);
    const inherited = Object.keys(result.data.env).filter((variable) => !named.has(variable));
    return { id: id.data, spec: result.data, inherited, siteLabels: draft.siteLabels ?? {} };
  }
  const faults = result.faults
    // Too many --nodes also fails the check on `select`. Leave that fault out if the user wrote no --select.
    .filter(({ path }) => draft.select || path[0] !== "select" || result.faults.length === 1)
    .slice(0, 10)
    .map(({ path, message }) => [formatPath(path), message].filter(Boolean).join(": "));
  const isTooLarge = result.faults.some(({ path }) => path.length === 0);
  throw new InputError(
    [...faults, ...(isTooLarge ? largeEnvironmentAdvice(input.env ?? {}) : [])].join("\n"),
  );
}
