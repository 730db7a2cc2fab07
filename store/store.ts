import * as z from "zod";
import type { OperationRef } from "../events/commands.ts";
import { JobRef, jobKey, Time } from "../events/names.ts";
import { Rejection } from "../events/notices.ts";
import { parseTaskId } from "../shared/job-array.ts";
import { isFinal } from "../shared/job-state.ts";
import { DAY_MS } from "../shared/units.ts";
import { FleetRecord } from "./burst-records.ts";
import { Heartbeat, HostRecord, Ledger, ProfileRecord } from "./host-records.ts";
import { type ItemKind, Items } from "./items.ts";
import { JobRecord, SpecRecord } from "./job-record.ts";
import { shardOf, sortableTime, tenantPrefix } from "./layout.ts";
import {
  DueRow,
  OperationRecord,
  PendingRow,
  PoolRecord,
  TenantRecord,
  WaitingRecord,
} from "./pool-records.ts";
import type { Key, Table } from "./table.ts";

export type PendingId = JobRef & { pool: string; resourceClass: string; ticket: number };
export type WaitingId = { tenant: string; pool: string; resourceClass: string };

export function jobPartition({ tenant, jobId }: JobRef): string {
  return `${tenantPrefix(tenant)}job#${jobId}`;
}

export function listingPrefix(tenant: string, stage: "active" | "ended"): string {
  return `${tenantPrefix(tenant)}${stage}`;
}

export function fleetPartition(pool: string): string {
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

function listing(job: JobRecord): { listing: Key } {
  const prefix = listingPrefix(job.tenant, isFinal(job.state) ? "ended" : "active");
  return {
    listing: {
      pk: shardOf(prefix, job.jobId),
      sk: `${sortableTime(job.endedAt ?? job.submittedAt)}#${job.jobId}`,
    },
  };
}

/** Every kind of record in the table, with its key. */
export function openStore(table: Table, newId: () => string) {
  const items = <Id, T>(schema: z.ZodType<T>, key: (id: Id) => Key, extras?: ItemKind<Id, T>["extras"]) =>
    new Items<Id, T>(table, newId, { schema, key, extras });
  const inShards = (prefix: string) => (name: string) => ({ pk: shardOf(prefix, name), sk: name });
  return {
    table,
    jobs: items(JobRecord, (job: JobRef) => ({ pk: jobPartition(job), sk: "job" }), listing),
    specs: items(SpecRecord, ({ tenant, jobId }: JobRef) => ({
      pk: jobPartition({ tenant, jobId: parseTaskId(jobId)?.arrayId ?? jobId }),
      sk: "spec",
    })),
    waiters: items(JobRef, (id: { on: JobRef; jobId: string }) => ({
      pk: waitersPartition(id.on),
      sk: id.jobId,
    })),
    rejections: items(
      Rejection,
      (id: OperationRef) => requestKey(id, "rejection"),
      ({ at }) => expiry(at, 7),
    ),
    operations: items(
      OperationRecord,
      (id: OperationRef) => requestKey(id, "operation"),
      ({ command, result }) => (result ? expiry(command.requestedAt, 30) : {}),
    ),
    waiting: items(
      WaitingRecord,
      (id: WaitingId) => ({ pk: `${tenantPrefix(id.tenant)}waiting`, sk: `${id.pool}#${id.resourceClass}` }),
      ({ at }) => expiry(at, 90),
    ),

    tenants: items(TenantRecord, (tenant: string) => ({ pk: "tenants", sk: tenant })),
    pools: items(PoolRecord, (pool: string) => ({ pk: "pools", sk: pool })),
    hosts: items(HostRecord, inShards("hosts")),
    heartbeats: items(Heartbeat, inShards("heartbeats")),
    profiles: items(ProfileRecord, (host: string) => ({ pk: `profile#${host}`, sk: "profile" })),
    ledgers: items(Ledger, (host: string) => ({ pk: `ledger#${host}`, sk: "ledger" })),

    /** Its `rev` counts a pool's passes: a pass whose memory has the same count has missed nothing. */
    counters: items(z.object({}), (pool: string) => ({ pk: `pass#${pool}`, sk: "counter" })),
    memories: items(z.string(), (pool: string) => ({ pk: `pass#${pool}`, sk: "memory" })),
    fleets: items(FleetRecord, (pool: string) => ({ pk: fleetPartition(pool), sk: "fleet" })),
    pending: items(PendingRow, (id: PendingId) => ({
      pk: shardOf(`pending#${id.pool}`, jobKey(id)),
      sk: `${id.resourceClass}#${jobKey(id)}#${id.ticket}`,
    })),
    due: items(DueRow, inShards("due")),
    /** When the tick last ran, and since when it has run without a gap. */
    ticks: items(z.object({ at: Time, steadySince: Time }), (_: null) => ({ pk: "tick", sk: "tick" })),
  };
}
export type Store = ReturnType<typeof openStore>;
