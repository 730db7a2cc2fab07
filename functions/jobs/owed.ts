// What a job item says is still to be done. Whoever writes the item does it; the tick does it again.
import type { Command } from "../../events/commands.ts";
import { type MemberRef, VERSION } from "../../events/names.ts";
import type { Notice } from "../../events/notices.ts";
import { isFinal } from "../../shared/job-state.ts";
import type { JobRecord, Member, SpecRecord } from "../store/job-record.ts";
import { currentSpec } from "./new-job.ts";
import { jobStatus } from "./status.ts";

export function allMembers(job: JobRecord): Member[] {
  return [...job.members, ...job.leftovers];
}

export function refOf({ tenant, jobId }: JobRecord, member: Member): MemberRef {
  return { tenant, jobId, attempt: member.attempt, member: member.index };
}

export function unanswered(job: JobRecord): Member[] {
  return allMembers(job).filter((member) => !member.result && member.ack < member.seq);
}

export function unreleased(job: JobRecord): Member[] {
  return allMembers(job).filter((member) => member.result && !member.released);
}

export function poolsToTell(job: JobRecord): string[] {
  const own = job.ticket > job.seen || job.tasks?.unborn.length ? [job.pool] : [];
  return [...new Set([...own, ...unreleased(job).map((member) => member.pool)])];
}

export function isSettled(job: JobRecord): boolean {
  return job.outbox.length === 0 && unanswered(job).length === 0 && poolsToTell(job).length === 0;
}

export function stopCommand(job: JobRecord, member: Member): Command {
  const { seq, incarnation, graceMs } = member;
  return { version: VERSION, type: "stop", ref: refOf(job, member), seq, incarnation, graceMs };
}

export function runCommand(job: JobRecord, member: Member, { spec, grant }: SpecRecord): Command {
  const { seq, incarnation, idle, signals, spawns, proposed } = member;
  return {
    version: VERSION,
    type: "run",
    ref: refOf(job, member),
    seq,
    incarnation,
    spec: currentSpec(job, spec, proposed ? job.resize?.resources : undefined),
    grant,
    allocation: proposed ?? member.allocation,
    suspended: member.desired === "suspend",
    idle,
    peers: job.members.map(({ host, address, allocation }) => ({
      host,
      address,
      cpus: allocation.cpus.length,
    })),
    signals,
    spawns,
  };
}

/** Each unpublished change, with the rest of the job as it is now. */
export function jobNotices(job: JobRecord): Notice[] {
  if (job.outbox.length === 0) return [];
  const status = jobStatus(job);
  return job.outbox.map((change) => {
    const notYet = isFinal(change.state) ? {} : { exitCode: null, endedAt: null };
    const nowhere = change.state === "PENDING" || change.state === "HELD" ? { placement: [] } : {};
    return {
      type: "Job State Changed",
      detail: { version: VERSION, ...status, ...notYet, ...nowhere, ...change },
    };
  });
}
