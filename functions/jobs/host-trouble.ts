import type { HostRecord } from "../../store/host-records.ts";
import type { Job } from "../../store/job-record.ts";
import { allMembers } from "../../store/jobs.ts";
import { endAttemptIfOver, stopAttempt } from "./lifecycle.ts";

const LOST_NOTE =
  "its host is lost; the job keeps its place until the host returns, or until it is cancelled or the host removed";

/** Whether a host's state may call for changes to the jobs on it. */
export function isTroubled(host: HostRecord, now: number): boolean {
  return (
    host.removedAt !== null || !!host.silence?.lost || !!host.agent?.drain?.evict || pastDeadline(host, now)
  );
}

function pastDeadline(host: HostRecord, now: number): boolean {
  return (host.drain?.deadline ?? Infinity) <= now;
}

/** Why the job must leave the host, or null if it may stay. */
function evictionReason(job: Job, host: HostRecord, now: number): string | null {
  if (pastDeadline(host, now)) return `host ${host.host} reached the deadline of its drain`;
  if (!job.requeue) return null;
  if (host.silence?.lost) return `host ${host.host} is lost`;
  return host.agent?.drain?.evict ? `host ${host.host} is going away: ${host.agent.drain.reason}` : null;
}

/** Applies to a job what has become of its hosts. `hostOf` knows only the hosts of one pool. */
export function applyHostTrouble(
  job: Job,
  hostOf: (name: string) => HostRecord | undefined,
  now: number,
): void {
  const live = allMembers(job).flatMap((member) => {
    const host = member.reported.result ? undefined : hostOf(member.host);
    return host ? [{ member, host }] : [];
  });
  for (const { member, host } of live) {
    if (!host.agent || host.agent.incarnation === member.askedIncarnation) continue;
    // The agent has lost its journal. Only it can say that the member's cgroup is empty, so it is asked again.
    member.askedIncarnation = host.agent.incarnation;
    member.seq += 1;
  }

  const current = live.filter(({ member }) => member.attempt === job.attempt && job.current);
  if (current.length === 0) return;
  const lost = current.filter(({ host }) => host.silence?.lost);
  const reason = current.map(({ host }) => evictionReason(job, host, now)).find((found) => found !== null);
  if (reason && !job.verdict)
    stopAttempt(job, { next: job.requeue ? "PENDING" : "CANCELLED", reason, member: null }, null, now);

  if (job.verdict) {
    for (const { member } of lost) member.abandoned = true;
    endAttemptIfOver(job, now);
  } else if (lost.length > 0) job.reason = LOST_NOTE;
  else if (job.reason === LOST_NOTE) job.reason = null;
}
