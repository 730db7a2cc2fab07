import { rmSync } from "node:fs";
import { BerthClient } from "../../client/client.ts";
import { PretendHardware } from "../../events/agent-config/pretend.ts";
import { DEFAULT_POOL } from "../../events/job-spec.ts";
import { InputError } from "../../shared/input-error.ts";
import { plural } from "../../shared/text.ts";
import type { Store } from "../../store/store.ts";
import { addOrChangeHost } from "./agents.ts";
import { stopDaemon } from "./daemons.ts";
import { hostPaths, localHosts } from "./hosts.ts";
import type { LocalState } from "./state.ts";
import { jobsOn } from "./table-access.ts";

/** A field that is left out keeps its present value. */
export interface PretendHosts {
  count?: number;
  hardware?: PretendHardware;
}

async function removeIdleHosts(home: string, store: Store, names: readonly string[]): Promise<void> {
  for (const name of names) {
    const jobs = await jobsOn(store, [name]);
    if (jobs > 0) {
      throw new InputError(
        `cannot remove ${name}, which has ${plural(jobs, "job")}; "berth queue --host ${name}" lists what to cancel or wait for`,
      );
    }
  }
  const client = BerthClient.connect({ home });
  await Promise.all(names.map((name) => client.removeHost(name))).finally(() => client.close());
  for (const name of names) {
    const { agent, directory } = hostPaths(home, name);
    await stopDaemon(agent);
    rmSync(directory, { recursive: true, force: true });
  }
}

/** Adds, changes or removes the hosts named pretend-1, pretend-2 and so on. The caller holds the lock. */
export async function setPretendHosts(
  home: string,
  state: LocalState,
  store: Store,
  { count, hardware }: PretendHosts,
): Promise<void> {
  const existing = localHosts(home).filter(({ name, pretend }) => pretend && /^pretend-\d+$/.test(name));
  const existingNames = existing.map(({ name }) => name);
  const names =
    count === undefined && existing.length > 0
      ? existingNames
      : Array.from({ length: count ?? 1 }, (_, index) => `pretend-${index + 1}`);
  const surplus = existingNames.filter((name) => !names.includes(name));
  await removeIdleHosts(home, store, surplus);

  const placing = names.map((name) => {
    const host = existing.find((each) => each.name === name);
    const pretend = hardware ?? (host ?? existing[0])?.pretend ?? PretendHardware.parse({});
    const fresh = {
      version: 1,
      name,
      pool: DEFAULT_POOL,
      primary: false,
      managed: true,
      settings: {},
    } as const;
    return addOrChangeHost(home, state, store, { ...(host ?? fresh), pretend });
  });
  // After a failure the caller may stop the cluster, and an agent that started later would be left behind.
  await Promise.allSettled(placing);
  await Promise.all(placing);
}
