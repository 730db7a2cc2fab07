import type { BerthClient } from "../../../client/client.ts";
import type { JobStatus } from "../../../events/job-status.ts";
import { groupBy } from "../../../shared/batches.ts";
import { taskId, wholeJobOf } from "../../../shared/job-array.ts";
import { isFinal } from "../../../shared/job-state.ts";
import type { JobName } from "../view/job-ids.ts";
import { baseNumber, idOf, type JobRow } from "../view/job-row.ts";
import { findJobs, listRows, namedRows, namesRow } from "../view/read-rows.ts";
import { UNFINISHED } from "../view/states.ts";
import { findTargets } from "../view/targets.ts";
import type { Filter } from "./filter.ts";

/** Jobs to cancel or signal, with the name that messages give them. `ids` is empty if none of them is under way. */
export interface Order {
  label: string;
  ids: string[];
  step?: string;
  job: JobStatus | undefined;
}

export async function namedOrders(client: BerthClient, names: readonly JobName[]): Promise<Order[]> {
  return (await findTargets(client, names)).map(({ name, jobs }) => ({
    label: name.written,
    ids: jobs.filter(({ state }) => !isFinal(state)).map(({ id }) => id),
    step: name.step,
    job: jobs[0],
  }));
}

const arrayIdOf = ({ job }: JobRow) => `${job.tenant} ${wholeJobOf(job.id)}`;

/** The orders for the jobs that pass a filter. With `onlyStarted`, those that wait are left out. */
export async function filteredOrders(
  client: BerthClient,
  names: readonly JobName[],
  filter: Filter,
  onlyStarted: boolean,
): Promise<Order[]> {
  const listed =
    names.length > 0 ? await namedRows(client, await findJobs(client, names), false) : await listRows(client);
  const all = listed.filter(({ state }) => UNFINISHED.includes(state));
  const chosen = (await filter(client, all)).filter(({ attempt }) => attempt || !onlyStarted);
  const before = groupBy(all, arrayIdOf);
  const orderOf = (row: JobRow): Order => ({
    label: idOf(row),
    // A line of tasks that have not had their turn has its array's status.
    ids: row.job.tasks ? (row.indexes ?? []).map((index) => taskId(row.job.id, index)) : [row.job.id],
    step: names.find((name) => namesRow(name, row))?.step,
    job: row.job,
  });
  return [...groupBy(chosen, arrayIdOf)].flatMap(([id, rows]) => {
    const waiting = rows.find(({ job }) => job.tasks);
    const isWhole = rows.length === before.get(id)?.length && names.every(({ indexes }) => !indexes);
    // One request then cancels the array, however many tasks it has.
    return waiting && isWhole
      ? { label: String(baseNumber(waiting)), ids: [waiting.job.id], job: waiting.job }
      : rows.map(orderOf);
  });
}
