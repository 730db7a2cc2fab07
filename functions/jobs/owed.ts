// What a job item says is still to be done. Whoever writes the item does it; the tick does it again.
import type { Command } from "../../events/commands.ts";
import { type MemberRef, VERSION } from "../../events/names.ts";
import type { Notice } from "../../events/notices.ts";
import { isFinal } from "../../shared/job-state.ts";
import { KiB } from "../../shared/units.ts";
import type { JobRecord, Member, SpecRecord } from "../../store/job-record.ts";
import { jobStatus } from "../../store/job-status.ts";
import { currentSpec } from "./new-job.ts";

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

/** EventBridge takes 256 KiB an entry. These leave room for the rest of a status. */
const MAX_PLACEMENT_BYTES = 200 * KiB;
const MAX_UNENFORCED_BYTES = 20 * KiB;

/** As many of the first items as fit. */
function leading<T>(items: readonly T[], bytes: number): T[] {
  let left = bytes;
  return items.filter((item) => {
    left -= Buffer.byteLength(JSON.stringify(item)) + 1;
    return left >= 0;
  });
}

/** Each unpublished change, with the rest of the job as it is now. */
export function jobNotices(job: JobRecord): Notice[] {
  if (job.outbox.length === 0) return [];
  const status = jobStatus(job);
  status.placement = leading(status.placement, MAX_PLACEMENT_BYTES);
  status.unenforced = leading(status.unenforced, MAX_UNENFORCED_BYTES);
  const firstRun = job.outbox.find(({ waitedMs }) => waitedMs !== null)?.sequence ?? 0;
  return job.outbox.map((change) => {
    const notYet = isFinal(change.state) ? {} : { exitCode: null, endedAt: null };
    const unstarted = change.sequence < firstRun ? { startedAt: null } : {};
    const nowhere = change.state === "PENDING" || change.state === "HELD" ? { placement: [] } : {};
    return {
      type: "Job State Changed",
      detail: { version: VERSION, ...status, ...notYet, ...unstarted, ...nowhere, ...change },
    };
  });
}
