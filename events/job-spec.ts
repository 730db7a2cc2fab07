import * as z from "zod";
import { type AgentFeature, ALL_FEATURES } from "../shared/agent-features.ts";
import { Component, evenShare } from "../shared/components.ts";
import { GPU_CONTAINER } from "../shared/host-offer.ts";
import { JobArray } from "../shared/job-array.ts";
import { LIMITS } from "../shared/limits.ts";
import { sum } from "../shared/lists.ts";
import { mpiFaults } from "../shared/mpi-rules.ts";
import type { PlacementRequest } from "../shared/placement-request.ts";
import { Chunk, Constraints, Resources } from "../shared/resources.ts";
import { redact, shorten } from "../shared/text.ts";
import { Count } from "../shared/topology.ts";
import { MiB } from "../shared/units.ts";
import { BatchFields, Path } from "./batch-fields.ts";
import { Argv, JobId, PoolName, Text, UserName } from "./names.ts";

export const DEFAULT_POOL = "default";

const VariableName = z.string().regex(/^[^=\0]+$/, { error: "must be a variable's name, without =" });
export const Variables = z.record(VariableName, Text);

/** What `sealedEnv` holds in a submit request. `inherited` names the variables that came from the submitter's shell. */
export const SubmittedEnvironment = z.object({ env: Variables, inherited: z.array(z.string()) });
export type SubmittedEnvironment = z.infer<typeof SubmittedEnvironment>;

/** The variables that the submitter wrote out for this job. */
export function namedVariables({ env, inherited }: SubmittedEnvironment): Record<string, string> {
  const fromShell = new Set(inherited);
  return Object.fromEntries(Object.entries(env).filter(([name]) => !fromShell.has(name)));
}

export const RlimitName = z.enum([
  "as",
  "core",
  "cpu",
  "data",
  "fsize",
  "locks",
  "memlock",
  "msgqueue",
  "nice",
  "nofile",
  "nproc",
  "rss",
  "rtprio",
  "rttime",
  "sigpending",
  "stack",
]);
export type RlimitName = z.infer<typeof RlimitName>;
const RlimitValue = z.union([Count, z.literal("unlimited")]);
export const Rlimits = z.partialRecord(RlimitName, z.strictObject({ soft: RlimitValue, hard: RlimitValue }));
export type Rlimits = z.infer<typeof Rlimits>;

/** The soft rlimits of the shell that a job was submitted from. */
export const SoftLimits = z.partialRecord(RlimitName, RlimitValue);
export type SoftLimits = z.infer<typeof SoftLimits>;

export const Umask = z.string().regex(/^0[0-7]{3}$/, { error: "must be four octal digits, such as 0077" });

/** Where a secret is kept. Its value is fetched for each attempt, and is never stored. */
export const SecretRef = z.strictObject({
  store: z.enum(["secretsmanager", "ssm"]),
  name: Text.min(1).max(2048),
});
export type SecretRef = z.infer<typeof SecretRef>;

/** Of the dependencies that have this, one is enough. All of the others must be met. */
const anyOf = z.boolean().optional();

export const JobDependency = z.strictObject({
  jobId: JobId,
  /**
   * That job must end COMPLETED (`ok`), in any other way (`not-ok`) or in either (`any`), or must have `started`.
   * With `corresponding`, each task of an array waits until that array's task with the same index has completed.
   */
  outcome: z.enum(["ok", "not-ok", "any", "started", "corresponding"]).default("ok"),
  /** For `started`: how long after the start. */
  delayMs: Count.optional(),
  anyOf,
});
export type JobDependency = z.infer<typeof JobDependency>;

/** A `singleton` waits until the earlier jobs with its name and user have ended. */
export const Dependency = z.discriminatedUnion("outcome", [
  JobDependency,
  z.strictObject({ outcome: z.literal("singleton"), jobId: z.never().optional(), anyOf }),
]);
export type Dependency = z.infer<typeof Dependency>;

export const Mpi = z.strictObject({
  /** Ranks of `command`; null starts one for each CPU that the other programs leave. */
  ranks: Count.min(1).nullable().default(null),
  /** More programs in the same launch. */
  programs: z
    .array(z.strictObject({ command: Argv, ranks: Count.min(1) }))
    .max(64)
    .default([]),
  /** Passed on to mpirun. */
  options: z.array(Text).default([]),
});
export type Mpi = z.infer<typeof Mpi>;

