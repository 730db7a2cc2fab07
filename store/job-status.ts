import type { JobStatus, MemberPlacement } from "../events/job-status.ts";
import type { JobRef } from "../events/names.ts";
import type { Usage } from "../events/usage.ts";
import { newTask } from "../functions/jobs/new-job.ts";
import { memoryLimitBytes } from "../shared/allocation.ts";
import { arraySize, hasIndex, parseTaskId } from "../shared/job-array.ts";
import { isFinal } from "../shared/job-state.ts";
import type { ArrayProgress, JobRecord, Member } from "./job-record.ts";
import type { Store } from "./store.ts";

function placementOf({ host, allocation }: Member): MemberPlacement {
  const { cpus, mems, gpus, mig } = allocation;
  return {
    host,
    cpus,
    mems,
    gpus: [...gpus.map(({ uuid }) => uuid), ...mig],
    memoryBytes: memoryLimitBytes(allocation),
  };
}

/** A gang's usage is the sum of its members', but for GPU utilisation, which is their mean. */
function totalUsage(members: readonly Member[]): Usage {
  const known = (figure: Exclude<keyof Usage, "limitHits">) =>
    members.flatMap(({ usage }) => usage?.[figure] ?? []);
  const total = (figure: Exclude<keyof Usage, "limitHits">) => {
    const values = known(figure);
    return values.length === 0 ? null : values.reduce((sum, value) => sum + value);
  };
  const limitHits = new Map<string, number>();
  for (const [limit, hits] of members.flatMap(({ usage }) => Object.entries(usage?.limitHits ?? {}))) {
    limitHits.set(limit, (limitHits.get(limit) ?? 0) + hits);
  }
  const utilisation = total("gpuUtilisationPercent");
  return {
    cpuSeconds: total("cpuSeconds"),
    cpuPercent: total("cpuPercent"),
    memoryBytes: total("memoryBytes"),
    peakMemoryBytes: total("peakMemoryBytes"),
    peakSwapBytes: total("peakSwapBytes"),
    peakHugepageBytes: total("peakHugepageBytes"),
    peakGpuMemoryBytes: total("peakGpuMemoryBytes"),
    gpuUtilisationPercent: utilisation && utilisation / known("gpuUtilisationPercent").length,
    oomKills: total("oomKills"),
    limitHits: Object.fromEntries(limitHits),
  };
}

function taskCounts({ array, taken, active, ended }: ArrayProgress, over: boolean): JobStatus["tasks"] {
  const total = arraySize(array);
  const untaken = total - taken;
  if (!over || untaken === 0) return { total, waiting: untaken, active: active.length, ended };
  return { total, waiting: 0, active: 0, ended: { ...ended, CANCELLED: (ended.CANCELLED ?? 0) + untaken } };
}

export function jobStatus(job: JobRecord): JobStatus {
  const { tenant, name, user, state, exitCode, reason, resources, timeLimitMs, priority, pool, attempt } =
    job;
  return {
    id: job.jobId,
    tenant,
    name,
    user,
    state,
    exitCode,
    reason,
    unenforced: [...new Set(job.members.flatMap((member) => member.unenforced))],
    placement: job.members.map(placementOf),
    usage: totalUsage(job.members),
    resources,
    members: job.memberCount,
    timeLimitMs,
    priority,
    pool,
    attempt,
    submittedAt: job.submittedAt,
    startedAt: job.startedAt,
    endedAt: job.endedAt,
    tasks: job.tasks && taskCounts(job.tasks, isFinal(state)),
  };
}

/** Statuses with the latest reason for those that wait, which is kept once for a whole class of jobs. */
export async function currentStatuses(store: Store, jobs: readonly JobRecord[]): Promise<JobStatus[]> {
  const waiting = jobs.flatMap((job) =>
    job.state === "PENDING" && job.queued?.ticket === job.ticket
      ? [{ job, id: { tenant: job.tenant, ...job.queued } }]
      : [],
  );
  const records = await store.waiting.getMany(waiting.map(({ id }) => id));
  const reasons = new Map(waiting.map(({ job }, index) => [job, records[index]?.value.reason]));
  return jobs.map((job) => ({ ...jobStatus(job), reason: reasons.get(job) ?? job.reason }));
}

/** A job's item; for a task that has none yet, what its array says of it. */
export async function readJob(store: Store, ref: JobRef): Promise<JobRecord | undefined> {
  const job = await store.jobs.get(ref);
  const task = parseTaskId(ref.jobId);
  if (job || !task) return job?.value;
  const array = (await store.jobs.get({ tenant: ref.tenant, jobId: task.arrayId }))?.value;
  if (!array?.tasks || !hasIndex(array.tasks.array, task.index)) return undefined;
  const unborn = newTask(array, task.index, array.submittedAt);
  if (!isFinal(array.state)) {
    return {
      ...unborn,
      state: array.state === "HELD" ? "HELD" : "PENDING",
      reason: array.reason ?? "waits for its turn in the array",
    };
  }
  // The task may have come and gone between the two reads.
  return (
    (await store.jobs.get(ref))?.value ?? {
      ...unborn,
      state: "CANCELLED",
      reason: array.reason,
      endedAt: array.endedAt,
    }
  );
}

export async function readStatus(store: Store, ref: JobRef): Promise<JobStatus | undefined> {
  const job = await readJob(store, ref);
  return job && (await currentStatuses(store, [job]))[0];
}
