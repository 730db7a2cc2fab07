import * as z from "zod";
import type { OperationRef } from "../events/commands.ts";
import { JobId, JobRef, jobKey, type MemberRef, PublicKey, Time } from "../events/names.ts";
import { Rejection } from "../events/notices.ts";
import { StepStatus } from "../events/step-status.ts";
import { wholeJobOf } from "../shared/job-array.ts";
import { isFinal } from "../shared/job-state.ts";
import { TenantQuotas } from "../shared/scheduler/quotas/slices.ts";
import { DAY_MS } from "../shared/units.ts";
import { AccountRecord } from "./attempt-record.ts";
import { CloudInstances } from "./burst-records.ts";
import { ExpiredJob, isExpiredRow, Retention, SweepRecord } from "./expiry-records.ts";
import { type Audience, FeedEvent, Followers, feedPartition, feedTime } from "./feed-records.ts";
import {
  jobFromFormat1,
  ledgerFromFormat1,
  pendingRowFromFormat1,
  poolStateFromFormat1,
  specFromFormat1,
} from "./format-1.ts";
import { HealthHistory } from "./health-records.ts";
import { Heartbeat, HostRecord, Ledger, ProfileRecord } from "./host-records.ts";
import { INSTANCE_ACCOUNTS, InstanceAccount, instanceId } from "./instance-accounts.ts";
import { type ItemKind, Items } from "./items.ts";
import { JobRecord, SpecRecord } from "./job-record.ts";
import { SENT_MAIL_PREFIX, shardOf, sortableTime, tenantPrefix } from "./layout.ts";
import { MemberRecord } from "./member-record.ts";
import { type NumberId, NumberRow, NumberRunRow, numberRunsPartition } from "./numbers.ts";
import {
  DueRow,
  OperationRecord,
  PendingRow,
  PoolRecord,
  PoolStateRecord,
  ShownUsage,
  StartEstimates,
  TenantRecord,
  WaitingRecord,
} from "./pool-records.ts";
import { QosList } from "./qos.ts";
import { QueuedCount } from "./queued-count.ts";
import { ReservationsRecord } from "./reservations.ts";
import type { Key, Table } from "./table.ts";

export type PendingId = JobRef & { pool: string; resourceClass: string; queueVersion: number };
export type AttemptId = JobRef & { attempt: number };
export type WaitingId = { tenant: string; pool: string; resourceClass: string };

export function jobPartition({ tenant, jobId }: JobRef): string {
  return `${tenantPrefix(tenant)}job#${jobId}`;
}

/** A job's steps sort before all else in its partition, so that they can be read alone. */
export const AFTER_STEPS = "$";

export const SPEC_SORT_KEY = "spec";

export function listingPrefix(tenant: string, of: "active" | "ended" | "accounts"): string {
  return `${tenantPrefix(tenant)}${of}`;
}

export function instancesPartition(pool: string): string {
  return `fleet#${pool}`;
}

export function waitersPartition(job: JobRef): string {
  return `${jobPartition(job)}#waiters`;
}

/** A tenant's request is kept where the tenant can read it; an operator's, where only operators can. */
function requestKey({ tenant, requestId }: OperationRef, sk: string): Key {
  return { pk: `${tenant === null ? "operator#" : tenantPrefix(tenant)}request#${requestId}`, sk };
}

function expiry(from: number, days: number): { expiresAt: number } {
  return { expiresAt: Math.ceil((from + days * DAY_MS) / 1000) };
}

function listed(prefix: string, at: number, id: string): { listing: Key } {
  return { listing: { pk: shardOf(prefix, id), sk: `${sortableTime(at)}#${id}` } };
}

function listing({ tenant, jobId, state, endedAt, submittedAt }: JobRecord): { listing: Key } {
  return listed(listingPrefix(tenant, isFinal(state) ? "ended" : "active"), endedAt ?? submittedAt, jobId);
}

function jobItemKey(job: JobRef): Key {
  return { pk: jobPartition(job), sk: "job" };
}

