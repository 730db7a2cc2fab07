import { chunksOf, DEFAULT_POOL, type JobSpec, memberCount } from "../../events/job-spec.ts";
import type { JobRef } from "../../events/names.ts";
import { taskId } from "../../shared/job-array.ts";
import { LIMITS } from "../../shared/limits.ts";
import { Resources } from "../../shared/resources.ts";
import { redact, shorten } from "../../shared/text.ts";
import type { JobRecord } from "../../store/job-record.ts";
import { setState } from "./lifecycle.ts";

function blank({ tenant, jobId }: JobRef, now: number): JobRecord {
  return {
    tenant,
    jobId,
    submitId: null,
    name: "",
    user: "",
    state: "PENDING",
    reason: null,
    exitCode: null,
    submittedAt: now,
    startedAt: null,
    endedAt: null,
    priority: 0,
    timeLimitMs: null,
    resources: Resources.parse({}),
    memberCount: 1,
    requeue: false,
    pool: DEFAULT_POOL,
    poolSince: now,
    ready: true,
    hasWaiters: false,
    tasks: null,
    attempt: 0,
    members: [],
    leftovers: [],
    verdict: null,
    failedHosts: [],
    resuming: false,
    resize: null,
    requests: [],
    ticket: 0,
    seen: 0,
    queued: null,
    sequence: 0,
    outbox: [],
    due: null,
  };
}

function defaultName(spec: JobSpec): string {
  const program = spec.command?.[0] ?? spec.steps?.[0]?.[0] ?? spec.container?.image ?? "script";
  return shorten(redact(program).split("/").at(-1) ?? "", LIMITS.nameLength);
}

/** What a job item repeats of its spec. */
export function describedBy(spec: JobSpec) {
  return {
    name: spec.name ?? defaultName(spec),
    user: spec.user,
    priority: spec.priority,
    timeLimitMs: spec.timeLimitMs,
    resources: chunksOf(spec)[0]?.resources ?? spec.resources,
    memberCount: memberCount(spec),
    requeue: spec.requeue,
    pool: spec.pools[0] ?? DEFAULT_POOL,
  };
}

export function newJob(ref: JobRef, submitId: string, spec: JobSpec, now: number): JobRecord {
  const job: JobRecord = {
    ...blank(ref, now),
    ...describedBy(spec),
    submitId,
    ready: spec.after.length === 0,
    tasks: spec.array ? { array: spec.array, taken: 0, active: [], unborn: [], ended: {} } : null,
    ticket: 1,
  };
  setState(job, spec.hold ? "HELD" : "PENDING", spec.hold ? "submitted on hold" : null, now);
  return job;
}

export function newTask(array: JobRecord, index: number, now: number): JobRecord {
  const { submitId, name, user, submittedAt, priority, timeLimitMs, resources, memberCount, requeue, pool } =
    array;
  const ref = { tenant: array.tenant, jobId: taskId(array.jobId, index) };
  const inherited = {
    submitId,
    name,
    user,
    submittedAt,
    priority,
    timeLimitMs,
    resources,
    memberCount,
    requeue,
    pool,
  };
  return { ...blank(ref, now), ...inherited, ticket: 1 };
}

/** Stands for a job whose cancel overtook its submit, so that the submit starts nothing. */
export function tombstone(ref: JobRef, now: number): JobRecord {
  const job = blank(ref, now);
  setState(job, "CANCELLED", "cancelled before it started", now);
  return job;
}

/** Stands for a task that was cancelled before its turn, so that its array skips it. */
export function skippedTask(array: JobRecord, index: number, now: number): JobRecord {
  const task = { ...newTask(array, index, now), ticket: 0 };
  setState(task, "CANCELLED", "cancelled before it started", now);
  return task;
}

/** The spec with the changes that requests have made since. */
export function currentSpec(job: JobRecord, spec: JobSpec, resources = job.resources): JobSpec {
  const { name, priority, timeLimitMs, failedHosts } = job;
  const excludeHosts = [...spec.constraints.excludeHosts, ...failedHosts].slice(-LIMITS.gangMembers);
  const constraints = { ...spec.constraints, excludeHosts };
  return { ...spec, name, priority, timeLimitMs, constraints, ...(!spec.select && { resources }) };
}
