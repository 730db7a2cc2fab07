import { type JobSpec, withChanges } from "../events/job-spec.ts";
import type { JobStatus } from "../events/job-status.ts";
import { jobKey, parseJobKey } from "../events/names.ts";
import { wholeJobOf } from "../shared/job-array.ts";
import type { Link } from "./link.ts";
import { withHiddenValues } from "./sealed-environment.ts";

/** The jobs' specs as requests have changed them. An array's is read once for all of its tasks. */
export async function currentSpecs(link: Link, jobs: readonly JobStatus[]): Promise<(JobSpec | undefined)[]> {
  const ownerOf = ({ tenant, id }: JobStatus) => jobKey({ tenant, jobId: wholeJobOf(id) });
  const keys = [...new Set(jobs.map(ownerOf))];
  const records = await link.store.specs.getMany(keys.map(parseJobKey));
  const specs = new Map(records.map((record, at) => [keys[at], record && withHiddenValues(record.value)]));
  return jobs.map((job) => {
    const spec = specs.get(ownerOf(job));
    const array = spec?.array && job.array && { ...spec.array, maxRunning: job.array.maxRunning };
    return spec && { ...withChanges(spec, job.changed), ...(array && { array }) };
  });
}
