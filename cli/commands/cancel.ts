import type { Command } from "commander";
import type { CancelOptions } from "../../client/cancel.ts";
import type { BerthClient } from "../../client/client.ts";
import { userName } from "../../client/config.ts";
import { within } from "../../client/job-input/values.ts";
import type { JobFilter } from "../../client/listing.ts";
import { denial, mayTouch } from "../../client/ownership.ts";
import type { JobStatus } from "../../events/job-status.ts";
import { JobId } from "../../events/names.ts";
import { groupBy } from "../../shared/batches.ts";
import { InputError } from "../../shared/input-error.ts";
import { isFinal } from "../../shared/job-state.ts";
import { plural } from "../../shared/text.ts";
import { parseDuration } from "../../shared/units.ts";
import { noteOutage, withClient } from "../connect.ts";
import { forEachJob, idsNamed, inTheirTenants } from "../each-job.ts";
import { defineFilterFlags, type FilterFlags, filterOf } from "../job-filter.ts";
import { note, printJson } from "../terminal.ts";

interface Flags extends FilterFlags {
  all?: boolean;
  allUsers?: boolean;
  allTenants?: boolean;
  reason?: string;
  grace?: number;
  wait?: boolean;
  json?: boolean;
}

const idsOf = (jobs: readonly JobStatus[]) => jobs.map(({ id }) => id);

/**
 * Pending jobs are cancelled first. Otherwise one could start on the resources that a cancelled job has just
 * freed.
 */
async function cancelWaitingFirst(
  client: BerthClient,
  jobs: readonly JobStatus[],
  options: CancelOptions,
): Promise<JobStatus[]> {
  const waits = ({ state, tasks }: JobStatus) => state === "PENDING" || tasks !== null;
  const statuses = new Map<string, JobStatus>();
  for (const group of [jobs.filter(waits), jobs.filter((job) => !waits(job))]) {
    if (group.length === 0) continue;
    for (const status of await client.cancelAll(idsOf(group), options)) statuses.set(status.id, status);
  }
  return jobs.flatMap(({ id }) => statuses.get(id) ?? []);
}

/** Says why each job that is not the caller's is left alone. */
async function ownAmong(
  client: BerthClient,
  jobs: readonly JobStatus[],
  isMeant: (job: JobStatus) => boolean,
) {
  const isAllowed = mayTouch(client);
  const barred = new Map(jobs.filter((job) => !isAllowed(job, isMeant(job))).map((job) => [job.id, job]));
  for (const job of barred.values()) {
    note(`job ${job.number ?? job.id}: ${denial(client, job).message}`);
    process.exitCode = 2;
  }
  return jobs.filter(({ id }) => !barred.has(id));
}

/** Filters choose only among the caller's own jobs, unless they name a user or an array, or ask for everyone's. */
async function jobsChosen(client: BerthClient, filter: JobFilter, allUsers = false): Promise<JobStatus[]> {
  const jobs = await client.jobs({ ...filter, stage: "active" });
  if (allUsers || filter.user !== undefined) return ownAmong(client, jobs, () => true);
  if (filter.array !== undefined)
    return ownAmong(client, jobs, ({ id }) => id.split("_")[0] === filter.array);
  const caller = userName();
  const own = jobs.filter(({ user }) => user === caller);
  if (own.length < jobs.length && !client.config.user)
    note(
      `left ${plural(jobs.length - own.length, "job")} of other users alone; --user or --all-users reaches them`,
    );
  return own;
}

/** Ids are looked up first, because the cluster accepts a cancel for an unknown id and a typo would go unnoticed. */
async function jobsNamed(client: BerthClient, items: readonly string[]): Promise<JobStatus[]> {
  const words = await idsNamed(client, items);
  const ids = await client.resolve(words);
  const found = await client.statuses(ids.filter((id) => JobId.safeParse(id).success));
  const statuses = new Map(found.map((status) => [status?.id, status]));
  // Asking for a missing job by itself gives the error that says what is wrong with its id.
  const jobs = await forEachJob(ids, async (id) => statuses.get(id) ?? client.status(id));
  const typed = new Set(words);
  return ownAmong(client, jobs, ({ id }) => typed.has(id));
}

async function cancelChosen(
  client: BerthClient,
  jobs: readonly JobStatus[],
  flags: Flags,
): Promise<JobStatus[]> {
  const ended = jobs.filter(({ state }) => isFinal(state));
  for (const { id, state } of ended) note(`job ${id} had already ended ${state}`);
  const active = jobs.filter(({ state }) => !isFinal(state));
  const statuses = await cancelWaitingFirst(client, active, { graceMs: flags.grace, reason: flags.reason });
  return [
    ...(flags.wait ? await client.waitAll(idsOf(active), { onOutage: noteOutage }) : statuses),
    ...ended,
  ];
}

async function cancelFiltered(client: BerthClient, filter: JobFilter, flags: Flags): Promise<JobStatus[]> {
  const [owner = client] = filter.array === undefined ? [] : await client.locate([filter.array]);
  const jobs = await jobsChosen(owner, { ...filter, allTenants: flags.allTenants }, flags.allUsers);
  const byTenant = [...groupBy(jobs, ({ tenant }) => tenant)];
  const done = await Promise.all(
    byTenant.map(([tenant, some]) => cancelChosen(client.forTenant(tenant), some, flags)),
  );
  note(`cancelled ${plural(jobs.length, "job")}`);
  return done.flat();
}

export function define(command: Command): void {
  defineFilterFlags(command)
    .description(
      "Stop jobs: TERM, the grace period, then KILL. Name them by id, or choose among your own with filters.",
    )
    .argument("[id...]", "jobs, arrays, or tasks as ID_3 or 'ID_[3-5,9]'")
    .option("--all", "every job of yours that waits or runs")
    .option("--all-users", "choose among the jobs of all of this tenant's users")
    .option("--all-tenants", "as an operator, choose among every tenant's jobs")
    .option("--reason <TEXT>", "why, which the job's status shows beside your name")
    .option("--grace <DURATION>", "in place of each job's own", (text) =>
      within("--grace", () => parseDuration(text)),
    )
    .option("--wait", "return only once they have ended")
    .option("--json", "print their statuses as JSON")
    .action((ids: string[], flags: Flags) => {
      const filter = filterOf(flags);
      const filtered = flags.all || Object.values(filter).some((value) => value !== undefined);
      if (filtered === ids.length > 0)
        throw new InputError("give either job ids, or filters such as --name or --all");
      return withClient(async (client) => {
        const statuses = filtered
          ? await cancelFiltered(client, filter, flags)
          : await inTheirTenants(client, ids, async (own, items) =>
              cancelChosen(own, await jobsNamed(own, items), flags),
            );
        if (flags.json) printJson(statuses);
      });
    });
}
