import type { CapacityReport } from "../../events/capacity.ts";
import { VERSION } from "../../events/names.ts";
import type { Notice } from "../../events/notices.ts";
import { copyOf, isSame } from "../../shared/plain-data.ts";
import type { BurstSettings, InstanceGroup } from "../../store/burst-records.ts";
import { adoptSettings } from "../../store/instance-groups.ts";
import { Conflict } from "../../store/items.ts";
import type { Control } from "../control.ts";
import type { PoolState } from "../pass/pool-state.ts";
import { decide, type WaitingJob } from "./decide.ts";
import { absorb, advance, needsWatching, noticeOf, releasedOf, wantedOf } from "./fleet.ts";
import { foreignAmong, matchHosts, moveHosts, releaseRetired, viewHosts } from "./instance-hosts.ts";

function waitingJobs(state: PoolState): WaitingJob[] {
  return [...state.pending].flatMap(([key, row]) => {
    const count = state.startable.get(key);
    return count ? [{ ...row, key, count }] : [];
  });
}

function noticesOf(pool: string, provider: string, group: InstanceGroup): Notice[] {
  const idle = releasedOf(group).map((host): Notice => {
    return { type: "Host Idle", detail: { version: VERSION, provider, pool, group: group.group, host } };
  });
  return [{ type: "Capacity Wanted", detail: noticeOf(pool, provider, group) }, ...idle];
}

/**
 * Takes in the provider's answers, decides, writes the fleet down, and only then tells the provider.
 * Each tick tells it again, which makes up for any message that was lost.
 */
export async function burst(
  control: Control,
  state: PoolState,
  settings: BurstSettings,
  { reports, ticked }: { reports: readonly CapacityReport[]; ticked: boolean },
): Promise<void> {
  const { pool } = state;
  const now = control.now();
  const stored = (await control.store.fleets.get(pool)) ?? { value: { groups: [] }, rev: 0 };
  const fleet = copyOf(stored.value);
  adoptSettings(fleet, settings);
  const foreign = await foreignAmong(
    control,
    state,
    reports.flatMap(({ instances }) => instances),
  );
  for (const report of reports) absorb(fleet, settings, report, foreign, now);

  const hosts = viewHosts(state);
  const { moves, outlook } = decide(fleet, { settings, hosts, jobs: waitingJobs(state), now, ticked });
  await moveHosts(control, state, moves);
  await releaseRetired(control, state, fleet);

  const told = new Set(stored.value.groups.flatMap(releasedOf));
  const hasNews = (group: InstanceGroup) =>
    wantedOf(group) !== group.wanted || releasedOf(group).some((host) => !told.has(host));
  const telling = fleet.groups.filter((group) => hasNews(group) || (ticked && needsWatching(group)));
  for (const group of telling) advance(group);
  if (!isSame(fleet, stored.value) && !(await control.store.fleets.swap(pool, fleet, stored.rev)))
    throw new Conflict(`another pass has written the fleet of pool ${pool}`);

  await matchHosts(control, state, fleet, settings.sender);
  state.outlook = outlook;
  if (telling.length === 0) return;
  await control.bus
    .publish(telling.flatMap((group) => noticesOf(pool, settings.provider, group)))
    .catch((err: unknown) => control.log.warn({ err, pool }, "capacity events not published"));
}
