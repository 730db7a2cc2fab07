import { batches, mapLimited } from "../../shared/batches.ts";
import { HOUR_MS } from "../../shared/units.ts";
import type { HostRecord } from "../../store/host-records.ts";
import { shardsOf, sortableTime } from "../../store/layout.ts";
import type { DueRow } from "../../store/pool-records.ts";
import type { Control } from "../control.ts";
import { announceHost } from "../hosts/change-host.ts";
import { finishOperation, followUpOperation } from "../hosts/operations.ts";
import { commandMembers, emptyOutboxes, factsOf } from "../jobs/follow-up.ts";
import { unanswered } from "../jobs/owed.ts";
import { sendFacts } from "../messages.ts";

type Hosts = ReadonlyMap<string, HostRecord>;
type Due<T extends DueRow["type"]> = Extract<DueRow, { type: T }>;

/** No function runs this long, so a change that has not followed its due row by now never will. */
function isForsaken(control: Control, { sk }: DueRow): boolean {
  return sk < sortableTime(control.now() - HOUR_MS);
}

/** A silent host's queue would only fill up; its commands go out once it is heard from. */
function isListening(host: HostRecord | undefined): boolean {
  return host?.removedAt === null && !host.silence;
}

async function repairJobs(control: Control, rows: readonly Due<"job">[], hosts: Hosts): Promise<void> {
  const { store } = control;
  const read = await store.jobs.getMany(rows);
  const jobs = read.flatMap((job, index) => (job && job.value.due === rows[index]?.sk ? [job] : []));
  const spent = rows.filter((row, index) => {
    const job = read[index];
    return job?.value.due !== row.sk && ((job?.rev ?? 0) >= row.rev || isForsaken(control, row));
  });
  const reachable = jobs.map(({ value }) => ({
    job: value,
    members: unanswered(value).filter(({ host }) => isListening(hosts.get(host))),
  }));
  await Promise.all([
    store.table.write(
      [],
      spent.map(({ sk }) => store.due.key(sk)),
    ),
    commandMembers(control, reachable),
    sendFacts(
      control,
      jobs.flatMap(({ value }) => factsOf(value)),
    ),
    emptyOutboxes(control, jobs),
  ]);
}

async function repairHost(control: Control, row: Due<"host">): Promise<void> {
  const host = await control.store.hosts.get(row.host);
  await (host ? announceHost(control, host.value, row.sk) : control.store.due.delete(row.sk));
}

async function repairOperation(control: Control, row: Due<"operation">, hosts: Hosts): Promise<void> {
  const record = await control.store.operations.get(row);
  if (record?.value.due !== row.sk) {
    if (record || isForsaken(control, row)) await control.store.due.delete(row.sk);
    return;
  }
  const { host, result, command } = record.value;
  if (result || isListening(hosts.get(host))) await followUpOperation(control, record);
  else if (hosts.get(host)?.removedAt) {
    await finishOperation(control, host, command.ref, {
      ok: false,
      error: `host ${host} was removed`,
      items: [],
    });
  }
}

/** Does again whatever has been due for too long. One failure does not stop the rest. */
export async function repair(control: Control, hosts: Hosts): Promise<void> {
  const before = sortableTime(control.now() - control.timing.repairAfterMs);
  const rows = (await control.store.due.within(shardsOf("due"), { before })).map(({ value }) => value);
  const repairs = [
    ...batches(
      rows.filter((row) => row.type === "job"),
      { count: 100 },
    ).map((batch) => () => repairJobs(control, batch, hosts)),
    ...rows.filter((row) => row.type === "host").map((row) => () => repairHost(control, row)),
    ...rows
      .filter((row) => row.type === "operation")
      .map((row) => () => repairOperation(control, row, hosts)),
  ];
  const failures: unknown[] = [];
  const keep = (err: unknown) => {
    control.log.error({ err }, "repair failed");
    failures.push(err);
  };
  await mapLimited(repairs, (work) => work().catch(keep), 4);
  if (rows.length > 0) control.log.info({ rows: rows.length }, "followed up overdue work");
  // A repair that fails at every tick must set off the error alarm, which counts failed calls.
  if (failures.length > 0) throw failures[0];
}
