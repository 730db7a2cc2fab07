import type { JobStatus } from "../events/job-status.ts";
import { mapLimited } from "../shared/batches.ts";
import { matchesGlob } from "../shared/glob.ts";
import { isFinal, type JobState } from "../shared/job-state.ts";
import type { JobRecord } from "../store/job-record.ts";
import { readStatuses } from "../store/job-status.ts";
import { shardsOf } from "../store/layout.ts";
import { listingPrefix } from "../store/store.ts";
import type { Table } from "../store/table.ts";
import type { Link } from "./link.ts";

export interface JobFilter {
  /** The default is `active`, or whichever stages `states` belong to. */
  stage?: "active" | "ended" | "all";
  states?: readonly JobState[];
  user?: string;
  pool?: string;
  host?: string;
  /** A name, or a shell glob. */
  name?: string;
  /** Only this array and its tasks. */
  array?: string;
  limit?: number;
}

const KEYS_PER_SHARD = 100;

/** The ids in all shards of a listing, newest first, a page at a time. The range is of sort keys. */
export async function* listedIds(
  table: Table,
  prefix: string,
  { from = "", before }: { from?: string; before?: string } = {},
): AsyncGenerator<string[]> {
  do {
    const pages = await mapLimited(shardsOf(prefix), (pk) =>
      table.list(pk, { before, limit: KEYS_PER_SHARD }),
    );
    // Below the end of a full page, that shard has keys not yet seen.
    const floor = pages
      .flatMap((page) => page[KEYS_PER_SHARD - 1]?.sortKey ?? [])
      .sort()
      .at(-1);
    const keys = pages.flat().map(({ sortKey }) => sortKey);
    yield keys
      .filter((key) => key >= from && key >= (floor ?? ""))
      .sort()
      .reverse()
      .map((key) => key.slice(key.indexOf("#") + 1));
    before = floor;
  } while (before !== undefined && before > from);
}

function matches(job: JobRecord, { states, user, pool, host, name, array }: JobFilter): boolean {
  return (
    (!states || states.includes(job.state)) &&
    (user === undefined || job.user === user) &&
    (pool === undefined || job.pool === pool) &&
    // The hosts of a job that has ended are in its attempt's item, so those jobs are filtered later.
    (host === undefined || isFinal(job.state) || job.members.some((member) => member.host === host)) &&
    (name === undefined || job.name === name || matchesGlob(name, job.name)) &&
    (array === undefined || job.jobId === array || job.jobId.startsWith(`${array}_`))
  );
}

function stagesOf({ stage, states }: JobFilter): ("active" | "ended")[] {
  if (stage) return stage === "all" ? ["active", "ended"] : [stage];
  return (["active", "ended"] as const).filter((each) =>
    states ? states.some((state) => isFinal(state) === (each === "ended")) : each === "active",
  );
}

/** Active jobs, the latest submitted first; then ended ones, the latest ended first. */
export async function listJobs(link: Link, filter: JobFilter): Promise<JobStatus[]> {
  const { store, config } = link;
  const { host, limit = Infinity } = filter;
  const stages = stagesOf(filter);
  const found = new Map<string, JobStatus>();
  for (const stage of stages) {
    for await (const ids of listedIds(store.table, listingPrefix(config.tenant, stage))) {
      const jobs = (await store.jobs.getMany(ids.map((jobId) => ({ tenant: config.tenant, jobId }))))
        .flatMap((job) => job?.value ?? [])
        // The index lags, so a job listed as active may have ended.
        .filter((job) => stages.includes(isFinal(job.state) ? "ended" : "active") && matches(job, filter));
      for (const status of await readStatuses(store, host === undefined ? jobs.slice(0, limit) : jobs)) {
        if (host === undefined || status.placement.some((member) => member.host === host))
          found.set(status.id, status);
      }
      if (found.size >= limit) return [...found.values()].slice(0, limit);
    }
  }
  return [...found.values()];
}
