import { jobKey } from "../../events/names.ts";
import { createPoolModel } from "../../shared/scheduler/placement/pool-model.ts";
import type { HostRecord } from "../../store/host-records.ts";
import { shardsOf } from "../../store/layout.ts";
import { PoolRecord } from "../../store/pool-records.ts";
import type { Control } from "../control.ts";
import { isTroubled } from "../jobs/host-trouble.ts";
import { type PoolHost, type PoolSettings, PoolState } from "./pool-state.ts";

export async function readSettings({ store }: Control, pool: string): Promise<PoolSettings> {
  const [record, tenants] = await Promise.all([store.pools.get(pool), store.tenants.within(["tenants"])]);
  const shares = Object.fromEntries(tenants.map(({ value }) => [value.tenant, value.shares]));
  return { record: record?.value ?? PoolRecord.parse({ pool }), shares };
}

async function readHosts({ store }: Control, records: readonly HostRecord[]): Promise<PoolHost[]> {
  const names = records.map(({ host }) => host);
  const [profiles, ledgers] = await Promise.all([
    store.profiles.getMany(names),
    store.ledgers.getMany(names),
  ]);
  return records.map((record, index) => ({
    record,
    profile: profiles[index]?.value.profile,
    ledger: ledgers[index] ?? { value: { holds: [], idleSince: null }, rev: 0 },
  }));
}

/** Reads hosts again. Returns the jobs on those whose change may touch them. */
export async function refreshHosts(
  control: Control,
  state: PoolState,
  names: readonly string[],
): Promise<string[]> {
  const records = (await control.store.hosts.getMany(names)).flatMap((stored) => stored?.value ?? []);
  for (const { host, pool } of records) if (pool !== state.pool) state.dropHost(host);
  const hosts = await readHosts(
    control,
    records.filter(({ pool }) => pool === state.pool),
  );
  for (const host of hosts) state.setHost(host);
  return hosts.flatMap(({ record }) => state.jobsOn(record.host));
}

/** The jobs whose hosts are in trouble, or that a pass may have left half placed. */
export function doubtfulJobs(state: PoolState, now: number): string[] {
  return [...state.hosts].flatMap(([name, { record }]) => {
    const doubted = state
      .holds(name)
      .some((hold) => !hold.confirmed || hold.incarnation !== record.agent?.incarnation);
    return doubted || isTroubled(record, now) ? state.jobsOn(name) : [];
  });
}

/** Reads a whole pool. `suspects` are the jobs whose items must be read before the state can be trusted. */
export async function loadPool(
  control: Control,
  pool: string,
  counter: number,
): Promise<{ state: PoolState; suspects: string[] }> {
  const { store } = control;
  const [settings, memory, records, rows] = await Promise.all([
    readSettings(control, pool),
    store.memories.get(pool),
    store.hosts.within(shardsOf("hosts")),
    store.pending.within(shardsOf(`pending#${pool}`)),
  ]);
  const model = createPoolModel({
    policy: settings.record.policy,
    shares: settings.shares,
    memory: memory?.value ?? null,
  });
  const state = new PoolState(settings, model, control.now(), counter);
  const members = records.map(({ value }) => value).filter((record) => record.pool === pool);
  for (const host of await readHosts(control, members)) state.setHost(host);

  const suspects = doubtfulJobs(state, control.now());
  const outdated = [];
  for (const { value: row } of rows.sort(
    (a, b) => a.value.submittedAt - b.value.submittedAt || b.value.ticket - a.value.ticket,
  )) {
    const key = jobKey(row);
    if (state.pending.has(key)) outdated.push(store.pending.key({ ...row, pool }));
    else state.setPending(key, row, row.kind === "job" ? 1 : 0);
    if (row.kind !== "job") suspects.push(key);
  }
  await store.table.write([], outdated);
  return { state, suspects };
}