/** Every kind of record in the table, with its key. */
export function openStore(table: Table, newId: () => string) {
  const items = <Id, T>(
    schema: z.ZodType<T>,
    key: (id: Id) => Key,
    more?: Pick<ItemKind<Id, T>, "extras" | "migrations" | "owns">,
  ) => new Items<Id, T>(table, newId, { schema, key, ...more });
  const inShards = (prefix: string) => (name: string) => ({ pk: shardOf(prefix, name), sk: name });
  return {
    table,
    jobs: items(JobRecord, jobItemKey, {
      extras: listing,
      migrations: [jobFromFormat1],
      owns: (row) => !isExpiredRow(row),
    }),
    expired: items(ExpiredJob, jobItemKey, {
      extras: (job) =>
        job.hasRemains ? listed(listingPrefix(job.tenant, "ended"), job.endedAt, job.jobId) : {},
      owns: isExpiredRow,
    }),
    attempts: items(
      AccountRecord,
      (id: AttemptId) => ({ pk: jobPartition(id), sk: `attempt#${id.attempt}` }),
      {
        // With both of its times in the key, a report need not read the accounts that began after its period.
        extras: ({ tenant, jobId, number, endedAt, placedAt }) =>
          listed(listingPrefix(tenant, "accounts"), endedAt ?? placedAt, `${jobId}#${number}#${placedAt}`),
      },
    ),
    // A partition takes 1,000 writes a second, and all of a gang's members report at once, so each has its own.
    members: items(MemberRecord, (ref: MemberRef) => ({
      pk: `${jobPartition(ref)}#member#${ref.attempt}.${ref.member}`,
      sk: "member",
    })),
    steps: items(StepStatus, (id: AttemptId & { number: number }) => ({
      pk: jobPartition(id),
      sk: `#step#${[id.attempt, id.number].map((count) => String(count).padStart(6, "0")).join(".")}`,
    })),
    /** What a host said to a request about a step. */
    stepAnswers: items(
      z.object({ refusal: z.string().nullable(), at: Time }),
      (id: OperationRef) => requestKey(id, "step"),
      { extras: ({ at }) => expiry(at, 1) },
    ),
    specs: items(
      SpecRecord,
      ({ tenant, jobId }: JobRef) => ({
        pk: jobPartition({ tenant, jobId: wholeJobOf(jobId) }),
        sk: SPEC_SORT_KEY,
      }),
      { migrations: [specFromFormat1] },
    ),
    /** A job's script, sealed to the key of whoever asked for it. */
    scriptAnswers: items(
      z.object({ sealed: z.string(), at: Time }),
      (id: OperationRef) => requestKey(id, "script"),
      {
        extras: ({ at }) => expiry(at, 1 / 24),
      },
    ),
    numbers: items(NumberRow, ({ tenant, number }: NumberId) => ({
      pk: `${tenantPrefix(tenant)}number#${number}`,
      sk: "number",
    })),
    numberRuns: items(NumberRunRow, (id: NumberId) => ({ pk: numberRunsPartition(id), sk: `${id.number}` })),
    /** Where the job numbers had got to, in a table that was in use before `countNumbers`. Nothing writes it now. */
    earlierNumbers: items(z.object({ next: z.int().min(1) }), (_: null) => ({
      pk: "numbers",
      sk: "counter",
    })),
    /** Leases so many job numbers, and returns how many have been leased in this way. */
    countNumbers: (count: number) => table.raise({ pk: "numbers", sk: "count" }, count),
    /** The singletons with one name and user, in order. Each is listed with how often it had been opened again. */
    singletons: items(
      z.object({ line: z.array(z.tuple([JobId, z.int()])), at: Time }),
      ({ tenant, user, name }: Pick<JobRecord, "tenant" | "user" | "name">) => ({
        pk: `${tenantPrefix(tenant)}singletons#${user}#${name}`,
        sk: "line",
      }),
      { extras: ({ at }) => expiry(at, 400) },
    ),
    /** Marks an id that other jobs wait for. The job itself need not exist yet. */
    awaited: items(z.object({}), (job: JobRef) => ({ pk: jobPartition(job), sk: "awaited" })),
    waiters: items(JobRef, (id: { on: JobRef; jobId: string }) => ({
      pk: waitersPartition(id.on),
      sk: id.jobId,
    })),
    rejections: items(Rejection, (id: OperationRef) => requestKey(id, "rejection"), {
      extras: ({ at }) => expiry(at, 7),
    }),
    /** Answers a submit that repeated a stored job. Only the functions can compare the sealed parts of the two. */
    repeatedSubmits: items(z.object({ at: Time }), (id: OperationRef) => requestKey(id, "repeat"), {
      extras: ({ at }) => expiry(at, 7),
    }),
    /** When the cluster last took a follower's request. */
    followAnswers: items(z.object({ at: Time }), (id: OperationRef) => requestKey(id, "follow"), {
      extras: ({ at }) => expiry(at, 1),
    }),
    followers: items(Followers, (_: null) => ({ pk: "followers", sk: "followers" })),
    feedEvents: items(
      FeedEvent,
      ({ tenant, at, id }: FeedEvent & { tenant: Audience }) => ({
        pk: feedPartition(tenant),
        sk: `${feedTime(at)}#${id}`,
      }),
      { extras: ({ at }) => expiry(at, 1 / 24) },
    ),
    /** The mails that one user's jobs have sent in the latest hour. */
    sentMail: items(
      z.object({ sent: z.array(z.object({ id: z.string(), at: Time })) }),
      ({ tenant, user }: Pick<JobRecord, "tenant" | "user">) => ({
        pk: `${SENT_MAIL_PREFIX}${tenant}#${user}`,
        sk: "sent",
      }),
    ),
    operations: items(OperationRecord, (id: OperationRef) => requestKey(id, "operation"), {
      extras: ({ command, result }) => (result ? expiry(command.requestedAt, 30) : {}),
    }),
    waiting: items(
      WaitingRecord,
      (id: WaitingId) => ({ pk: `${tenantPrefix(id.tenant)}waiting`, sk: `${id.pool}#${id.resourceClass}` }),
      { extras: ({ at }) => expiry(at, 90) },
    ),
    shownUsage: items(
      ShownUsage,
      (id: Omit<WaitingId, "resourceClass">) => ({
        pk: `${tenantPrefix(id.tenant)}waiting`,
        sk: `${id.pool}#usage`,
      }),
      { extras: ({ at }) => expiry(at, 90) },
    ),
    startEstimates: items(
      StartEstimates,
      (id: Omit<WaitingId, "resourceClass">) => ({ pk: `${tenantPrefix(id.tenant)}waiting`, sk: id.pool }),
      { extras: ({ at }) => expiry(at, 90) },
    ),

    quotas: items(TenantQuotas, (tenant: string) => ({ pk: `${tenantPrefix(tenant)}quotas`, sk: "quotas" })),
    queuedCounts: items(QueuedCount, (tenant: string) => ({
      pk: `${tenantPrefix(tenant)}queued`,
      sk: "count",
    })),
    /** Says that an operator's request has been carried out. */
    operatorAnswers: items(z.object({ at: Time }), (id: OperationRef) => requestKey(id, "done"), {
      extras: ({ at }) => expiry(at, 14),
    }),

    clusterKey: items(z.object({ publicKey: PublicKey }), (_: null) => ({ pk: "public-key", sk: "key" })),
    tenants: items(TenantRecord, (tenant: string) => ({ pk: "tenants", sk: tenant })),
    /** A tenant that has been removed, whose jobs must still expire. */
    formerTenants: items(TenantRecord.pick({ tenant: true }), (tenant: string) => ({
      pk: "former-tenants",
      sk: tenant,
    })),
    retention: items(Retention, (_: null) => ({ pk: "retention", sk: "retention" })),
    pools: items(PoolRecord, (pool: string) => ({ pk: "pools", sk: pool })),
    reservations: items(ReservationsRecord, (_: null) => ({ pk: "reservations", sk: "all" })),
    qos: items(QosList, (_: null) => ({ pk: "qos", sk: "all" })),
    hosts: items(HostRecord, inShards("hosts")),
    heartbeats: items(Heartbeat, inShards("heartbeats")),
    profiles: items(ProfileRecord, (host: string) => ({ pk: `profile#${host}`, sk: "profile" })),
    healthHistories: items(HealthHistory, (host: string) => ({ pk: `profile#${host}`, sk: "health" })),
    ledgers: items(Ledger, (host: string) => ({ pk: `ledger#${host}`, sk: "ledger" }), {
      migrations: [ledgerFromFormat1],
    }),

    /** Every pass writes it, so a function instance that wrote the latest `rev` has missed nothing. */
    poolStates: items(PoolStateRecord, (pool: string) => ({ pk: `pass#${pool}`, sk: "memory" }), {
      migrations: [poolStateFromFormat1],
    }),
    cloudInstances: items(CloudInstances, (pool: string) => ({ pk: instancesPartition(pool), sk: "fleet" })),
    instanceAccounts: items(InstanceAccount, inShards(INSTANCE_ACCOUNTS), {
      extras: (account) => listed(INSTANCE_ACCOUNTS, account.endedAt, instanceId(account)),
    }),
    pending: items(
      PendingRow,
      (id: PendingId) => ({
        pk: shardOf(`pending#${id.pool}`, jobKey(id)),
        sk: `${id.resourceClass}#${jobKey(id)}#${id.queueVersion}`,
      }),
      { migrations: [pendingRowFromFormat1] },
    ),
    /** One host of each kind in a pool. A job that fits one of them is admitted with no look at the rest. */
    sampleHosts: items(z.array(z.string()), (pool: string) => ({ pk: `pools#sample#${pool}`, sk: "hosts" })),
    due: items(DueRow, inShards("due")),
    sweeps: items(SweepRecord, (_: null) => ({ pk: "tick", sk: "sweep" })),
    /** Where the tick goes on in giving numbers to the jobs from before there were any; null once it has done. */
    numbering: items(
      z.object({ next: z.object({ partition: z.string(), before: z.string().optional() }).nullable() }),
      (_: null) => ({ pk: "tick", sk: "numbering" }),
    ),
    /** When the tick last ran, since when it has run without a gap, and when it last saw an outage. */
    ticks: items(z.object({ at: Time, steadySince: Time, outageAt: Time.optional() }), (_: null) => ({
      pk: "tick",
      sk: "tick",
    })),
  };
}
export type Store = ReturnType<typeof openStore>;
