// What a job's items say is still to be done. Whoever writes the job does it, and the tick does it again.
import { memberKey } from "../../events/names.ts";
import { copyOf, isSame } from "../../shared/plain-data.ts";
import type { Job } from "../../store/job-record.ts";
import { allMembers, refOf } from "../../store/jobs.ts";
import { hasAnswered, type Member } from "../../store/member-record.ts";
import { followMembers } from "./follow-members.ts";

export function unansweredMembers(job: Job): Member[] {
  return allMembers(job).filter((member) => !member.reported.result && !hasAnswered(member));
}

/** The members of ended attempts whose allocations can be freed, and have not yet been confirmed free. */
export function membersToFree(job: Job): { id: string; host: string; pool: string }[] {
  const { tenant, jobId } = job;
  const ofAttempts = job.endedAttempts.flatMap(({ number: attempt, pool, members }) =>
    members.flatMap(({ host, result }, member) =>
      result ? [{ id: memberKey({ tenant, jobId, attempt, member }), host, pool }] : [],
    ),
  );
  const completed = job.completingMembers
    .filter(({ reported }) => reported.result)
    .map((member) => ({ id: memberKey(refOf(job, member)), host: member.host, pool: member.pool }));
  return [...ofAttempts, ...completed];
}

/** The pools whose pass has work to do for the job. */
export function poolsToTell(job: Job): string[] {
  const needsReview = job.queueVersion > job.reviewedVersion || !!job.tasks?.unwritten.length;
  return [
    ...new Set([
      ...(needsReview ? [job.pool] : []),
      ...job.endedAttempts.map(({ pool }) => pool),
      ...job.completingMembers.flatMap(({ pool, reported }) => (reported.result ? [pool] : [])),
    ]),
  ];
}

function lagsBehindMembers(job: Job, now: number): boolean {
  if (!job.current) return false;
  const followed = copyOf(job);
  followMembers(followed, now);
  return !isSame(followed, job);
}

/**
 * Whether the job needs a due row. One that is being stopped always does: its item and a member's can be
 * written at the same moment, with neither writer seeing that the attempt is now over.
 */
export function hasUnfinishedWork(job: Job, now: number): boolean {
  return (
    job.unpublishedChanges.length > 0 ||
    poolsToTell(job).length > 0 ||
    unansweredMembers(job).length > 0 ||
    allMembers(job).some(({ desired }) => desired === "stop") ||
    lagsBehindMembers(job, now)
  );
}
