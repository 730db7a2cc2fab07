import { memberKey } from "../../events/names.ts";
import { batches, mapLimited } from "../../shared/batches.ts";
import { SECOND_MS } from "../../shared/units.ts";
import type { JobRecord, Member } from "../../store/job-record.ts";
import type { Control } from "../control.ts";
import { type PoolFact, sendCommands, sendFacts } from "../messages.ts";
import { emitMetrics } from "../metrics.ts";
import {
  allMembers,
  jobNotices,
  poolsToTell,
  refOf,
  runCommand,
  stopCommand,
  unanswered,
  unreleased,
} from "./owed.ts";
import { type JobUpdate, type StoredJob, type Updated, updateJobs } from "./write-jobs.ts";

/** The members whose commands a change has made new. */
export function newlyCommanded(before: JobRecord | undefined, job: JobRecord): Member[] {
  const keyOf = (member: Member) => memberKey(refOf(job, member));
  const sent = new Map((before ? allMembers(before) : []).map((member) => [keyOf(member), member.seq]));
  return unanswered(job).filter((member) => member.seq > (sent.get(keyOf(member)) ?? 0));
}

export async function commandMembers(
  control: Control,
  jobs: readonly { job: JobRecord; members: Member[] }[],
): Promise<void> {
  const commands = await mapLimited(jobs, async ({ job, members }) => {
    const spec = members.some(({ desired }) => desired !== "stop") ? await control.specOf(job) : null;
    return members.map((member) => ({
      host: member.host,
      command: spec && member.desired !== "stop" ? runCommand(job, member, spec) : stopCommand(job, member),
    }));
  });
  await sendCommands(control, commands.flat());
}

export function factsOf(job: JobRecord): PoolFact[] {
  return poolsToTell(job).map((pool) => ({
    pool,
    fact: { type: "job", tenant: job.tenant, jobId: job.jobId },
  }));
}

/** Puts the jobs' unpublished changes on the bus. False if that failed: they stay in the outbox for the tick. */
export async function publishChanges(control: Control, jobs: readonly JobRecord[]): Promise<boolean> {
  try {
    await control.bus.publish(jobs.flatMap(jobNotices));
  } catch (err) {
    control.log.warn({ err }, "job events not published");
    return false;
  }
  const waits = jobs.flatMap((job) =>
    job.outbox.flatMap(({ waitedMs }) => (waitedMs === null ? [] : waitedMs / SECOND_MS)),
  );
  for (const QueueWaitSeconds of batches(waits, { count: 100 })) emitMetrics(control, { QueueWaitSeconds });
  return true;
}

export function markPublished(job: JobRecord, published: JobRecord): void {
  job.outbox = job.outbox.filter(({ sequence }) => sequence > published.sequence);
}

export async function emptyOutboxes(control: Control, jobs: readonly StoredJob[]): Promise<void> {
  if (
    !(await publishChanges(
      control,
      jobs.map(({ value }) => value),
    ))
  )
    return;
  await updateJobs(
    control,
    jobs.map((known) => ({ ref: known.value, known, change: (job) => markPublished(job, known.value) })),
  );
}

/** Sends what changes have made due. A pool that is told of a job publishes its events too, which saves a write. */
export async function followUp(control: Control, changes: readonly Updated[]): Promise<void> {
  const written = changes.flatMap(({ before, after }) =>
    after && after.value !== before ? [{ before, after, job: after.value }] : [],
  );
  const isNews = ({ before, job }: (typeof written)[number]) =>
    job.ticket > (before?.ticket ?? 0) || unreleased(job).length > (before ? unreleased(before).length : 0);
  await Promise.all([
    commandMembers(
      control,
      written.map(({ before, job }) => ({ job, members: newlyCommanded(before, job) })),
    ),
    sendFacts(
      control,
      written.filter(isNews).flatMap(({ job }) => factsOf(job)),
    ),
    emptyOutboxes(
      control,
      written.filter((change) => !isNews(change) && change.job.outbox.length > 0).map(({ after }) => after),
    ),
  ]);
}

/** Writes the changes and sends what follows from them. */
export async function changeJobs(control: Control, updates: readonly JobUpdate[]): Promise<Updated[]> {
  const results = await updateJobs(control, updates);
  await followUp(control, results);
  return results;
}
