// An array's item hands out its tasks in order and counts their ends. A task gets an item of its own when it is placed.
import { arraySize, indexAt, parseTaskId, positionOf } from "../../shared/job-array.ts";
import { isFinal } from "../../shared/job-state.ts";
import { addTo, removeFrom, sizeOf } from "../../shared/range-set.ts";
import type { Job, JobRecord } from "../../store/job-record.ts";
import { finish, setState } from "./lifecycle.ts";

/** The array's item lists its active tasks, and an item's size is bounded. */
export const MAX_ACTIVE_TASKS = 50_000;

export function startableTasks({ tasks, state, verdict, dependenciesMet }: JobRecord): number {
  if (!tasks || verdict || !dependenciesMet || state === "HELD" || isFinal(state)) return 0;
  const cap = Math.min(tasks.array.maxRunning ?? Infinity, MAX_ACTIVE_TASKS);
  return Math.max(0, Math.min(arraySize(tasks.array) - tasks.taken, cap - sizeOf(tasks.active)));
}

/** Hands out up to `count` more tasks, and returns their indexes. */
export function takeTasks(job: Job, count: number, now: number): number[] {
  const { tasks } = job;
  const length = Math.min(count, startableTasks(job));
  if (!tasks || length === 0) return [];
  const first = tasks.taken;
  tasks.taken += length;
  addTo(tasks.active, first, tasks.taken - 1);
  addTo(tasks.unwritten, first, tasks.taken - 1);
  if (job.state === "PENDING") setState(job, "RUNNING", null, now);
  return Array.from({ length }, (_, offset) => indexAt(tasks.array, first + offset));
}

/** Takes in the items of some of the array's tasks. Each end is counted once, and the array ends after its last. */
export function countTasks(job: Job, items: readonly JobRecord[], now: number): void {
  const { tasks } = job;
  if (!tasks || isFinal(job.state)) return;
  for (const { jobId, state } of items) {
    const position = positionOf(tasks.array, parseTaskId(jobId)?.index ?? -1);
    if (position === null) continue;
    removeFrom(tasks.unwritten, position);
    if (isFinal(state) && removeFrom(tasks.active, position))
      tasks.ended[state] = (tasks.ended[state] ?? 0) + 1;
  }

  const total = arraySize(tasks.array);
  if (tasks.active.length > 0 || (tasks.taken < total && !job.verdict)) return;
  const others = total - (tasks.ended.COMPLETED ?? 0);
  if (job.verdict && others > 0) finish(job, "CANCELLED", job.verdict.reason, now);
  else {
    job.exitCode = others === 0 ? 0 : 1;
    finish(
      job,
      others === 0 ? "COMPLETED" : "FAILED",
      others === 0 ? null : `${others} of ${total} tasks did not complete`,
      now,
    );
  }
  job.verdict = null;
}