export const Container = z.strictObject({
  image: z.string().regex(/^\w[\w.:/@+-]{0,511}$/, { error: "must be an image name, such as debian:12" }),
  mounts: z
    .array(z.strictObject({ source: Path, target: Path, readOnly: z.boolean().default(false) }))
    .default([]),
});
export type Container = z.infer<typeof Container>;

export const Priority = z.int().min(-1_000_000).max(1_000_000);
export const Dependencies = z.array(Dependency).max(LIMITS.dependencies);
export const Pools = z.array(PoolName).min(1).max(LIMITS.pools);
export const JobName = Text.max(LIMITS.nameLength);

const fields = z.strictObject({
  name: JobName.optional(),
  /** The Unix user to run as. The tenant's record and the host's config must both allow it. */
  user: UserName,
  /** A program and its arguments. No shell reads them. */
  command: Argv.optional(),
  /** Commands run in turn until one fails. */
  steps: z.array(Argv).min(1).max(LIMITS.steps).optional(),
  /** A batch script's text, run by its `#!` line or else by `/bin/sh`. One that is not UTF-8 is given in base64. */
  script: z
    .strictObject({ text: Text, encoding: z.literal("base64").optional(), args: z.array(Text).default([]) })
    .optional(),
  env: Variables.default({}),
  /** Variables whose values are fetched when the job starts. */
  secrets: z.record(VariableName, SecretRef).default({}),
  /** The working directory. By default it is the user's home. */
  chdir: Path.optional(),
  /** File name patterns, relative to the working directory. With `output` alone, stderr goes there too. */
  output: Path.optional(),
  error: Path.optional(),
  /** What each of `nodes` members needs. */
  resources: Resources.prefault({}),
  nodes: Count.min(1).max(LIMITS.gangMembers).default(1),
  /** Members of mixed shapes, in place of `resources` and `nodes`. */
  select: z.array(Chunk).min(1).max(LIMITS.gangMembers).optional(),
  /** The tasks of one member of each entry in `select`, as in PBS's `mpiprocs`. */
  chunkTasks: z.array(Count).max(LIMITS.gangMembers).optional(),
  /**
   * Requests for which the scheduler chooses the members. `resources` and `nodes` then only describe the job while
   * it waits.
   */
  components: z.array(Component).min(1).max(LIMITS.hetComponents).optional(),
  /** Keep the members of `select` on different hosts. */
  scatter: z.boolean().default(false),
  /**
   * Which members run the job. By default it is the first for a script or an MPI job, and otherwise all of
   * them.
   */
  launch: z.enum(["all", "first"]).optional(),
  constraints: Constraints.prefault({}),
  rlimits: Rlimits.default({}),
  /** Each applies unless `rlimits` or the host's config sets that limit, and only up to the host's hard limit. */
  softLimits: SoftLimits.optional(),
  /** The permission bits that the job's new files do not get. Without it, the job has the host's umask. */
  umask: Umask.optional(),
  /** The most processes and threads at once. Null means the host's default. */
  pids: Count.min(1).nullable().default(null),
  timeLimitMs: Count.min(1).nullable().default(null),
  /** The time between TERM and KILL. Null means the host's default. */
  graceMs: Count.nullable().default(null),
  /** The pools that the job may run in, in order of preference. */
  pools: Pools.default([DEFAULT_POOL]),
  /** Higher runs first. */
  priority: Priority.default(0),
  /** Run again elsewhere if a host is lost or taken away. */
  requeue: z.boolean().default(false),
  /** It may end COMPLETED although the kernel killed some of its processes for memory. */
  allowOomKills: z.boolean().optional(),
  /** Start as HELD, until released. */
  hold: z.boolean().default(false),
  array: JobArray.optional(),
  after: Dependencies.default([]),
  mpi: Mpi.optional(),
  container: Container.optional(),
  ...BatchFields.shape,
});
export type JobSpec = z.infer<typeof fields>;

