// What the caller of a step, such as `srun`, asks of a job's hosts, and what it learns of them.
import * as z from "zod";
import { LIMITS } from "../shared/limits.ts";
import { Bytes, Count, Cpu } from "../shared/topology.ts";
import { Path, Tasks } from "./batch-fields.ts";
import { Container, SoftLimits, Umask, Variables } from "./job-spec.ts";
import { Argv, HostName, JobId, Text } from "./names.ts";

/** What an attempt holds on one host. */
export const JobHost = z.object({
  name: HostName,
  address: z.string().nullable(),
  /** A job with no CPUs of its own counts as having one. */
  cpus: Count,
  gpus: Count,
  memoryBytes: Bytes.nullable(),
  /** How many of the job's tasks it was given room for, if the job counted tasks. */
  tasks: Count.optional(),
  hetGroup: Count.optional(),
});
export type JobHost = z.infer<typeof JobHost>;

/** A running attempt, as far as a step needs to know it. A host's place in `hosts` is its member's index. */
export const JobAllocation = z.object({
  jobId: JobId,
  number: Count.nullable(),
  attempt: Count,
  name: z.string(),
  user: z.string(),
  tasks: Tasks,
  hosts: z.array(JobHost),
});
export type JobAllocation = z.infer<typeof JobAllocation>;

const TaskCount = Count.min(1).max(LIMITS.stepTasks);

/** What a step needs of its job's allocation. Hosts are named by their members' indexes. */
export const StepRequest = z.object({
  name: z.string().max(LIMITS.nameLength),
  tasks: TaskCount,
  /** The step gets as many free hosts as it may have, and never more than it has tasks. */
  minHosts: Count.min(1).default(1),
  maxHosts: Count.min(1).optional(),
  requiredHosts: z.array(Count).default([]),
  excludedHosts: z.array(Count).default([]),
  maxTasksPerHost: Count.min(1).optional(),
  /** The hosts and their task counts, for a caller that has chosen them itself. It replaces the five fields above. */
  layout: z.array(z.object({ member: Count, tasks: TaskCount })).optional(),
  cpusPerTask: Count.min(1).default(1),
  /** It takes only the CPUs that its tasks need. Otherwise it takes all of the job's CPUs on its hosts. */
  exact: z.boolean().default(false),
  /** It neither waits for other steps nor makes them wait. */
  overlap: z.boolean().default(false),
  /** A host may get more tasks than it has CPUs for. */
  overcommit: z.boolean().default(false),
  /** A step that asks for no GPUs sees all of the job's on its hosts, and keeps none from other steps. */
  gpusPerTask: Count.optional(),
  gpusPerHost: Count.optional(),
  /** In all, over its hosts. */
  gpus: Count.optional(),
  /** Memory that a step asks for is kept from other steps that ask. The job's limit is the only one enforced. */
  memoryBytesPerHost: Bytes.optional(),
  memoryBytesPerCpu: Bytes.optional(),
});
export type StepRequest = z.infer<typeof StepRequest>;
export type StepRequestInput = z.input<typeof StepRequest>;

/** A step's part of one member. CPUs and GPUs are named by their places in the member's own lists. */
export const StepShare = z.object({
  member: Count,
  tasks: Count,
  cpus: z.array(Count),
  /** Null if the step did not ask for GPUs. */
  gpus: z.array(Count).nullable(),
  memoryBytes: Bytes,
});
export type StepShare = z.infer<typeof StepShare>;

/** What only a member's own host knows of it. */
export const MemberDetails = z.object({
  cpus: z.array(Cpu),
  /** As CUDA_VISIBLE_DEVICES takes them. */
  gpus: z.array(z.string()),
  /** What Berth tells a job about itself on this host, such as SLURMD_NODENAME. None of it is secret. */
  variables: Variables,
  workingDirectory: z.string(),
  shell: z.string(),
  /** The id of its kernel's boot. Hosts that are really one machine have the same. */
  machine: z.string(),
});
export type MemberDetails = z.infer<typeof MemberDetails>;

const Input = z.union([z.enum(["caller", "none"]), z.object({ path: Path })]);

/** A file is opened on the task's host, once for all of the step's tasks there that name it. */
const Output = z.union([
  z.enum(["caller", "none"]),
  z.object({
    path: Path,
    append: z.boolean().default(false),
    /** This goes before each line. */
    label: z.string().max(64).optional(),
  }),
]);
export type Output = z.infer<typeof Output>;

export const WindowSize = z.object({ rows: Count.max(65_535), columns: Count.max(65_535) });
export type WindowSize = z.infer<typeof WindowSize>;

export const TaskPlan = z.object({
  member: Count,
  argv: Argv,
  /** These are added to the step's variables. */
  env: Variables.default({}),
  /** The ids of the CPUs to bind it to. Without them it may use all of the job's on its host. */
  cpus: z.array(Count).optional(),
  stdin: Input.default("none"),
  stdout: Output.default("caller"),
  stderr: Output.default("caller"),
  /** Gives it a socket that reaches the caller, and names the variable for the descriptor, such as PMI_FD. */
  socketVariable: Text.min(1).optional(),
  /** Makes its stdout a terminal that changes no byte, so that the C library writes each line at once. */
  unbuffered: z.boolean().default(false),
  /** Gives it a terminal of this size. Its stdin and stdout then carry the terminal, and its stderr is unused. */
  terminal: WindowSize.optional(),
});
export type TaskPlan = z.infer<typeof TaskPlan>;

export const StepContainer = Container.extend({
  /** Without it, tasks start in the image's own working directory. */
  directory: Path.optional(),
  /** The step's variables that replace the image's. */
  replaces: z.array(Text).default([]),
});

export const StepPlan = z.object({
  env: Variables.default({}),
  /** Starts from the variables that the job itself has on each host, and adds `env` to them. */
  inheritsJobEnv: z.boolean().default(false),
  /** The default is the job's. Where it cannot be entered, tasks start in /tmp and say so, as under Slurm. */
  directory: Path.optional(),
  umask: Umask.optional(),
  /** Each is lowered to the job's hard limit. */
  softLimits: SoftLimits.default({}),
  container: StepContainer.optional(),
  /** Each host listens on a loopback port, names it in this variable, and carries its connections to the caller. */
  portVariable: Text.min(1).optional(),
  tasks: z.array(TaskPlan).min(1).max(LIMITS.stepTasks),
});
export type StepPlan = z.infer<typeof StepPlan>;
export type StepPlanInput = z.input<typeof StepPlan>;

export const TaskExit = z.object({
  /** As a shell gives it: 128 plus the signal's number if a signal ended it. Null if its host was lost. */
  exitCode: z.int().nullable(),
  signal: Count.nullable(),
  coreDumped: z.boolean().default(false),
  outOfMemory: z.boolean().default(false),
  /** Why its host was lost, or why some of its output could not be written. */
  fault: z.string().nullable().default(null),
});
export type TaskExit = z.infer<typeof TaskExit>;
