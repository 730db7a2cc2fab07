import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { totalmem } from "node:os";
import { CapacityWanted, type InstanceShape } from "../../events/capacity.ts";
import { PROVIDERS, providerPattern, providerSource } from "../../events/routing.ts";
import { type Provided, serveCapacity } from "../../functions/index.ts";
import { formatIdList, parseIdList } from "../../shared/id-list.ts";
import { sum } from "../../shared/lists.ts";
import type { Log } from "../../shared/log.ts";
import { tryLock } from "../../shared/system/lock.ts";
import { readProcFile } from "../../shared/system/proc.ts";
import { plural } from "../../shared/text.ts";
import { formatSize } from "../../shared/units.ts";
import { exactSize } from "../../shared/written-values.ts";
import type { Store } from "../../store/store.ts";
import { programPath, runningProcess, startDaemon, stopDaemon } from "./daemons.ts";
import { hostPaths, type LocalHost, localHosts, writeHost } from "./hosts.ts";
import type { BusEvent } from "./services/bus.ts";
import { matches } from "./services/event-pattern.ts";
import { type LocalState, pathsIn } from "./state.ts";

function ownCpus(): number[] {
  return parseIdList(
    /^Cpus_allowed_list:\s*(\S+)/m.exec(readProcFile(process.pid, "status") ?? "")?.[1] ?? "0",
  );
}

/**
 * Returns the CPUs for one more instance, or why there are none. It takes the highest ids, which other hosts
 * are least likely to use.
 */
function chooseCpus(home: string, shape: InstanceShape): number[] | string {
  const others = localHosts(home).flatMap(({ instance }) => instance ?? []);
  const free = ownCpus().filter((id) => !others.some(({ cpus }) => cpus.includes(id)));
  const freeBytes = totalmem() - sum(others, ({ memoryBytes }) => memoryBytes);
  if (shape.gpus > 0) return "the local provider gives out no GPUs";
  if (shape.cpus > free.length) return `this machine has ${plural(free.length, "CPU")} left for instances`;
  if (shape.memoryBytes > freeBytes) return `this machine has ${formatSize(freeBytes)} left for instances`;
  return free.slice(-shape.cpus);
}

function newInstance({ pool, group, shape }: CapacityWanted, cpus: number[]): LocalHost {
  const { memoryBytes, labels } = shape;
  return {
    version: 1,
    name: `${group.slice(0, 100)}-${randomBytes(4).toString("hex")}`,
    pool,
    primary: false,
    managed: false,
    instance: { group, cpus, memoryBytes },
    settings: {
      host: { labels },
      cpus: { offer: formatIdList(cpus) },
      memory: { offer: exactSize(memoryBytes) },
      gpus: { discover: false },
    },
  };
}

export interface ProviderOptions {
  home: string;
  state: LocalState;
  store: Store;
  answer(source: string, event: { type: string; detail: unknown }): Promise<void>;
  log: Log;
}

/** A provider whose instances are agents on this machine. */
export class LocalProvider {
  /**
   * One notice is kept for each pool and group. That is enough, because the table has the latest desired
   * state.
   */
  private readonly waiting = new Map<string, CapacityWanted>();
  private working = false;

  constructor(private readonly options: ProviderOptions) {}

  take(event: BusEvent): void {
    if (!matches(providerPattern(PROVIDERS.local), event)) return;
    const notice = CapacityWanted.safeParse(event.detail).data;
    if (notice) this.waiting.set(`${notice.pool} ${notice.group}`, notice);
    if (!this.working) void this.work();
  }

  private async work(): Promise<void> {
    this.working = true;
    for (const [key, notice] of this.waiting) {
      this.waiting.delete(key);
      await this.serve(notice).catch((err: unknown) =>
        this.options.log.error({ err }, "the provider failed"),
      );
    }
    this.working = false;
  }

  private async serve(notice: CapacityWanted): Promise<void> {
    const { home, store, answer } = this.options;
    // The lock stops an agent from being started during `berth local down`, and left behind. The next tick
    // asks again.
    const unlock = tryLock(pathsIn(home).locks.change);
    if (!unlock) return;
    const event = await serveCapacity(store, notice, (wanted) => this.provide(wanted)).finally(unlock);
    if (event) await answer(providerSource(notice.pool), event);
  }

  private async provide(wanted: CapacityWanted): Promise<Provided> {
    const { home, state } = this.options;
    const instances = () =>
      localHosts(home).filter(
        ({ pool, instance }) => pool === wanted.pool && instance?.group === wanted.group,
      );
    for (const { name } of instances().filter(({ name }) => wanted.release.includes(name))) {
      const { agent, directory } = hostPaths(home, name);
      await stopDaemon(agent);
      rmSync(directory, { recursive: true, force: true });
    }
    let unavailable: string | null = null;
    while (unavailable === null && instances().length < wanted.instances) {
      const cpus = chooseCpus(home, wanted.shape);
      if (typeof cpus === "string") unavailable = cpus;
      else writeHost(home, state, newInstance(wanted, cpus));
    }
    for (const host of instances()) {
      const { agent, config } = hostPaths(home, host.name);
      if (runningProcess(agent)) continue;
      writeHost(home, state, host);
      startDaemon(agent, [programPath("berth-agent"), "run", "--config", config]);
    }
    return { instances: instances().map(({ name }) => name), unavailable };
  }
}
