import type { Command } from "commander";
import type { BerthClient } from "../../client/client.ts";
import { within } from "../../client/job-input/values.ts";
import type { JobStatus } from "../../events/job-status.ts";
import { InputError } from "../../shared/input-error.ts";
import { isFinal } from "../../shared/job-state.ts";
import { plural } from "../../shared/text.ts";
import { parseDuration } from "../../shared/units.ts";
import { noteOutage, withClient } from "../connect.ts";
import { forEachJob, idsNamed } from "../each-job.ts";
import { defineFilterFlags, type FilterFlags, filterOf } from "../job-filter.ts";
import { note, printJson } from "../terminal.ts";

interface Flags extends FilterFlags {
  all?: boolean;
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
  graceMs: number | undefined,
): Promise<JobStatus[]> {
  const waits = ({ state, tasks }: JobStatus) => state === "PENDING" || tasks !== null;
  const statuses = new Map<string, JobStatus>();
  for (const group of [jobs.filter(waits), jobs.filter((job) => !waits(job))]) {
    if (group.length === 0) continue;
    for (const status of await client.cancelAll(idsOf(group), { graceMs })) statuses.set(status.id, status);
  }
  return jobs.flatMap(({ id }) => statuses.get(id) ?? []);
}

export function define(command: Command): void {
  defineFilterFlags(command)
    .description(
      "Stop jobs: TERM, the grace period, then KILL. Name them by id, or choose them with filters.",
    )
    .argument("[id...]", "jobs, arrays, or tasks as ID_3 or 'ID_[3-5,9]'")
    .option("--all", "every job of this tenant that waits or runs")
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
        // Ids are looked up first, because the cluster accepts a cancel for an unknown id and a typo would go
        // unnoticed.
        const jobs = filtered
          ? await client.jobs({ ...filter, stage: "active" })
          : await forEachJob(await idsNamed(client, ids), (id) => client.status(id));
        const ended = jobs.filter(({ state }) => isFinal(state));
        for (const { id, state } of ended) note(`job ${id} had already ended ${state}`);
        const active = jobs.filter(({ state }) => !isFinal(state));
        let statuses = await cancelWaitingFirst(client, active, flags.grace);
        if (filtered) note(`cancelled ${plural(active.length, "job")}`);
        if (flags.wait) statuses = await client.waitAll(idsOf(active), { onOutage: noteOutage });
        if (flags.json) printJson([...statuses, ...ended]);
      });
    });
}
