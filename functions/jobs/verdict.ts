import { isFinal } from "../../shared/job-state.ts";
import type { JobRecord, Member, Verdict } from "../../store/job-record.ts";

/** After failing to start on this many hosts, a job is held. */
export const MAX_FAILED_HOSTS = 3;

function failedStart(job: JobRecord, member: Member, cause: string): Omit<Verdict, "member"> {
  const reason = `could not start on ${member.host}: ${cause}`;
  switch (member.result?.failure) {
    case "user":
      return { next: "FAILED", reason: job.members.length > 1 ? reason : cause };
    case "host":
      if (job.failedHosts.length < MAX_FAILED_HOSTS) return { next: "PENDING", reason };
      return { next: "HELD", reason: `${reason}; it has failed on ${job.failedHosts.join(", ")}` };
    default:
      return { next: "HELD", reason };
  }
}

/** What one member's result means for the job. Null if the others go on. */
export function verdictAfter(job: JobRecord, member: Member): Verdict | null {
  const { result } = member;
  if (!result) return null;
  const where = job.members.length > 1 ? `member ${member.index} on ${member.host}: ` : "";
  const verdict = (next: Verdict["next"], otherwise: string): Verdict => ({
    next,
    reason: `${where}${result.reason ?? otherwise}`,
    member: member.index,
  });
  switch (result.cause) {
    case "exited": {
      if (result.exitCode !== 0) return verdict("FAILED", `exited with status ${result.exitCode}`);
      if (job.members.some((other) => !other.idle && !other.result)) return null;
      const note = job.members.find((other) => other.result?.reason)?.result?.reason ?? null;
      return { next: "COMPLETED", reason: note, member: 0 };
    }
    case "out-of-memory":
      return verdict("OUT_OF_MEMORY", "ran out of memory");
    case "timeout":
      return verdict("TIMEOUT", "reached its time limit");
    case "stopped":
      return verdict("FAILED", "stopped by its host");
    case "lost":
      return verdict(job.requeue ? "PENDING" : "NODE_FAIL", `host ${member.host} lost track of it`);
    case "not-started":
      return { ...failedStart(job, member, result.reason ?? "no cause was given"), member: member.index };
  }
}

function mayHaveRun({ idle, result, startedAt }: Member): boolean {
  if (idle || result?.cause === "not-started") return false;
  return !(result?.cause === "stopped" && startedAt === null);
}

/** A stop from outside that came too late leaves the job the end that it came to by itself. */
function ownVerdict(job: JobRecord): Verdict | null {
  const workers = job.members.filter((member) => !member.idle);
  if (workers.some(({ result }) => !result || ["stopped", "not-started", "lost"].includes(result.cause)))
    return null;
  const verdicts = workers.map((member) => verdictAfter(job, member));
  return verdicts.find((verdict) => verdict?.next !== "COMPLETED") ?? verdicts[0] ?? null;
}

/** The verdict to apply, now that every member has ended or been given up on. */
export function finalVerdict(job: JobRecord, first: Verdict): Verdict & { exitCode: number | null } {
  const verdict = first.member === null ? (ownVerdict(job) ?? first) : first;
  const failure = (reason: string) => ({ ...verdict, next: "NODE_FAIL" as const, reason, exitCode: null });
  if (!isFinal(verdict.next) && !job.requeue && job.members.some(mayHaveRun)) {
    return failure(`${verdict.reason}; other members had started, and only --requeue lets a job run twice`);
  }
  const unknown = job.members.find(({ idle, result }) => !idle && (!result || result.cause === "lost"));
  if (verdict.next === "CANCELLED" && unknown) {
    return failure(`${verdict.reason}, but how it ended on ${unknown.host} is not known`);
  }
  return { ...verdict, exitCode: job.members[verdict.member ?? 0]?.result?.exitCode ?? null };
}
