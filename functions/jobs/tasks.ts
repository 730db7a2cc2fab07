// An array's item hands out its tasks in order and counts their ends. A task gets an item when it is placed.
import { arraySize, indexAt } from "../../shared/job-array.ts";
import { type FinalState, isFinal } from "../../shared/job-state.ts";
import type { JobRecord } from "../../store/job-record.ts";
import { finish, setState } from "./lifecycle.ts";

/** The array's item lists its active tasks, and an item's size is bounded. */
export const MAX_ACTIVE_TASKS = 50_000;

export function startableTasks({ tasks, state, verdict, ready }: JobRecord): number {
  if (!tasks || verdict || !ready || state === "HELD" || isFinal(state)) return 0;
  const cap = Math.min(tasks.array.maxRunning ?? Infinity, MAX_ACTIVE_TASKS);
  return Math.max(0, Math.min(arraySize(tasks.array) - tasks.taken, cap - tasks.active.length));
}

/** The indexes of up to `count` more tasks, now counted as active. */
export function takeTasks(job: JobRecord, count: number, now: number): number[] {
  const { tasks } = job;
  const length = Math.min(count, startableTasks(job));
  if (!tasks || length === 0) return [];
  const indexes = Array.from({ length }, (_, offset) => indexAt(tasks.array, tasks.taken + offset));
  tasks.taken += length;
  tasks.active.push(...indexes);
  tasks.unborn.push(...indexes);
  if (job.state === "PENDING") setState(job, "RUNNING", null, now);
  return indexes;
}

/** Counts each task once, and ends the array after its last. */
export function countEndedTasks(job: JobRecord, ended: ReadonlyMap<number, FinalState>, now: number): void {
  const { tasks } = job;
  if (!tasks || isFinal(job.state)) return;
  for (const index of tasks.active) {
    const state = ended.get(index);
    if (state) tasks.ended[state] = (tasks.ended[state] ?? 0) + 1;
  }
  tasks.active = tasks.active.filter((index) => !ended.has(index));
  tasks.unborn = tasks.unborn.filter((index) => !ended.has(index));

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
