import type { JobDependency } from "../events/job-spec.ts";
import type { JobStatus } from "../events/job-status.ts";
import { wholeJobOf } from "../shared/job-array.ts";
import { LIMITS } from "../shared/limits.ts";
import { waitersPartition } from "../store/store.ts";
import type { Link } from "./link.ts";
import { currentSpecs } from "./specs.ts";
import { jobRef, statusesOf } from "./statuses.ts";

export interface DependencyGraph {
  /** The job itself comes first. A job that has expired, or has yet to arrive, has no status. */
  jobs: { id: string; status: JobStatus | undefined }[];
  /** `to` waits for `from`. */
  edges: (Omit<JobDependency, "jobId"> & { from: string; to: string })[];
  /** Only the nearest jobs are listed. */
  isCut: boolean;
}

/** Walks up and down from the job, a level at a time. It leaves out cousins, on which the job has no bearing. */
export async function readDependencyGraph(link: Link, jobId: string): Promise<DependencyGraph> {
  const found = new Map<string, { status: JobStatus | undefined; after: JobDependency[] }>();
  let isCut = false;
  async function add(ids: readonly string[]): Promise<string[]> {
    const unknown = [...new Set(ids)].filter((id) => !found.has(id));
    const taken = unknown.slice(0, LIMITS.graphJobs - found.size);
    isCut ||= taken.length < unknown.length;
    for (const id of taken) found.set(id, { status: undefined, after: [] });
    const statuses = (await statusesOf(link, taken)).filter((status) => status !== undefined);
    const specs = await currentSpecs(link, statuses);
    for (const [at, status] of statuses.entries())
      found.set(status.id, {
        status,
        after: specs[at]?.after.filter((each) => each.jobId !== undefined) ?? [],
      });
    return taken;
  }
  async function waitersOf(ids: readonly string[]): Promise<string[]> {
    const partitions = ids.map((id) => waitersPartition(jobRef(link, id)));
    const rows = await link.store.waiters.within(partitions, { limit: LIMITS.graphJobs });
    // The tasks of an array that waits task by task each sign up, and the array stands for them all.
    return rows.map(({ value }) => wholeJobOf(value.jobId));
  }

  let above = await add([jobId]);
  for (let below = above; above.length + below.length > 0; ) {
    above = await add(above.flatMap((id) => found.get(id)?.after.map((each) => each.jobId) ?? []));
    below = await add(await waitersOf(below));
  }
  const edges = [...found].flatMap(([to, { after }]) =>
    after.flatMap(({ jobId: from, ...how }) => (found.has(from) ? [{ from, to, ...how }] : [])),
  );
  // A job stays signed up after a change has taken its dependency away.
  const linked = new Set([jobId, ...edges.flatMap(({ from, to }) => [from, to])]);
  const jobs = [...found].flatMap(([id, { status }]) => (linked.has(id) ? [{ id, status }] : []));
  return { jobs, edges, isCut };
}
