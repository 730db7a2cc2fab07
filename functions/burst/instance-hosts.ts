// The host records of a pool's instances. Each step can be repeated, and each follows from the fleet's record.
import { mapLimited } from "../../shared/batches.ts";
import { HOUR_MS } from "../../shared/units.ts";
import { type FleetRecord, HOST_IN_SENDER } from "../../store/burst-records.ts";
import { newHost } from "../../store/enrolment.ts";
import { type HostRecord, hostStanding } from "../../store/host-records.ts";
import type { Control } from "../control.ts";
import { changeHost } from "../hosts/change-host.ts";
import { writeLedgers } from "../pass/holds.ts";
import { refreshHosts } from "../pass/load.ts";
import type { PoolState } from "../pass/pool-state.ts";
import type { HostView, Move } from "./decide.ts";

/** How long `berth hosts --removed` shows an ended instance. */
const KEEP_REMOVED_MS = HOUR_MS;

export function viewHosts(state: PoolState): Map<string, HostView> {
  const views = new Map<string, HostView>();
  for (const [name, { record, profile, ledger }] of state.hosts) {
    if (!record.instance) continue;
    const usable = hostStanding({ ...record, instance: undefined }).state === "READY";
    views.set(name, {
      offer: (usable && profile?.offer) || null,
      busy: ledger.value.holds.length > 0,
      idleSince: ledger.value.idleSince,
      drainedAt: record.instance.drainedAt,
      retired: record.instance.retired || record.removedAt !== null,
      evicted: !!record.agent?.drain?.evict,
    });
  }
  return views;
}

/** Those of the names that are taken by hosts that this pool did not start. */
export async function foreignAmong({ store }: Control, state: PoolState, names: readonly string[]) {
  const unknown = [...new Set(names)].filter((name) => !state.hosts.get(name)?.record.instance);
  const records = (await store.hosts.getMany(unknown)).flatMap((stored) => stored?.value ?? []);
  return new Set(
    records.filter((each) => !each.instance || each.pool !== state.pool).map(({ host }) => host),
  );
}

function moved(host: HostRecord, move: Move, now: number): HostRecord {
  if (!host.instance || host.instance.retired) return host;
  const drainedAt = move === "undrain" ? null : (host.instance.drainedAt ?? now);
  return { ...host, instance: { ...host.instance, drainedAt, retired: move === "retire" } };
}

export async function moveHosts(control: Control, state: PoolState, moves: ReadonlyMap<string, Move>) {
  await mapLimited(moves, ([name, move]) =>
    changeHost(control, name, (host) => moved(host, move, control.now())),
  );
  await refreshHosts(control, state, [...moves.keys()]);
}

/**
 * Marks for ending each instance that is retired and holds nothing. Its ledger is written first, though nothing in
 * it changes: that fails if another pass has put a job there, and makes any pass that is about to do so fail.
 */
export async function releaseRetired(control: Control, state: PoolState, fleet: FleetRecord): Promise<void> {
  const views = viewHosts(state);
  const empty = fleet.groups
    .flatMap(({ instances }) => instances)
    .filter(({ host, released }) => !released && views.get(host)?.retired && !views.get(host)?.busy);
  await writeLedgers(
    control,
    state,
    empty.map(({ host }) => host),
  );
  for (const instance of empty) instance.released = true;
}

async function forget({ store }: Control, state: PoolState, name: string): Promise<void> {
  await store.table.write(
    [],
    [store.profiles.key(name), store.heartbeats.key(name), store.ledgers.key(name)],
  );
  await store.hosts.delete(name);
  state.dropHost(name);
}

/** Enrols the fleet's new instances, and removes the hosts of those that are gone. */
export async function matchHosts(control: Control, state: PoolState, fleet: FleetRecord, sender: string) {
  const now = control.now();
  const instances = fleet.groups.flatMap(({ group, instances }) =>
    instances.map((one) => ({ ...one, group })),
  );
  const fresh = instances.filter(({ host, released }) => !released && !state.hosts.has(host));
  await mapLimited(fresh, ({ host, group }) => {
    const enrolled = newHost({ host, pool: state.pool, sender: sender.replace(HOST_IN_SENDER, host) }, now);
    const record = { ...enrolled, instance: { group, drainedAt: null, retired: false } };
    return control.store.hosts.update(host, (known) => (known ? undefined : record));
  });

  const alive = new Set(instances.map(({ host }) => host));
  const gone = [...state.hosts.values()]
    .map(({ record }) => record)
    .filter(({ host, instance }) => instance && !alive.has(host));
  await mapLimited(gone, async ({ host, removedAt }) => {
    if (removedAt === null) await changeHost(control, host, (before) => ({ ...before, removedAt: now }));
    else if (now - removedAt > KEEP_REMOVED_MS && state.holds(host).length === 0)
      await forget(control, state, host);
  });
  const changed = [...fresh, ...gone.filter(({ removedAt }) => removedAt === null)];
  await refreshHosts(
    control,
    state,
    changed.map(({ host }) => host),
  );
}
