// What can still be said of jobs that have expired.
import type { JobRef } from "../events/names.ts";
import { hasIndex, parseTaskId } from "../shared/job-array.ts";
import type { ExpiredJob } from "./expiry-records.ts";
import type { Store } from "./store.ts";

/** In the order of `refs`; undefined for an id that has not expired. */
export async function readExpired(
  store: Store,
  refs: readonly JobRef[],
): Promise<(ExpiredJob | undefined)[]> {
  const tasks = refs.map(({ jobId }) => parseTaskId(jobId));
  const arrayRefs = refs.map((ref, at) => ({ ...ref, jobId: tasks[at]?.arrayId ?? ref.jobId }));
  const items = await store.expired.getMany([...refs, ...arrayRefs]);
  return refs.map(({ jobId }, at) => {
    const [own, task, parent] = [items[at]?.value, tasks[at], items[refs.length + at]?.value];
    if (own || !task || !parent?.array || !hasIndex(parent.array, task.index)) return own;
    // A task that never had an item was cancelled before its turn.
    return { ...parent, jobId, state: "CANCELLED", exitCode: null, attempt: 0, array: undefined };
  });
}

export function describeExpired({ jobId, state, exitCode, endedAt }: ExpiredJob): string {
  const exit = exitCode ? ` with exit code ${exitCode}` : "";
  const day = new Date(endedAt).toISOString().slice(0, 10);
  return `job ${jobId} ended ${state}${exit} on ${day}, and its record and output have since expired`;
}