function faultsOf(spec: JobSpec): [field: string, message: string][] {
  const faults: [string, string][] = [];
  const programs = [spec.command, spec.steps, spec.script].filter(Boolean).length;
  if (programs > 1 || (programs === 0 && !spec.container)) {
    faults.push(["command", "give exactly one of command, steps and script"]);
  }
  if (spec.script?.encoding && !z.base64().safeParse(spec.script.text).success)
    faults.push(["script", "has the encoding base64, but its text is not base64"]);
  if (spec.select && spec.nodes !== 1) faults.push(["nodes", "give nodes or select, not both"]);
  if (spec.select && spec.components) faults.push(["components", "give components or select, not both"]);
  if (spec.chunkTasks && spec.chunkTasks.length !== spec.select?.length)
    faults.push(["chunkTasks", "must have one count for each entry in select"]);
  if (sum(spec.components ?? [], ({ maxHosts }) => maxHosts) > LIMITS.gangMembers)
    faults.push(["components", `could take more hosts than the limit of ${LIMITS.gangMembers}`]);
  if (memberCount(spec) > LIMITS.gangMembers) {
    faults.push(["select", `asks for ${memberCount(spec)} members; the limit is ${LIMITS.gangMembers}`]);
  }
  if (spec.mpi && (!spec.command || spec.container))
    faults.push(["mpi", "needs a command, and cannot run in a container"]);
  if (spec.input && spec.input !== "/dev/null" && spec.container)
    faults.push(["input", "cannot be given to a container; mount the file, and redirect from it there"]);
  if (spec.mpi) faults.push(...mpiFaults(spec.mpi, chunksOf(spec), spec.constraints.wholeHost));
  return faults;
}

/**
 * A job that has been accepted. Its size is not checked, since a new name or hosts to avoid may have taken it
 * past the limit.
 */
export const AcceptedSpec = fields.superRefine((spec, context) => {
  for (const [field, message] of faultsOf(spec)) context.addIssue({ code: "custom", path: [field], message });
});

/** A job as submitted. Parsing fills in every default, which gives the normalised job. */
export const JobSpec = AcceptedSpec.superRefine((spec, context) => {
  const bytes = new TextEncoder().encode(JSON.stringify(spec)).length;
  if (bytes <= LIMITS.jobBytes) return;
  const message = `the job is ${bytes} bytes as JSON and the limit is ${LIMITS.jobBytes}; keep large data in files`;
  context.addIssue({ code: "custom", path: [], message });
});
export type JobSpecInput = z.input<typeof JobSpec>;

/**
 * The fields of a spec that a request or a pool's policy has changed, of those that a job's status does not show by
 * themselves. A deadline and a reservation are here from the start, so that a pass need not read the spec for them.
 */
export const SpecChanges = z.object({
  after: Dependencies.optional(),
  pools: Pools.optional(),
  components: fields.shape.components,
  select: fields.shape.select,
  /** Null once it has been removed. */
  deadlineAt: BatchFields.shape.deadlineAt.nullable(),
  ...BatchFields.pick({ minTimeMs: true, reservation: true, qos: true }).shape,
  requeue: z.boolean().optional(),
  ...BatchFields.pick({ account: true, comment: true, beginAt: true, noRequeue: true }).shape,
});
export type SpecChanges = z.infer<typeof SpecChanges>;

export function withChanges(spec: JobSpec, changes: SpecChanges = {}): JobSpec {
  const { deadlineAt, ...rest } = { ...spec, ...changes };
  return typeof deadlineAt === "number" ? { ...rest, deadlineAt } : rest;
}

/** A job that was given no name is named after its program. */
export function nameOf(spec: JobSpec): string {
  const program = spec.command?.[0] ?? spec.steps?.[0]?.[0] ?? spec.container?.image ?? "script";
  return spec.name ?? shorten(redact(program).split("/").at(-1) ?? "", LIMITS.nameLength);
}

export function chunksOf(spec: JobSpec): Chunk[] {
  return spec.select ?? [{ count: spec.nodes, resources: spec.resources }];
}

export function memberCount(spec: JobSpec): number {
  return chunksOf(spec).reduce((sum, chunk) => sum + chunk.count, 0);
}

export function launchOf(spec: JobSpec): "all" | "first" {
  return spec.mpi ? "first" : (spec.launch ?? (spec.script ? "first" : "all"));
}

/**
 * The spec without the fields that differ from shell to shell, with the clock or between releases, by which a
 * repeated submit is recognised.
 */
