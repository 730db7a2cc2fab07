import type { Spawn } from "../../events/commands.ts";
import type { MemberRef } from "../../events/names.ts";
import type { MemberReport } from "../../events/reports.ts";
import { isFinal } from "../../shared/job-state.ts";
import type { JobRecord, Member } from "../../store/job-record.ts";
import { answer, callPool, desire, liveMembers, memberEnded, setState } from "./lifecycle.ts";

/** More than any launcher needs; it bounds the job item. */
const MAX_SPAWNS = 64;

/** The member that a host may speak of: one that was placed on it. */
export function memberOn(job: JobRecord, ref: MemberRef, host: string): Member | undefined {
  return [...job.members, ...job.leftovers].find(
    (member) => member.attempt === ref.attempt && member.index === ref.member && member.host === host,
  );
}

function isNews(member: Member, report: MemberReport): boolean {
  if (member.result) return false;
  if (report.result) return true;
  if (report.ack !== member.ack) return report.ack > member.ack;
  if ((member.phase === "starting") !== (report.phase === "starting")) return member.phase === "starting";
  return report.observedAt > member.observedAt;
}

function settleResize(job: JobRecord, member: Member, refusal: string | null): void {
  if (!member.proposed || !job.resize) return;
  if (refusal === null) {
    member.allocation = member.proposed;
    job.resources = job.resize.resources;
  }
  const { requestId } = job.resize;
  answer(job, ({ id }) => id === requestId, refusal);
  member.proposed = null;
  job.resize = null;
  callPool(job);
}

/** A host that could not freeze or thaw its member puts the whole job back as it was. */
function settlePause(job: JobRecord, member: Member, refusal: string | null): void {
  const frozen = member.phase === "suspended";
  if (refusal !== null && frozen !== (member.desired === "suspend")) {
    answer(job, ({ kind }) => kind === "pause", refusal);
    job.resuming = !frozen;
    for (const other of frozen ? liveMembers(job) : [member]) desire(other, frozen ? "suspend" : "run");
    callPool(job);
  } else if (frozen && member.desired === "suspend" && !member.lent) {
    member.lent = true;
    callPool(job);
  }
}

function followMembers(job: JobRecord, now: number): void {
  const live = liveMembers(job);
  const all = (phase: Member["phase"], desired: Member["desired"]) =>
    live.every((member) => member.phase === phase && member.desired === desired && member.ack === member.seq);
  if (job.state === "STARTING" && live.every((member) => member.phase !== "starting"))
    setState(job, "RUNNING", null, now);
  if (job.resuming) return;
  const state = all("suspended", "suspend") ? "SUSPENDED" : all("running", "run") ? "RUNNING" : null;
  if (state === null) return;
  if (state !== job.state) setState(job, state, null, now);
  answer(job, ({ kind }) => kind === "pause", null);
}

export function applyMemberReport(job: JobRecord, report: MemberReport, now: number): void {
  const member = memberOn(job, report.ref, report.host);
  if (!member || !isNews(member, report)) return;
  const { phase, observedAt, unenforced, usage, result } = report;
  Object.assign(member, { phase, observedAt, unenforced, usage, result });
  member.startedAt ??= report.startedAt;
  member.ack = Math.min(Math.max(member.ack, report.ack), member.seq);
  member.signals = member.signals.filter(({ seq }) => seq > member.ack);
  if (!job.members.includes(member) || isFinal(job.state)) return;

  if (result) {
    // A short job's end may be the first that is heard of it, and subscribers still expect RUNNING.
    const ran = job.members.every((each) => each.startedAt !== null) && result.cause !== "not-started";
    if (job.state === "STARTING" && ran) setState(job, "RUNNING", job.reason, now);
    memberEnded(job, member, now);
  } else if (!job.verdict && member.ack === member.seq && phase !== "starting" && phase !== "stopping") {
    settleResize(job, member, report.refusal);
    settlePause(job, member, report.refusal);
  }
  if (!job.verdict && !isFinal(job.state) && job.members.length > 0) followMembers(job, now);
}

export function applySpawn(
  job: JobRecord,
  from: { ref: MemberRef; host: string; target: number; spawn: Spawn },
): void {
  const asker = memberOn(job, from.ref, from.host);
  const target = job.members[from.target];
  if (!asker || !target || asker.attempt !== target.attempt || target.result || target.desired === "stop")
    return;
  if (target.spawns.length >= MAX_SPAWNS || target.spawns.some(({ id }) => id === from.spawn.id)) return;
  target.spawns.push(from.spawn);
  target.seq += 1;
}
