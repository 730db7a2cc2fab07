import { jobKey, parseJobKey } from "../../events/names.ts";
import { groupBy, mapLimited } from "../../shared/batches.ts";
import { parseTaskId, taskId } from "../../shared/job-array.ts";
import { type FinalState, isFinal } from "../../shared/job-state.ts";
import type { JobRecord } from "../../store/job-record.ts";
import { changeJobs } from "../jobs/follow-up.ts";
import { callPool, cancel } from "../jobs/lifecycle.ts";
import { newTask } from "../jobs/new-job.ts";
import { countEndedTasks, takeTasks } from "../jobs/tasks.ts";
import type { Round } from "./round.ts";

function taskRef({ tenant, jobId }: JobRecord, index: number) {
  return { tenant, jobId: taskId(jobId, index) };
}

function endedAmong(tasks: readonly JobRecord[]): Map<number, FinalState> {
  return new Map(
    tasks.flatMap(({ jobId, state }) =>
      isFinal(state) ? [[parseTaskId(jobId)?.index ?? -1, state] as const] : [],
    ),
  );
}

/** Gives an item to each task that a crash left without one, and passes a cancel on to the active tasks. */
async function tendArray(round: Round, array: JobRecord): Promise<void> {
  const { control } = round;
  const { tasks, verdict } = array;
  const indexes = (verdict ? tasks?.active : tasks?.unborn) ?? [];
  if (indexes.length === 0) return;
  const now = control.now();
  const results = await changeJobs(
    control,
    indexes.map((index) => ({
      ref: taskRef(array, index),
      orCreate: () => newTask(array, index, now),
      change: (task) =>
        verdict ? cancel(task, "its array was cancelled", verdict.graceMs ?? null, now) : undefined,
    })),
  );
  const born = new Set(indexes);
  const note = (draft: JobRecord) => {
    if (draft.tasks) draft.tasks.unborn = draft.tasks.unborn.filter((index) => !born.has(index));
    countEndedTasks(draft, endedAmong(results.flatMap(({ after }) => after?.value ?? [])), now);
  };
  await round.update([{ ref: array, change: note }]);
}

export async function tendArrays(round: Round): Promise<void> {
  await mapLimited(round.owned(), ({ value }) => tendArray(round, value), 4);
}

/** Counts ended tasks on their arrays, which lets more of each array start. */
export async function countTasks(round: Round): Promise<void> {
  const ended = [...round.jobs.values()].flatMap(({ value }) => {
    const task = isFinal(value.state) ? parseTaskId(value.jobId) : null;
    return task ? [{ value, array: jobKey({ tenant: value.tenant, jobId: task.arrayId }) }] : [];
  });
  await round.update(
    [...groupBy(ended, ({ array }) => array)].map(([key, tasks]) => ({
      ref: parseJobKey(key),
      change(array) {
        const active = array.tasks?.active.length;
        countEndedTasks(array, endedAmong(tasks.map(({ value }) => value)), round.control.now());
        if (array.pool !== round.state.pool && array.tasks?.active.length !== active) callPool(array);
      },
    })),
  );
}

/** Takes the next tasks of an array, for items that are still to be written. None if the array has changed. */
export async function nextTasks(round: Round, array: JobRecord, count: number): Promise<JobRecord[]> {
  const now = round.control.now();
  let tasks: JobRecord[] = [];
  const take = (draft: JobRecord) => {
    tasks =
      draft.ticket === array.ticket
        ? takeTasks(draft, count, now).map((index) => newTask(draft, index, now))
        : [];
  };
  await round.update([{ ref: array, change: take }]);
  return tasks;
}