export function withoutShell({
  longestTime,
  env,
  umask,
  softLimits,
  submission,
  beginAt,
  deadlineAt,
  tether,
  ...rest
}: JobSpec) {
  return rest;
}

export function scriptBytes({ text, encoding }: NonNullable<JobSpec["script"]>): Buffer {
  return Buffer.from(text, encoding ?? "utf8");
}

/** It fails, so that a copy of a job that was made without the real script cannot seem to succeed. */
const HIDDEN_SCRIPT = Buffer.from(
  '#!/bin/sh\necho "Only the job\'s own user and operators may read this script." >&2\nexit 1\n',
);

export function withScriptText(spec: JobSpec, text: string): JobSpec {
  return spec.script ? { ...spec, script: { ...spec.script, text } } : spec;
}

/** Puts a stand-in in place of the script's text. Its encoding stays, since not every agent can run each. */
export function withHiddenScript(spec: JobSpec): JobSpec {
  return withScriptText(spec, HIDDEN_SCRIPT.toString(spec.script?.encoding));
}

export function hasHiddenScript({ script }: JobSpec): boolean {
  return script !== undefined && script.text === HIDDEN_SCRIPT.toString(script.encoding);
}

/** The umask that an installed agent gives a job that names none. */
const HOST_UMASK = 0o022;
/** The soft limits that a host has unless someone has changed them, of those that decide whether a program works. */
const STOCK_LIMITS: SoftLimits = {
  as: "unlimited",
  cpu: "unlimited",
  data: "unlimited",
  fsize: "unlimited",
  stack: 8 * MiB,
};

/** For each feature, whether a job cannot run as submitted on an agent that lacks it. */
const NEEDS_FEATURE: Record<AgentFeature, (spec: JobSpec) => boolean> = {
  allowOomKills: (spec) => spec.allowOomKills !== undefined,
  // Every job from a shell has a umask and limits. It waits for a newer agent only if an older one would
  // expose its files, or give it other limits than its user chose.
  umask: ({ umask = "0" }) => (Number.parseInt(umask, 8) & ~HOST_UMASK) !== 0,
  "shell-limits": ({ softLimits = {} }) =>
    RlimitName.options.some(
      (name) => name in STOCK_LIMITS && name in softLimits && softLimits[name] !== STOCK_LIMITS[name],
    ),
  tether: ({ tether }) => tether !== undefined && tether.purpose !== "optional-stdin",
  "script-bytes": ({ script }) => script?.encoding !== undefined,
  steps: ({ submission }) => submission?.command !== undefined,
  // A follower lists the bucket instead.
  "output-news": () => false,
  signals: ({ warningSignal }) => warningSignal !== undefined,
  // Only a request to resize the job needs it.
  "gpu-resize": () => false,
  // An older agent fills each member's CPUs with ranks, and takes each chunk for a member.
  "mpi-ranks": (spec) =>
    spec.mpi !== undefined &&
    memberCount(spec) > 1 &&
    (spec.tasks !== undefined || (spec.select ?? []).some(({ resources }) => resources.cpuUnit === "core")),
  "container-ids": () => false,
  secrets: (spec) => Object.keys(spec.secrets).length > 0,
  "batch-jobs": ({ submission, input, openMode, loginVariables }) =>
    (submission?.command ?? input ?? openMode ?? loginVariables) !== undefined,
};

export function featuresNeeded(spec: JobSpec): AgentFeature[] {
  return ALL_FEATURES.filter((feature) => NEEDS_FEATURE[feature](spec));
}

export function placementRequest(spec: JobSpec): PlacementRequest {
  const { components } = spec;
  const chunks =
    components?.map((it) => ({ count: it.minHosts, resources: evenShare(it, it.minHosts) })) ??
    chunksOf(spec);
  const hasGpus = chunks.some(({ resources }) => resources.gpus > 0 || resources.mig);
  return {
    chunks,
    ...(components && { components }),
    distinctHosts: !spec.select || spec.scatter,
    constraints: spec.constraints,
    ...(spec.reservation && { reservation: spec.reservation }),
    drivers: [
      ...(spec.mpi ? ["mpi"] : []),
      ...(spec.container ? ["container"] : []),
      ...(spec.container && hasGpus ? [GPU_CONTAINER] : []),
      ...featuresNeeded(spec),
    ],
    timeLimitMs: spec.timeLimitMs,
  };
}
