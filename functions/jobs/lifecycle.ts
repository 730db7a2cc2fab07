// A job's changes of state. Each function changes the draft that it is given and does no I/O.
import type { FinalState, JobState } from "../../shared/job-state.ts";
import { isFinal } from "../../shared/job-state.ts";
import type { JobRecord, Member, Verdict } from "../../store/job-record.ts";
import { finalVerdict, verdictAfter } from "./verdict.ts";

/**
 * When the last member got somewhere, by its host's word, since the news can be hours late. A host's clock
 * can be wrong, so the time is kept between `earliest` and `now`.
 */
function latest(
  job: JobRecord,
  timeOf: (member: Member) => number | null | undefined,
  earliest: number,
  now: number,
): number {
  const times = job.members.map((member) => timeOf(member) ?? now);
  return times.length === 0 ? now : Math.min(now, Math.max(earliest, ...times));
}

export function setState(job: JobRecord, state: JobState, reason: string | null, now: number): void {
  const firstRun = state === "RUNNING" && job.startedAt === null;
  if (firstRun) job.startedAt = latest(job, (member) => member.startedAt, job.submittedAt, now);
  if (isFinal(state))
    job.endedAt = latest(job, ({ result }) => result?.endedAt, job.startedAt ?? job.submittedAt, now);
  job.state = state;
  job.reason = reason;
  job.sequence += 1;
  const waitedMs = firstRun ? Math.max(0, (job.startedAt ?? now) - job.submittedAt) : null;
  job.outbox.push({ sequence: job.sequence, state, reason, waitedMs });
}

/** Asks the job's pool to look at it again. Any pending row it has is void from here. */
export function callPool(job: JobRecord): void {
  job.ticket += 1;
}

export function finish(job: JobRecord, state: FinalState, reason: string | null, now: number): void {
  setState(job, state, reason, now);
  callPool(job);
}

export function hold(job: JobRecord, reason: string, now: number): void {
  setState(job, "HELD", reason, now);
  callPool(job);
}

export function liveMembers(job: JobRecord): Member[] {
  return job.members.filter((member) => member.result === null);
}

export function desire(member: Member, desired: Member["desired"]): void {
  if (member.desired === desired || member.desired === "stop") return;
  member.desired = desired;
  member.seq += 1;
}

/** Settles the pending requests that `matches` picks. */
export function answer(
  job: JobRecord,
  matches: (request: JobRecord["requests"][number]) => boolean,
  refusal: string | null,
): void {
  for (const request of job.requests) {
    if (request.outcome !== "pending" || !matches(request)) continue;
    request.outcome = refusal === null ? "done" : "refused";
    request.reason = refusal;
  }
}

/** Ends the attempt: stops what is left of it, and applies the verdict once nothing is. */
export function stopAttempt(job: JobRecord, verdict: Verdict, graceMs: number | null, now: number): void {
  job.verdict = verdict;
  job.reason = verdict.reason;
  job.resuming = false;
  job.resize = null;
  answer(job, () => true, "the job is ending");
  for (const member of liveMembers(job)) {
    if (member.desired !== "stop") member.graceMs = graceMs;
    desire(member, "stop");
  }
  concludeIfOver(job, now);
}

/** Takes in the result that one of the attempt's members has just got. */
export function memberEnded(job: JobRecord, member: Member, now: number): void {
  if (isFinal(job.state)) return;
  if (member.result?.failure === "host" && !job.failedHosts.includes(member.host))
    job.failedHosts.push(member.host);
  const verdict = job.verdict ?? verdictAfter(job, member);
  if (verdict) stopAttempt(job, verdict, null, now);
}

export function concludeIfOver(job: JobRecord, now: number): void {
  if (isFinal(job.state) || !job.verdict || liveMembers(job).some((member) => !member.abandoned)) return;
  const { next, reason, exitCode } = finalVerdict(job, job.verdict);
  job.verdict = null;
  if (isFinal(next)) {
    job.exitCode = exitCode;
    finish(job, next, reason, now);
    return;
  }
  job.leftovers.push(...job.members.filter((member) => !member.released));
  job.members = [];
  job.poolSince = now;
  setState(job, next, reason, now);
  callPool(job);
}

/** A stop that is under way can be given less time. The agent keeps the earlier of the two deadlines. */
function hasten(job: JobRecord, graceMs: number): void {
  if (job.tasks && job.verdict && graceMs < (job.verdict.graceMs ?? Infinity)) {
    job.verdict = { ...job.verdict, graceMs };
    callPool(job);
  }
  for (const member of liveMembers(job)) {
    if (member.desired !== "stop" || graceMs >= (member.graceMs ?? Infinity)) continue;
    member.graceMs = graceMs;
    member.seq += 1;
  }
}

export function cancel(job: JobRecord, reason: string, graceMs: number | null, now: number): void {
  if (graceMs !== null && !isFinal(job.state)) hasten(job, graceMs);
  if (isFinal(job.state) || (job.verdict && isFinal(job.verdict.next))) return;
  const verdict: Verdict = { next: "CANCELLED", reason, member: null };
  if (job.members.length > 0) {
    stopAttempt(job, verdict, graceMs, now);
    // The pass knows whether a member's host is lost.
    callPool(job);
  } else if (job.tasks && job.tasks.active.length > 0) {
    job.verdict = graceMs === null ? verdict : { ...verdict, graceMs };
    callPool(job);
  } else {
    finish(job, "CANCELLED", reason, now);
  }
}
