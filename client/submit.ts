import { randomInt } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import {
  JobSpec,
  type JobSpecInput,
  namedVariables,
  nameOf,
  withHiddenScript,
  withoutShell,
} from "../events/job-spec.ts";
import type { JobStatus } from "../events/job-status.ts";
import { NewJobId } from "../events/names.ts";
import { readStatuses } from "../store/job-status.ts";
import { NoAnswer, RequestRejected } from "./errors.ts";
import type { Link } from "./link.ts";
import { isSingleton, namesakesOf } from "./namesakes.ts";
import { resolveDependencies } from "./numbers.ts";
import { ask, checked, prepare, type RequestOptions } from "./requests.ts";
import { forgetClusterKey, sealedJob, variableNamesOf } from "./sealed-environment.ts";

export interface SubmitOptions extends RequestOptions {
  /** Submitting the same job under the same id again is safe: it runs once. The id of an expired job is refused. */
  id?: string;
  /** The names in `env` that came from the submitter's shell. A job that differs only in those is the same job. */
  inherited?: readonly string[];
  /** Store all of its output, as `berth run` does. By default, only the start and end of a long log are. */
  wholeOutput?: boolean;
  /** Called if the id has been used, with the status of the job that has it. Nothing new is then run. */
  onUsedId?(status: JobStatus): void;
  /** Called for each mail or webhook that the job asked for and this cluster cannot send. The job runs all the same. */
  onWarning?(message: string): void;
}

/** The letters that could be mistaken for digits are left out. */
const LETTERS = "abcdefghjkmnpqrstvwxyz";
const SYMBOLS = `${LETTERS}0123456789`;

/**
 * An id has about 59 random bits. It starts with a letter, so that no YAML file or spreadsheet takes it for a
 * number.
 */
export function newJobId(): string {
  const pick = (from: string) => from.charAt(randomInt(from.length));
  return pick(LETTERS) + Array.from({ length: 11 }, () => pick(SYMBOLS)).join("");
}

const comparable = (spec: JobSpec): unknown =>
  JSON.parse(JSON.stringify(withoutShell(withHiddenScript(spec))));

export interface Submitted {
  id: string;
  /** Null only if the id belongs to a job from before jobs had numbers. */
  number: number | null;
}

export async function submitJob(link: Link, input: JobSpecInput, options: SubmitOptions): Promise<Submitted> {
  const spec = checked(JobSpec, input);
  if (spec.after.length > 0)
    spec.after = await resolveDependencies(link, spec.after, { numbersOnly: !!spec.submission?.command });
  const jobId = options.id ?? newJobId();
  const ref = { tenant: link.config.tenant, jobId: checked(NewJobId, jobId, "jobId:") };
  const environment = { env: spec.env, inherited: [...(options.inherited ?? [])] };
  const request = prepare(link, "Submit Job", {
    jobId,
    wholeOutput: options.wholeOutput,
    ...(isSingleton(spec.after) && {
      namesakes: await namesakesOf(link, {
        id: jobId,
        name: nameOf(spec),
        user: spec.user,
        submittedAt: Infinity,
      }),
    }),
    ...(await sealedJob(link, ref, spec, environment, options)),
  });
  let { onUsedId } = options;
  const accepted = async () => {
    const job = (await link.store.jobs.get(ref))?.value;
    // A cancel that arrived first leaves a record with no `submitId`, which is filled in when the submit
    // arrives.
    if (!job?.submitId) return undefined;
    const isOurs = job.submitId === request.ref.requestId;
    // Such a record ended as it was made. A new job may be cancelled soon after, as when its dependency failed.
    const wasCancelledFirst = job.state === "CANCELLED" && job.endedAt === job.submittedAt;
    if (onUsedId && (!isOurs || wasCancelledFirst)) {
      for (const status of await readStatuses(link.store, [job])) onUsedId(status);
      // This function runs again until the cluster answers, and the caller is told only once.
      onUsedId = undefined;
    }
    const submitted = { id: jobId, number: job.number ?? null };
    if (isOurs) {
      for (const warning of job.notify?.warnings ?? []) options.onWarning?.(warning);
      return submitted;
    }
    const stored = (await link.store.specs.get(ref))?.value;
    if (!stored || !isDeepStrictEqual(comparable(stored.spec), comparable(spec)))
      throw new RequestRejected(`id ${jobId} belongs to a different job; choose another id`);
    if (
      !spec.script &&
      variableNamesOf(stored).length + Object.keys(namedVariables(environment)).length === 0
    )
      return submitted;
    // Only the cluster can compare scripts and values. It answers with this item, or with a rejection.
    return (await link.store.repeatedSubmits.get(request.ref)) && submitted;
  };
  try {
    return await ask(link, request, accepted, options);
  } catch (error) {
    if (error instanceof RequestRejected && error.field === "sealedEnv") forgetClusterKey(link);
    if (!(error instanceof NoAnswer)) throw error;
    throw new NoAnswer(`${error.message}. Submit again with id ${jobId}, and the job runs only once`);
  }
}
