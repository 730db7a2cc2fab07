// Holds submits and changes to the pools' policies and to the reservations.
import type { JobSpec, SpecChanges } from "../../events/job-spec.ts";
import type { JobRef } from "../../events/names.ts";
import type { JobChange } from "../../events/requests.ts";
import { InputError } from "../../shared/input-error.ts";
import { indexAt, taskId } from "../../shared/job-array.ts";
import { isFinal } from "../../shared/job-state.ts";
import { copyOf, isSame } from "../../shared/plain-data.ts";
import { numbersIn } from "../../shared/range-set.ts";
import { describeWindow, overlaps, type Window } from "../../shared/scheduler/calendar/window.ts";
import { isoSeconds } from "../../shared/text.ts";
import { type Admitted, type Application, admit, type Checks, Inadmissible } from "../../store/admission.ts";
import type { Job, JobRecord } from "../../store/job-record.ts";
import { readJobs } from "../../store/jobs.ts";
import { readWindows } from "../../store/reservations.ts";
import type { Control } from "../control.ts";
import { change } from "../jobs/changes.ts";
import type { Action } from "../jobs/controls.ts";
import { currentSpec } from "../jobs/new-job.ts";
import { checkChangedSize } from "./check-quotas.ts";
import { Refusal } from "./refusal.ts";

export function admitOrRefuse(control: Control, application: Application): Promise<Admitted> {
  return admit(control, application).catch((error: unknown) => {
    throw error instanceof Inadmissible ? new Refusal(`spec.${error.field}`, error.message) : error;
  });
}

/** What the pools have changed in a job, besides the time limit and the resources, which its item repeats. */
function changedByPools(asked: JobSpec, admitted: JobSpec): SpecChanges {
  const fields = ["pools", "select", "components", "minTimeMs"] as const;
  return Object.fromEntries(
    fields.flatMap((field) => (isSame(asked[field], admitted[field]) ? [] : [[field, admitted[field]]])),
  );
}

/** The fields of a new job's item that its admission settles. */
export function termsOf(asked: JobSpec, { spec, poolParts }: Admitted): Partial<JobRecord> {
  const { deadlineAt, minTimeMs, reservation } = spec;
  const changed = {
    ...changedByPools(asked, spec),
    ...(deadlineAt !== undefined && { deadlineAt, minTimeMs }),
    ...(reservation && { reservation }),
  };
  return {
    ...(poolParts && { poolParts, pool: poolParts[0]?.pool }),
    ...(Object.keys(changed).length > 0 && { changed }),
  };
}

function isLonger(timeLimitMs: number | null | undefined, job: JobRecord): boolean {
  return timeLimitMs !== undefined && (timeLimitMs ?? Infinity) > (job.timeLimitMs ?? Infinity);
}

function refuseRunningInto(
  windows: readonly Window[],
  job: JobRecord,
  timeLimitMs: number | null,
  now: number,
) {
  if (!job.current || !isLonger(timeLimitMs, job)) return;
  const { placedAt, suspended } = job.current;
  const pausedMs = (suspended?.earlierMs ?? 0) + (now - (suspended?.since ?? now));
  const [before, after] = [job.timeLimitMs, timeLimitMs].map(
    (limit) => placedAt + pausedMs + (limit ?? Infinity),
  );
  for (const window of windows) {
    if (window.name === job.changed?.reservation || !overlaps(window, before ?? now, after ?? now)) continue;
    const hosts = job.members.map(({ host }) => host).filter((host) => window.hosts.has(host));
    if (hosts.length > 0)
      throw new InputError(
        `job ${job.jobId} would run into a time for which its hosts are set aside: ${describeWindow(window, new Set(hosts))}; its time limit must end by ${isoSeconds(window.startsAt)}`,
      );
  }
}

/** An array passes a new time limit on to its running tasks. */
async function runningTasks({ store }: Control, { tenant, jobId, tasks }: JobRecord): Promise<JobRecord[]> {
  if (!tasks) return [];
  const refs = numbersIn(tasks.active).map((at) => ({
    tenant,
    jobId: taskId(jobId, indexAt(tasks.array, at)),
  }));
  return (await store.jobs.getMany(refs)).flatMap((stored) => stored?.value ?? []);
}

function checksFor(job: Job, wanted: JobChange): Checks {
  const names = (...fields: (keyof JobChange)[]) => fields.some((field) => wanted[field] !== undefined);
  const waits = !job.current;
  const longer = isLonger(wanted.timeLimitMs, job);
  return {
    access: names("pools", "account"),
    defaults: names("pools"),
    time: longer || names("pools"),
    deadline: waits && (longer || names("pools", "beginAt", "deadlineAt", "reservation")),
    reservation: names("reservation"),
    fit: waits && names("pools", "reservation", "cpus", "gpus", "memoryBytes", "vmemBytes", "swapBytes"),
  };
}

interface Asked {
  requestId: string;
  change: JobChange;
  namesakes?: string[];
}

async function admittedChange(control: Control, job: Job, spec: JobSpec, asked: Asked): Promise<Action> {
  const { requestId, change: wanted, namesakes } = asked;
  const { store, now } = control;
  const checks = checksFor(job, wanted);
  const draft = copyOf(job);
  change(requestId, spec, wanted)(draft, now());
  const next = currentSpec(draft, spec);
  const pools = (await store.pools.getMany(next.pools)).flatMap((stored) => stored?.value ?? []);
  const hasStarted = job.current !== null || !!job.tasks?.active.length;
  const admitted = await admit(control, {
    tenant: job.tenant,
    spec: next,
    pools,
    checks,
    mustKeep: ({ pool }) => hasStarted && !wanted.pools && pool === job.pool,
  });
  // A new QOS may make the job preemptible.
  const mayBorrow = job.preemptible || wanted.qos !== undefined;
  if (!job.current && (checks.fit || checks.access) && !mayBorrow)
    await checkChangedSize(control, draft, admitted);
  const { timeLimitMs, resources } = admitted.spec;
  const byPools = changedByPools(next, admitted.spec);
  const isPlain = !spec.select && !spec.components;
  const memoryBytes = isPlain && next.resources.memoryBytes === null ? resources.memoryBytes : null;
  const settled = {
    ...wanted,
    ...(timeLimitMs !== next.timeLimitMs && { timeLimitMs }),
    ...(memoryBytes && { memoryBytes }),
  };
  const action = change(requestId, spec, settled, { namesakes, poolParts: admitted.poolParts, byPools });
  if (!isLonger(settled.timeLimitMs, job)) return action;

  const windows = await readWindows(store, now());
  for (const task of windows.length > 0 ? await runningTasks(control, job) : [])
    refuseRunningInto(windows, task, timeLimitMs, now());
  // The job is looked at as it is written, since it may have started after it was read.
  return (written, at) => {
    refuseRunningInto(windows, written, timeLimitMs, at);
    return action(written, at);
  };
}

/** The action for a change, on the terms of the job's pools. It records a refusal on the job, as other actions do. */
export async function admitChange(
  control: Control,
  ref: JobRef,
  spec: JobSpec,
  asked: Asked,
): Promise<Action> {
  const { requestId, change: wanted, namesakes } = asked;
  const job = (await readJobs(control.store, [ref]))[0]?.value;
  if (!job || isFinal(job.state) || !Object.values(checksFor(job, wanted)).includes(true))
    return change(requestId, spec, wanted, { namesakes });
  try {
    return await admittedChange(control, job, spec, asked);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return () => {
      throw error;
    };
  }
}
