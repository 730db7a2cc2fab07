import * as z from "zod";
import { LIMITS } from "../shared/limits.ts";
import { Count } from "../shared/topology.ts";
import { Signal, Text, Time } from "./names.ts";
import { MailType, WebhookName } from "./notify.ts";
import { Tether } from "./tether.ts";

export const Path = Text.min(1).max(4096);
export const Label = Text.max(1024);

/** The tasks that a job asked for, in Slurm's terms. They are what `srun` starts when it is told nothing else. */
export const Tasks = z.strictObject({
  count: Count.min(1).optional(),
  perNode: Count.min(1).optional(),
  cpusPerTask: Count.min(1).optional(),
  gpusPerTask: Count.min(1).optional(),
});
export type Tasks = z.infer<typeof Tasks>;

/** How and from where a job was submitted. */
export const Submission = z.strictObject({
  /** It is absent for Berth's own commands. In a job that one of these submitted, `%j` is the job's number. */
  command: z.enum(["sbatch", "srun", "salloc", "qsub"]).optional(),
  /** Whose variables and defaults its script counts on. */
  dialect: z.enum(["slurm", "pbs"]).optional(),
  /** The name of the cluster, if it has one. */
  cluster: Label.optional(),
  host: Label.optional(),
  directory: Path.optional(),
  /** The file that the script was read from. */
  script: Path.optional(),
});
export type Submission = z.infer<typeof Submission>;

/** A signal that warns a job of its time limit. */
export const WarningSignal = z.strictObject({
  signal: Signal,
  beforeMs: Count,
  /** It goes to the script alone, where otherwise it goes to the job's steps. */
  batchOnly: z.boolean().default(false),
});
export type WarningSignal = z.infer<typeof WarningSignal>;

/**
 * The part of a job's spec that an older agent does not know. Such an agent refuses a spec with an unknown field,
 * so a run command carries these beside the spec, as `batch`.
 */
export const BatchFields = z.object({
  account: Label.optional(),
  qos: Label.optional(),
  comment: Label.optional(),
  wckey: Label.optional(),
  /** When to send mail, and to which addresses, with commas between them. By default it goes to the job's user. */
  mailTypes: z.array(MailType).max(MailType.options.length).optional(),
  mailUser: Label.optional(),
  /** The one of the cluster's webhooks to call when the job ends. */
  webhook: WebhookName.optional(),
  submission: Submission.optional(),
  tasks: Tasks.optional(),
  /** The tasks that each component of a heterogeneous job asked for. */
  hetGroups: z.array(Tasks).optional(),
  /** The pattern of a file that is the job's stdin. */
  input: Path.optional(),
  /** By default, a job's first attempt empties its output files and later ones append. */
  openMode: z.enum(["append", "truncate"]).optional(),
  /** The job also gets the variables that its user's login shell sets, where it brings none of that name. */
  loginVariables: z.boolean().optional(),
  /** Ties the job to the command that submitted it, as an allocation or for its stdin. */
  tether: Tether.optional(),
  warningSignal: WarningSignal.optional(),
  /** The job does not start before this time. */
  beginAt: Time.optional(),
  /** It yields to a job of higher priority, or to one within its quota, and then runs again. */
  preemptible: z.boolean().optional(),
  /** A request to requeue the job is refused. */
  noRequeue: z.boolean().optional(),
  /** If a dependency can never be met, the job goes on waiting, where otherwise it is cancelled. */
  keepIfDependencyFails: z.boolean().optional(),
  /** The job is cancelled as soon as it could not end by this time if it started. */
  deadlineAt: Time.max(LIMITS.latestTime).optional(),
  /** With a deadline, the job may start with a time limit as short as this. */
  minTimeMs: Count.min(1).optional(),
  /** It asked for no time limit, so it gets the longest that its pool allows, and not the pool's default. */
  longestTime: z.boolean().optional(),
  /** The job runs only in the reservation of this name. */
  reservation: Label.optional(),
  /** The job is queued even if no host of its pools could ever fit it, where otherwise it is refused. */
  waitForHosts: z.boolean().optional(),
});
export type BatchFields = z.infer<typeof BatchFields>;

/** The last moment at which a job can start and still end by its deadline. */
export function latestStart(
  job: Pick<BatchFields, "deadlineAt" | "minTimeMs"> & { timeLimitMs: number | null },
): number {
  const neededMs = Math.min(job.minTimeMs ?? Infinity, job.timeLimitMs ?? Infinity);
  return (job.deadlineAt ?? Infinity) - (neededMs === Infinity ? 0 : neededMs);
}

/** Splits a spec into its batch fields and the rest. */
export function splitBatchFields<T extends BatchFields>(spec: T): [BatchFields, Omit<T, keyof BatchFields>] {
  const rest: Partial<BatchFields> & Omit<T, keyof BatchFields> = { ...spec };
  for (const field of BatchFields.keyof().options) delete rest[field];
  return [BatchFields.parse(spec), rest];
}
