import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Connection } from "../../events/connection.ts";
import { InputError } from "../../shared/input-error.ts";
import { formatDuration, MINUTE_MS } from "../../shared/units.ts";
import { enrolHost } from "../../store/enrolment.ts";
import { hostState } from "../../store/host-records.ts";
import { PoolRecord } from "../../store/pool-records.ts";
import type { Store } from "../../store/store.ts";
import { programPath, runningProcess, startDaemon, stopDaemon } from "./daemons.ts";
import { hostConnection, hostPaths, type LocalHost, localHosts, writeHost } from "./hosts.ts";
import { keyIdOf } from "./keys.ts";
import type { LocalState } from "./state.ts";

const REPORT_WITHIN_MS = 2 * MINUTE_MS;

/** Records a host, and its pool if that is new. Gives the connection that its agent needs. */
export async function enrol(
  store: Store,
  state: LocalState,
  host: string,
  pool: string,
): Promise<Connection> {
  await store.pools.update(pool, (known) => (known ? undefined : PoolRecord.parse({ pool })));
  await enrolHost(store, { host, pool, sender: keyIdOf({ role: "host", name: host }) }, Date.now());
  return hostConnection(state, host);
}

/** The table may still say READY from before a restart, so only a report sent since `since` counts. */
async function hasReported(store: Store, host: string, since: number): Promise<boolean> {
  const [record, heartbeat] = await Promise.all([store.hosts.get(host), store.heartbeats.get(host)]);
  if (!record || !heartbeat || heartbeat.value.at < since) return false;
  return ["READY", "DRAINED"].includes(hostState(record.value).state);
}

/** Starts the host's agent unless it runs already, and returns once the cluster has heard from it. */
export async function ensureAgent(home: string, store: Store, { name }: LocalHost): Promise<void> {
  const { agent, config } = hostPaths(home, name);
  const since = Date.now();
  const started = runningProcess(agent)
    ? null
    : startDaemon(agent, [programPath("berth-agent"), "run", "--config", config]);
  const failure = (what: string) =>
    new Error(`the agent of ${name} ${what}; see ${agent.log}\n${started?.logTail() ?? ""}`.trim());
  const deadline = performance.now() + REPORT_WITHIN_MS;
  while (!(await hasReported(store, name, started ? since : 0))) {
    if (!runningProcess(agent)) throw failure("stopped as it started");
    if (performance.now() > deadline)
      throw failure(`did not report within ${formatDuration(REPORT_WITHIN_MS)}`);
    await sleep(25);
  }
}

/** Adds a host or changes it, restarting its agent if it must. The caller holds the lock. */
export async function addOrChangeHost(
  home: string,
  state: LocalState,
  store: Store,
  host: LocalHost,
): Promise<void> {
  const before = localHosts(home).find(({ name }) => name === host.name);
  // A host cannot change kind, because its jobs and queued commands name CPUs and GPUs that the other kind
  // lacks.
  if (before && !before.pretend !== !host.pretend) {
    const kind = before.pretend ? "pretend" : "real";
    throw new InputError(`${host.name} is a ${kind} host, and stays one; give the new host another name`);
  }
  await enrol(store, state, host.name, host.pool);
  if (!isDeepStrictEqual(before, host)) await stopDaemon(hostPaths(home, host.name).agent);
  writeHost(home, state, host);
  if (host.managed) await ensureAgent(home, store, host);
}

/** Stops every agent. Their jobs keep running. */
export async function stopAgents(home: string): Promise<void> {
  await Promise.all(localHosts(home).map(({ name }) => stopDaemon(hostPaths(home, name).agent)));
}
