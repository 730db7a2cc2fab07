import type { BerthClient } from "../../client/client.ts";
import { RequestRejected } from "../../client/errors.ts";
import type { Job } from "../../client/job-input/build-job.ts";
import { withSiteLabels } from "../../client/job-input/site-labels.ts";
import { BAD_FLAG_EXIT } from "../../client/job-input/slurm/flag.ts";
import { byController, SlurmRefusal } from "../../client/job-input/slurm/refusal.ts";
import type { JobSpec } from "../../events/job-spec.ts";
import { QUOTA_CODES } from "../../events/job-status.ts";
import { FlagError } from "../../shared/getopt.ts";
import { safe } from "../terminal.ts";
import { ExactError } from "./command.ts";

/** Slurm's answer to each field of a job that the cluster may refuse. */
const SLURM_TEXTS: [field: string, text: string, cause?: RegExp][] = [
  ["spec.pools", "Invalid account or account/partition combination specified", /^(account|a job with no) /],
  ["spec.pools", "User's group not permitted to use this partition", /^user |takes no jobs/],
  ["spec.timeLimitMs", "Requested time limit is invalid (missing or exceeds some limit)"],
  ["spec.deadlineAt", "Requested time limit is invalid (missing or exceeds some limit)"],
  ["spec.reservation", "Requested reservation is invalid", /^there is no /],
  ["spec.reservation", "Access denied to requested reservation"],
  ["spec.pools", "Invalid partition name specified"],
  ["spec.after", "Job dependency problem"],
  ["spec.user", "Invalid user id"],
  ["spec.qos", "Invalid qos specification"],
  ["spec.priority", "Access/permission denied"],
];

const OVER_A_LIMIT = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
const SLURM_LIMITS = new Map([
  ["quota.queued", "AssocGrpSubmitJobsLimit"],
  ...Object.entries(QUOTA_CODES).map(([amount, code]) => [`quota.${amount}`, code] as const),
]);

export const warnAs = (command: string) => (message: string) => {
  process.stderr.write(`${command}: warning: ${safe(message)}\n`);
};

/** The job as this cluster is to get it. */
export async function specFor(client: BerthClient, job: Job): Promise<JobSpec> {
  const spec = await withSiteLabels(client, job);
  return { ...spec, submission: { ...spec.submission, cluster: client.config.name } };
}

function textOf(field: string, reason: string): string {
  const text = SLURM_TEXTS.find(
    ([known, , cause]) => field.startsWith(known) && (cause?.test(reason) ?? true),
  );
  return text?.[1] ?? "Job violates accounting/QOS policy";
}

/** The cluster's refusal of one of a job's fields, as Slurm would word it. */
export async function inSlurmWords(client: BerthClient, spec: JobSpec, field: string, reason: string) {
  if (field === "spec.resources") return (await import("./fit.ts")).noFitInSlurmWords(client, spec, reason);
  const limit = SLURM_LIMITS.get(field);
  if (limit) {
    const advised = reason.replace("with --preemptible", 'with a preemptible --qos, which "berth qos" lists');
    return new SlurmRefusal(`${advised}\n${limit}`, byController(OVER_A_LIMIT));
  }
  const pool = /there is no pool (\S+);/.exec(reason)?.[1];
  const cause = pool === undefined ? reason : `invalid partition specified: ${pool}`;
  return new SlurmRefusal(cause, byController(textOf(field, reason)));
}

/** Submits a job, and gives a refusal in Slurm's words. */
export async function submitAsSlurm(client: BerthClient, job: Job) {
  const spec = await specFor(client, job);
  return client
    .submitNumbered(spec, {
      id: job.id,
      inherited: job.inherited,
      onWarning: warnAs(spec.submission?.command ?? "sbatch"),
    })
    .catch(async (error: unknown) => {
      throw error instanceof RequestRejected
        ? await inSlurmWords(client, spec, error.field, error.reason)
        : error;
    });
}

/** An error as one of Slurm's commands prints it. `failure` goes before what Slurm's controller would have said. */
export function asPrintedBy(command: string, failure: string, error: unknown): unknown {
  if (error instanceof FlagError)
    return new ExactError(
      `${command}: ${error.message}\nTry "${command} --help" for more information`,
      BAD_FLAG_EXIT,
    );
  if (!(error instanceof SlurmRefusal)) return error;
  const {
    text,
    byController: isControllers,
    exitCode = Number(process.env.SLURM_EXIT_ERROR) || 1,
  } = error.wording;
  const lines = `${error.message}\n${isControllers ? `${failure}: ` : ""}${text}`.split("\n").filter(Boolean);
  return new ExactError(lines.map((line) => `${command}: error: ${line}`).join("\n"), exitCode);
}
