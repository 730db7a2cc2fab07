import * as z from "zod";
import { HostName, PoolName, Time } from "../events/names.ts";
import type { HostState } from "../events/notices.ts";
import { HostProfile } from "../events/reports.ts";
import { Allocation } from "../shared/allocation.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Count } from "../shared/topology.ts";

/** The operator's record of a host, and its state. It is kept small because the tick reads all of them. */
export const HostRecord = onFirstUse(() =>
  z.object({
    host: HostName,
    pool: PoolName,
    /** The SQS `SenderId` that speaks for it. `ROLEID:*` allows any session of a role that is this host's alone. */
    sender: z.string(),
    enrolledAt: Time,
    /** From its latest profile; null until it first reports. */
    agent: HostProfile.pick({ incarnation: true, revision: true, drain: true })
      .extend({
        /** Which of its devices are out for their health, and why. `areLasting` means that no check can end that. */
        devicesOut: z.object({ reason: z.string(), areLasting: z.boolean() }).optional(),
      })
      .nullable(),
    /** Its pool's answer to a drain of the agent's that is subject to the cap. */
    selfDrain: z.enum(["allowed", "over-cap", "job-at-fault"]).optional(),
    /** Jobs that run well on other hosts fail on it at once. */
    failsJobs: z.literal(true).optional(),
    /** An operator's drain. */
    drain: z.object({ reason: z.string(), deadline: Time.nullable() }).nullable(),
    /** When the latest drain or undrain was asked for. */
    drainRequestedAt: Time,
    /** When an undrain was asked for that its agent is not yet known to have obeyed. */
    owedUndrainAt: Time.optional(),
    silence: z.object({ since: Time, lost: z.boolean() }).nullable(),
    removedAt: Time.nullable(),
    /** Set for a cloud instance that its pool started. It is drained when idle, and once retired it never gets a job. */
    instance: z
      .object({
        group: z.string(),
        hourlyCost: z.number().optional(),
        drainedAt: Time.nullable(),
        retired: z.boolean(),
      })
      .optional(),
  }),
);
export type HostRecord = z.infer<typeof HostRecord>;

/** `sentAt` is SQS's clock, which orders the profiles of different journals. */
export const ProfileRecord = z.object({ profile: HostProfile, sentAt: Time });
export type ProfileRecord = z.infer<typeof ProfileRecord>;

export const Heartbeat = z.object({ host: HostName, at: Time, jobs: Count });
export type Heartbeat = z.infer<typeof Heartbeat>;

/** What one member of a job has been given on a host. */
export const LedgerEntry = onFirstUse(() =>
  z.object({
    /** The member's key. */
    id: z.string(),
    /** An entry from before these were recorded gets them when a pass next reads its job. */
    user: z.string().default(""),
    account: z.string().default(""),
    allocation: Allocation,
    /** When it was first given. Null until the pass has read the job of an entry from format 1, which had no time. */
    startedAt: Time.nullable(),
    /** When its time limit frees it; null if it has none. */
    endsAt: Time.nullable(),
    /** Only for a preemptible job. */
    preemptible: z.object({ priority: z.int(), isStopping: z.literal(true).optional() }).optional(),
    /** How many CPUs a suspended member has lent out. Its quotas still count them, so that it can always resume. */
    lentCpus: Count.optional(),
    /** Its host is lost and its job has gone on without it, so its quotas no longer count it. */
    isAbandoned: z.literal(true).optional(),
    incarnation: z.string(),
    /** The `rev` of the job item that commits this entry. From that `rev` on, the job item says what it should be. */
    commitRev: Count,
    /** The commit is known to have happened. */
    confirmed: z.boolean(),
  }),
);
export type LedgerEntry = z.infer<typeof LedgerEntry>;

/** All that is allocated on a host. Only its pool's pass writes it. */
export const Ledger = z.object({
  entries: z.array(LedgerEntry),
  /** When it last became empty. */
  idleSince: Time.nullable(),
});
export type Ledger = z.infer<typeof Ledger>;

export function hasDrainedItself({ agent, selfDrain }: HostRecord): boolean {
  return !!agent?.drain && (!agent.drain.isCapped || selfDrain === "allowed");
}

export function hostState(host: HostRecord): { state: HostState; reason: string | null } {
  if (host.removedAt !== null)
    return {
      state: "REMOVED",
      reason: host.instance ? "its instance is given up" : "removed by an operator",
    };
  if (!host.agent) return { state: "ENROLLED", reason: "its agent has not reported yet" };
  if (host.silence) {
    const reason = `not heard from since ${new Date(host.silence.since).toISOString()}`;
    return { state: host.silence.lost ? "LOST" : "SILENT", reason };
  }
  const idle = host.instance?.drainedAt == null ? null : { reason: "its instance is about to be ended" };
  const drain = host.drain ?? (hasDrainedItself(host) ? host.agent.drain : idle);
  return drain
    ? { state: "DRAINED", reason: drain.reason || "drained by an operator" }
    : { state: "READY", reason: null };
}

const WHY_IN_SERVICE = {
  "over-cap": "it stays in service because too many of its pool's hosts have drained themselves",
  "job-at-fault": "it stays in service because the same array fails on other hosts too",
};

function noteOnDrain(host: HostRecord): string | undefined {
  const reason = host.agent?.drain?.reason;
  const shown = hostState(host);
  if (shown.state !== "READY") return shown.reason === reason ? undefined : reason;
  return host.selfDrain && host.selfDrain !== "allowed"
    ? `${reason}; ${WHY_IN_SERVICE[host.selfDrain]}`
    : undefined;
}

/** The host's state, and in `healthNote` whatever is wrong with it that the state's reason does not say. */
export function standingOf(host: HostRecord): ReturnType<typeof hostState> & { healthNote: string | null } {
  const notes = [
    noteOnDrain(host),
    host.agent?.devicesOut?.reason,
    host.failsJobs && "jobs fail at once on it and run elsewhere, so it gets no more like them",
  ];
  const healthNote = host.removedAt === null && notes.filter(Boolean).join("; ");
  return { ...hostState(host), healthNote: healthNote || null };
}
