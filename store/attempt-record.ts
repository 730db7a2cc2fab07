import * as z from "zod";
import { SuspendedTime } from "../events/job-status.ts";
import { JobNumber, JobRef, Time } from "../events/names.ts";
import { MemberResult } from "../events/reports.ts";
import { Usage } from "../events/usage.ts";
import { Allocation } from "../shared/allocation.ts";
import { tasksOf } from "../shared/components.ts";
import { JobState } from "../shared/job-state.ts";
import { LIMITS } from "../shared/limits.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { Count } from "../shared/topology.ts";
import { type Member, PricedInstance } from "./member-record.ts";

const Amount = z.number().min(0);
const Amounts = z.object({ cpus: Amount, memoryBytes: Amount, gpus: Amount, hourlyCost: Amount });
export type Amounts = z.infer<typeof Amounts>;

/** What an attempt had, on average, from the end of the stretch before, or else from its placement. */
export const Stretch = Amounts.extend({ until: Time });
export type Stretch = z.infer<typeof Stretch>;

/** One run of a job. Its item is written when the attempt has ended, and never changes. */
export const AttemptRecord = onFirstUse(() =>
  z.object({
    number: Count,
    pool: z.string(),
    state: JobState,
    reason: z.string().nullable(),
    exitCode: z.int().nullable(),
    /** The job went back to the queue after it, or was held. */
    requeued: z.boolean(),
    /** The account that its job named when it was placed. */
    account: z.string().optional(),
    /** When its job was submitted, or last went back to the queue. Format 1 did not say. */
    queuedAt: Time.optional(),
    placedAt: Time,
    startedAt: Time.nullable(),
    endedAt: Time.nullable(),
    suspended: SuspendedTime.optional(),
    /** What it had before the latest suspension, resume or resize. */
    stretches: z.array(Stretch).optional(),
    usage: Usage,
    unenforced: z.array(z.string()),
    members: z.array(
      z.object({
        host: z.string(),
        idle: z.boolean(),
        allocation: Allocation,
        /** These two are present if the attempt ended while it was being resized, or was frozen. */
        proposed: Allocation.optional(),
        lendsCpus: z.boolean().optional(),
        instance: PricedInstance.optional(),
        tasks: Count.optional(),
        hetGroup: Count.optional(),
        startedAt: Time.nullable(),
        /** Null for a member whose host was lost. */
        result: MemberResult.nullable(),
      }),
    ),
  }),
);
export type AttemptRecord = z.infer<typeof AttemptRecord>;

/** An attempt's own item. It also names its job, because it stays as the job's account once the job has expired. */
export const AccountRecord = onFirstUse(() =>
  AttemptRecord.extend({
    ...JobRef.shape,
    name: z.string(),
    user: z.string(),
    jobNumber: JobNumber.optional(),
    arrayNumber: JobNumber.optional(),
  }),
);
export type AccountRecord = z.infer<typeof AccountRecord>;

export function accountOf(
  {
    tenant,
    jobId,
    name,
    user,
    number,
    arrayNumber,
  }: Omit<AccountRecord, keyof AttemptRecord> & { number?: number },
  attempt: AttemptRecord,
): AccountRecord {
  return { tenant, jobId, name, user, jobNumber: number, arrayNumber, ...attempt };
}

let noUsage: Usage | undefined;

/** A gang's usage is the sum of its members', but for GPU utilisation, which is their mean. */
export function totalUsage(members: readonly Member[]): Usage {
  const usages = members.flatMap(({ reported }) => reported.usage ?? []);
  if (usages.length === 0) {
    noUsage ??= Usage.parse({});
    return { ...noUsage, limitHits: {} };
  }
  type Figure = Exclude<keyof Usage, "limitHits" | "gpus">;
  const known = (figure: Figure) => usages.flatMap((usage) => usage[figure] ?? []);
  const total = (figure: Figure) => {
    const values = known(figure);
    return values.length === 0 ? null : values.reduce((sum, value) => sum + value);
  };
  const limitHits = new Map<string, number>();
  for (const [limit, hits] of usages.flatMap((usage) => Object.entries(usage.limitHits))) {
    limitHits.set(limit, (limitHits.get(limit) ?? 0) + hits);
  }
  const utilisation = total("gpuUtilisationPercent");
  const gpus = members.flatMap(
    ({ host, reported }) => reported.usage?.gpus?.map((gpu) => ({ ...gpu, host })) ?? [],
  );
  return {
    cpuSeconds: total("cpuSeconds"),
    cpuPercent: total("cpuPercent"),
    memoryBytes: total("memoryBytes"),
    peakMemoryBytes: total("peakMemoryBytes"),
    peakSwapBytes: total("peakSwapBytes"),
    peakHugepageBytes: total("peakHugepageBytes"),
    peakGpuMemoryBytes: total("peakGpuMemoryBytes"),
    gpuUtilisationPercent: utilisation && utilisation / known("gpuUtilisationPercent").length,
    ...(gpus.length > 0 && { gpus: gpus.slice(0, LIMITS.gpusInUsage) }),
    oomKills: total("oomKills"),
    limitHits: Object.fromEntries(limitHits),
    ...(known("readAt").length > 0 && { readAt: Math.min(...known("readAt")) }),
  };
}

/** The part of an attempt's record that comes from its members. */
export function fromMembers(
  members: readonly Member[],
): Pick<AttemptRecord, "usage" | "unenforced" | "members"> {
  return {
    usage: totalUsage(members),
    unenforced: [...new Set(members.flatMap(({ reported }) => reported.unenforced))],
    members: members.map(({ host, idle, allocation, share, reported: { startedAt, result }, ...member }) => ({
      host,
      idle,
      allocation,
      ...(member.proposed && { proposed: member.proposed }),
      ...(member.lendsCpus && { lendsCpus: true }),
      ...(member.instance && { instance: member.instance }),
      ...tasksOf(share),
      startedAt,
      // A gang's reasons could fill the item. The attempt has the one that decided it, and each member's item has its own.
      result: result && members.length > 1 ? { ...result, reason: null } : result,
    })),
  };
}
