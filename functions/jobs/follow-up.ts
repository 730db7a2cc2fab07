import type { Job } from "../../store/job-record.ts";
import type { StoredJob } from "../../store/jobs.ts";
import type { Control } from "../control.ts";
import { type PoolFact, sendFacts } from "../messages.ts";
import { commandMembers, newlyCommanded } from "./commands.ts";
import { followMembers } from "./follow-members.ts";
import { markPublished, publishChanges } from "./job-events.ts";
import { poolsToTell } from "./unfinished-work.ts";
import { type JobUpdate, type Updated, updateJobs } from "./write-jobs.ts";

/** A fact for each pool that has work to do for the job. */
export function factsOf(job: Job): PoolFact[] {
  return poolsToTell(job).map((pool) => ({
    pool,
    fact: { type: "job", tenant: job.tenant, jobId: job.jobId },
  }));
}

/** Publishes the jobs' changes, and then records that on each job. */
export async function publishAndMark(control: Control, jobs: readonly StoredJob[]): Promise<void> {
  const unpublished = jobs.filter(({ value }) => value.unpublishedChanges.length > 0);
  if (unpublished.length === 0) return;
  const values = unpublished.map(({ value }) => value);
  if (!(await publishChanges(control, values))) return;
  await updateJobs(
    control,
    unpublished.map((known) => ({
      ref: known.value,
      known,
      change: (job) => markPublished(job, known.value),
    })),
  );
}

/** Sends the commands, facts and events that written changes call for. */
export async function followUp(control: Control, changes: readonly Updated[]): Promise<void> {
  const written = changes.flatMap(({ before, after }) =>
    after && after.value !== before ? [{ before, after, job: after.value }] : [],
  );
  const needsReview = ({ before, job }: (typeof written)[number]) =>
    job.queueVersion > (before?.queueVersion ?? 0);
  await Promise.all([
    commandMembers(
      control,
      written.map(({ before, job }) => ({ job, members: newlyCommanded(before, job) })),
    ),
    sendFacts(
      control,
      written.filter(needsReview).flatMap(({ job }) => factsOf(job)),
    ),
    // The pass publishes the changes of each job that it reviews, which saves a write.
    publishAndMark(
      control,
      written.filter((change) => !needsReview(change)).map(({ after }) => after),
    ),
  ]);
}

/** The same update, made to a job that has first been brought up to date with its members' reports. */
export function afterFollowingMembers(control: Control, update: JobUpdate): JobUpdate {
  const change = (job: Job) => {
    followMembers(job, control.now());
    update.change?.(job);
  };
  return { ...update, change };
}

/** Brings each job up to date with its members, makes its change, and sends what follows from both. */
export async function changeJobs(control: Control, updates: readonly JobUpdate[]): Promise<Updated[]> {
  const results = await updateJobs(
    control,
    updates.map((update) => afterFollowingMembers(control, update)),
  );
  await followUp(control, results);
  return results;
}
