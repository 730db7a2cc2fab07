// Migrations from format 1. Each reads only the fields that it changes, and passes all others on.
import * as z from "zod";
import { Spawn } from "../events/commands.ts";
import { Time } from "../events/names.ts";
import { JobArray, positionOf } from "../shared/job-array.ts";
import { isFinal, JobState } from "../shared/job-state.ts";
import { onFirstUse } from "../shared/on-first-use.ts";
import { addTo, type RangeSet } from "../shared/range-set.ts";
import { stateFromFormat1 } from "../shared/scheduler/state.ts";
import { Count } from "../shared/topology.ts";
import { type AttemptRecord, fromMembers } from "./attempt-record.ts";
import { Assignment, beforeFirstReport, MemberRecord } from "./member-record.ts";
import type { PoolStateRecord } from "./pool-records.ts";

const OldMember = z.looseObject({
  ...Assignment.omit({ askedIncarnation: true, lendsCpus: true, migratedReport: true }).shape,
  ...MemberRecord.omit({ refusal: true, spawnCount: true, spawnedAtSeq: true, due: true }).shape,
  askedOf: z.string(),
  lent: z.boolean(),
  spawns: z.array(Spawn),
  released: z.boolean(),
});
type OldMember = z.infer<typeof OldMember>;

const OldTasks = z.looseObject({ array: JobArray, active: z.array(Count), unborn: z.array(Count) });

const OldJob = onFirstUse(() =>
  z.looseObject({
    state: JobState,
    reason: z.string().nullable(),
    exitCode: z.int().nullable(),
    startedAt: Time.nullable(),
    endedAt: Time.nullable(),
    pool: z.string(),
    poolSince: Time,
    ready: z.boolean(),
    hasWaiters: z.boolean(),
    tasks: OldTasks.nullable(),
    attempt: Count,
    members: z.array(OldMember),
    leftovers: z.array(OldMember),
    ticket: Count,
    seen: Count,
    queued: z.looseObject({ ticket: Count }).nullable(),
    outbox: z.array(z.unknown()),
  }),
);
type OldJob = z.infer<typeof OldJob>;

function assignmentOf(old: OldMember): Assignment {
  const { askedOf, lent, released: _, spawns, ...fields } = old;
  const { ack, phase, startedAt, observedAt, unenforced, usage, result, ...kept } = fields;
  const assignment = { ...kept, askedIncarnation: askedOf, lendsCpus: lent };
  const migratedReport = {
    ...beforeFirstReport(assignment),
    ...{ ack, phase, startedAt, observedAt, unenforced, usage, result },
    // Format 1 counted these in the assignment's `seq`, and kept them after they had been acknowledged.
    spawns: ack < old.seq ? spawns.map((spawn) => ({ ...spawn, number: 0 })) : [],
  };
  return { ...assignment, migratedReport };
}

function tasksOf({ active, unborn, ...tasks }: z.infer<typeof OldTasks>) {
  const positions = (indexes: number[]) => {
    const set: RangeSet = [];
    for (const index of indexes) addTo(set, positionOf(tasks.array, index) ?? 0);
    return set;
  };
  return { ...tasks, active: positions(active), unwritten: positions(unborn) };
}

/** Format 1 had only the job's first start, so a later attempt is dated by its members. */
function timesOf({ attempt, startedAt, poolSince, members }: OldJob) {
  const starts = members.flatMap((member) => member.startedAt ?? []);
  const ofMembers = starts.length === members.length ? Math.max(poolSince, ...starts) : null;
  const start = attempt === 1 ? startedAt : ofMembers;
  return { placedAt: start ?? poolSince, startedAt: start };
}

function lastAttemptOf(job: OldJob): AttemptRecord {
  const { attempt: number, pool, state, reason, exitCode, endedAt } = job;
  const members = job.members
    .map(assignmentOf)
    .map((each) => ({ ...each, reported: beforeFirstReport(each) }));
  return {
    number,
    pool,
    state,
    reason,
    exitCode,
    requeued: false,
    ...timesOf(job),
    endedAt,
    ...fromMembers(members),
  };
}

export function jobFromFormat1(stored: unknown): unknown {
  const job = OldJob.parse(stored);
  const { ready, hasWaiters, tasks, members, leftovers, ticket, seen, queued, outbox, ...kept } = job;
  const ended = isFinal(job.state) && members.length > 0;
  const underWay = ended ? [] : members;
  const completing = [
    ...leftovers.filter(({ released }) => !released),
    ...(ended ? members.filter(({ result }) => !result) : []),
  ];
  return {
    ...kept,
    dependenciesMet: ready,
    ...(hasWaiters && { migratedAsAwaited: true }),
    tasks: tasks && tasksOf(tasks),
    current: underWay.length > 0 ? timesOf(job) : null,
    members: underWay.map(assignmentOf),
    endedAttempts: ended ? [lastAttemptOf(job)] : [],
    completingMembers: completing.map(assignmentOf),
    queueVersion: ticket,
    reviewedVersion: seen,
    queued: queued && withQueueVersion(queued),
    unpublishedChanges: outbox,
  };
}

function withQueueVersion({ ticket, ...kept }: { ticket: number }) {
  return { ...kept, queueVersion: ticket };
}

const OldPendingRow = z.looseObject({
  ticket: Count,
  roams: z.boolean(),
  retried: z.boolean().default(false),
});

export function pendingRowFromFormat1(stored: unknown): unknown {
  const { roams, retried, ...kept } = OldPendingRow.parse(stored);
  return { ...withQueueVersion(kept), hasOtherPools: roams, avoidsHosts: retried };
}

const OldLedger = z.looseObject({ holds: z.array(z.looseObject({})) });

export function ledgerFromFormat1(stored: unknown): unknown {
  const { holds, ...kept } = OldLedger.parse(stored);
  return { ...kept, entries: holds.map((hold) => ({ ...hold, startedAt: null })) };
}

export function poolStateFromFormat1(stored: unknown): PoolStateRecord {
  const scheduler = stateFromFormat1(z.string().parse(stored));
  return { scheduler, changes: { since: Number.MAX_SAFE_INTEGER, hosts: [], jobs: [] } };
}

/** Its script stays in plain. Format 2 may seal one, and a reader of format 1 would take the stand-in for it. */
export function specFromFormat1(stored: unknown): unknown {
  return stored;
}
