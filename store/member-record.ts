import * as z from "zod";
import { Spawn } from "../events/commands.ts";
import { Signal, SignalTarget, Time } from "../events/names.ts";
import { MemberReport, MemberResult } from "../events/reports.ts";
import { Usage } from "../events/usage.ts";
import { Allocation, spanning } from "../shared/allocation.ts";
import { MemberShare } from "../shared/components.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Resources } from "../shared/resources.ts";
import { Bytes, Count } from "../shared/topology.ts";

/** A member's own item: what its host last reported. It is made by the first report. */
export const MemberRecord = onFirstUse(() =>
  z.object({
    host: z.string(),
    /** The highest command `seq` that its agent has applied. */
    ack: Count,
    phase: MemberReport.shape.phase,
    /** Why the agent could not do what command `ack` asked. */
    refusal: z.string().nullable(),
    startedAt: Time.nullable(),
    observedAt: Time,
    unenforced: z.array(z.string()),
    usage: Usage.nullable(),
    faults: MemberReport.shape.faults,
    /** Once set, it never changes. */
    result: MemberResult.nullable(),

    /** How many processes other members have asked it to start. Each raises the `seq` of its commands by one. */
    spawnCount: Count,
    /** The assignment's `seq` at the latest of those requests. */
    spawnedAtSeq: Count,
    /** The requests that its agent has not acknowledged, each with its place in `spawnCount`. */
    spawns: z.array(Spawn.extend({ number: Count })),
    /** The sort key of its due row, which covers unacknowledged spawns and the freeing of its allocation. */
    due: z.string().nullable(),
  }),
);
export type MemberRecord = z.infer<typeof MemberRecord>;

/** What a cloud instance offers, and its price for all of that. */
export const PricedInstance = z.object({
  hourlyCost: z.number().min(0),
  cpus: Count,
  memoryBytes: Bytes,
  gpus: Count,
});
export type PricedInstance = z.infer<typeof PricedInstance>;

/** Where a member was placed and what its host is asked to do. The job item holds one for each member. */
export const Assignment = onFirstUse(() =>
  z.object({
    attempt: Count,
    index: Count,
    host: z.string(),
    pool: z.string(),
    /** Identifies the journal that its host's agent had when it was placed. */
    incarnation: z.string(),
    /** The latest of its host's journals that has been asked about it. */
    askedIncarnation: z.string(),
    address: z.string().nullable(),
    /** It runs no program of its own, and only takes the processes that other members start in it. */
    idle: z.boolean(),
    allocation: Allocation,
    share: MemberShare.optional(),
    instance: PricedInstance.optional(),
    /** Its host was sick when it was placed, and had been kept in service. */
    despiteFaults: z.literal(true).optional(),
    /** It is an array's task that its host may decline. */
    isOnTrial: z.literal(true).optional(),
    /** The allocation after a resize that the agent has not answered yet. */
    proposed: Allocation.nullable(),
    /** What its share's `resources` then become. */
    proposedResources: Resources.optional(),
    /** It is frozen, so its CPUs are free for other jobs. */
    lendsCpus: z.boolean(),
    desired: z.enum(["run", "suspend", "stop"]),
    graceMs: Count.nullable(),
    /** Its stop begins with the job's own signal, this long before TERM. */
    warningMs: Count.optional(),
    /** Rises with each change that its agent must hear of. */
    seq: Count,
    signals: z.array(z.object({ seq: Count, signal: Signal, target: SignalTarget.optional() })),
    /** Its host is lost, and the job does not wait for its result. */
    abandoned: z.boolean(),
    /** Format 1 kept reports on the job item. This one stands until the member has an item of its own. */
    migratedReport: MemberRecord.optional(),
  }),
);
export type Assignment = z.infer<typeof Assignment>;

/** A member as the handlers see it: its assignment, joined with its own item. */
export interface Member extends Assignment {
  reported: MemberRecord;
}

/** What no other job may have because of this member. */
export function allocatedTo({
  allocation,
  proposed,
  lendsCpus,
}: Pick<Assignment, "allocation"> & Partial<Pick<Assignment, "proposed" | "lendsCpus">>): Allocation {
  if (lendsCpus) return { ...allocation, cpus: [] };
  return proposed ? spanning(allocation, proposed) : allocation;
}

/** What is known of a member that has no item yet. */
export function beforeFirstReport({ host, migratedReport }: Assignment): MemberRecord {
  return (
    migratedReport ?? {
      host,
      ack: 0,
      phase: "starting",
      refusal: null,
      startedAt: null,
      observedAt: 0,
      unenforced: [],
      usage: null,
      result: null,
      spawnCount: 0,
      spawnedAtSeq: 0,
      spawns: [],
      due: null,
    }
  );
}

/** The `seq` of the member's latest command. Both of its items count changes, and each count only rises. */
export function commandSeq({ seq, reported }: Member): number {
  return seq + reported.spawnCount;
}

export function hasAnswered(member: Member): boolean {
  return member.reported.ack >= commandSeq(member);
}
