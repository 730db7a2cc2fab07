import type { JobStatus } from "../events/job-status.ts";
import { batches, groupBy, mapLimited } from "../shared/batches.ts";
import { hasIndex, parseTaskId } from "../shared/job-array.ts";
import { isFinal } from "../shared/job-state.ts";
import { LIMITS } from "../shared/limits.ts";
import type { JobRecord } from "../store/job-record.ts";
import { readStatuses } from "../store/job-status.ts";
import { loginName } from "./config.ts";
import type { Link } from "./link.ts";
import { Poller } from "./poller.ts";
import { confirm, prepare, put, type RequestOptions } from "./requests.ts";
import { jobRef, readJobsNamed } from "./statuses.ts";

export interface CancelOptions extends RequestOptions {
  /** Between TERM and KILL, in place of the job's own. */
  graceMs?: number;
  /** Why. The job's status shows it. */
  reason?: string;
  /** Whom the job's status names. The default is the user that runs this program. */
  by?: string;
}

/** What one request cancels. */
interface Target {
  jobId: string;
  tasks?: number[];
  ids: string[];
}

/** Several tasks of one array share a request, which the cluster carries out in one write. */
async function targetsOf(link: Link, ids: readonly string[]): Promise<Target[]> {
  const groups = groupBy(new Set(ids), (id) => parseTaskId(id)?.arrayId ?? "");
  const targets = await mapLimited(groups, async ([arrayId, group]): Promise<Target[]> => {
    const isShared = arrayId !== "" && group.length > 1;
    const array = isShared
      ? (await link.store.jobs.get(jobRef(link, arrayId)))?.value.tasks?.array
      : undefined;
    const indexOf = (id: string) => parseTaskId(jobRef(link, id).jobId)?.index ?? -1;
    const byKind = groupBy(group, (id) => array !== undefined && hasIndex(array, indexOf(id)));
    return [
      ...batches(byKind.get(true) ?? [], { count: LIMITS.namedTasks }).map((ids) => ({
        jobId: arrayId,
        tasks: ids.map(indexOf),
        ids,
      })),
      ...(byKind.get(false) ?? []).map((id) => ({ jobId: id, ids: [id] })),
    ];
  });
  return targets.flat();
}

function isBoundToEnd(job: JobRecord | undefined): job is JobRecord {
  return job !== undefined && !job.rerun && isFinal(job.verdict?.next ?? job.state);
}

/** All requests are sent before any is awaited, so that the jobs' grace periods run together. */
export async function cancelJobs(
  link: Link,
  ids: readonly string[],
  options: CancelOptions,
): Promise<JobStatus[]> {
  const { graceMs, reason, by = link.config.user ?? loginName() ?? undefined } = options;
  const poller = new Poller(link, options);
  const requests = (await poller.call(() => targetsOf(link, ids))).map(({ ids, ...target }) => ({
    ids,
    ...prepare(link, "Cancel Job", { ...target, graceMs, reason, by }),
  }));
  await put(link, requests);
  const jobs = await mapLimited(requests, (request) => {
    // A job may be requeued before it is seen to be cancelled.
    const isReached = (job: JobRecord | undefined): job is JobRecord =>
      !!job?.cancels?.requestIds.includes(request.ref.requestId) || isBoundToEnd(job);
    const taken = async () => {
      // One task shows whether the request has arrived, before all of them are read.
      if (request.ids.length > 1 && !(await readJobsNamed(link, request.ids.slice(-1))).every(isReached))
        return undefined;
      const jobs = await readJobsNamed(link, request.ids);
      return jobs.every(isReached) ? jobs : undefined;
    };
    return confirm(link, request, taken, options);
  });
  const statuses = await poller.call(() => readStatuses(link.store, jobs.flat()));
  const byId = new Map(statuses.map((status) => [status.id, status]));
  return ids.flatMap((id) => byId.get(id) ?? []);
}
