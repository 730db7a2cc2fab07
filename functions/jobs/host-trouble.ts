import { isFinal } from "../../shared/job-state.ts";
import type { HostRecord } from "../../store/host-records.ts";
import type { JobRecord, Member } from "../../store/job-record.ts";
import { concludeIfOver, memberEnded, stopAttempt } from "./lifecycle.ts";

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

function eviction(job: JobRecord, host: HostRecord, now: number): string | null {
  if (pastDeadline(host, now)) return `host ${host.host} reached the deadline of its drain`;
  if (!job.requeue) return null;
  if (host.silence?.lost) return `host ${host.host} is lost`;
  return host.agent?.drain?.evict ? `host ${host.host} is going away: ${host.agent.drain.reason}` : null;
}

function writeOff(job: JobRecord, member: Member, now: number): void {
  const reason = `host ${member.host} was removed`;
  member.phase = "ended";
  member.result = { cause: "lost", failure: null, exitCode: null, reason, endedAt: now, output: null };
  if (job.members.includes(member)) memberEnded(job, member, now);
}

/** Applies to a job what has become of its hosts. `hostOf` knows only the hosts of one pool. */
export function applyHostTrouble(
  job: JobRecord,
  hostOf: (name: string) => HostRecord | undefined,
  now: number,
): void {
  const placed = [...job.members, ...job.leftovers].flatMap((member) => {
    const host = member.result ? undefined : hostOf(member.host);
    return host ? [{ member, host }] : [];
  });
  for (const { member, host } of placed) {
    if (host.removedAt !== null) writeOff(job, member, now);
    else if (host.agent && host.agent.incarnation !== member.askedOf) {
      // Only the agent can say that the member is gone and its cgroup empty, so it is asked again.
      member.askedOf = host.agent.incarnation;
      member.seq += 1;
    }
  }

  const current = placed.filter(({ member }) => !member.result && job.members.includes(member));
  if (isFinal(job.state) || current.length === 0) return;
  const reason = current.map(({ host }) => eviction(job, host, now)).find((found) => found !== null);
  if (reason && !job.verdict)
    stopAttempt(job, { next: job.requeue ? "PENDING" : "CANCELLED", reason, member: null }, null, now);

  const lost = current.filter(({ host }) => host.silence?.lost);
  if (job.verdict) {
    for (const { member } of lost) member.abandoned = true;
    concludeIfOver(job, now);
  } else if (lost.length > 0) job.reason = LOST_NOTE;
  else if (job.reason === LOST_NOTE) job.reason = null;
}
