// The accounts that a pool keeps with its provider. Nothing here does I/O.

import type { CapacityReport, CapacityWanted } from "../../events/capacity.ts";
import { VERSION } from "../../events/names.ts";
import { sum } from "../../shared/lists.ts";
import { COST_TOLERANCE } from "../../shared/scheduler/placement/capacity.ts";
import type { BurstSettings, FleetRecord, InstanceGroup } from "../../store/burst-records.ts";
import { charged, restsUntil } from "../../store/instance-groups.ts";

const LOOKS_AFTER_LOWERING = 2;

/** A launch that was under way when it was given up can still yield an instance, which only an answer will show. */
export function needsWatching(group: InstanceGroup): boolean {
  const { loweredAt, answered } = group;
  return charged(group) > 0 || (loweredAt > 0 && answered < loweredAt + LOOKS_AFTER_LOWERING);
}

function leftBy(fleet: FleetRecord, settings: BurstSettings, count: (group: InstanceGroup) => number) {
  const cost = sum(fleet.groups, (group) => count(group) * group.hourlyCost);
  return {
    instances: settings.maxInstances - sum(fleet.groups, count),
    hourlyCost: (settings.maxHourlyCost ?? Infinity) - cost,
  };
}

export function roomLeft(fleet: FleetRecord, settings: BurstSettings) {
  return leftBy(fleet, settings, charged);
}

/** For caps that an operator has lowered. Instances that exist are left to fall idle. */
export function withdrawOverCaps(fleet: FleetRecord, settings: BurstSettings): void {
  const isOver = () => {
    const left = leftBy(fleet, settings, ({ instances, asks }) => instances.length + asks.length);
    return left.instances < 0 || left.hourlyCost < -COST_TOLERANCE;
  };
  for (const { asks } of fleet.groups.toReversed()) while (asks.length > 0 && isOver()) asks.pop();
}

export function fail(group: InstanceGroup, settings: BurstSettings, reason: string, now: number): void {
  group.asks = [];
  if (now >= restsUntil(group, settings))
    group.failure = { at: now, reason, count: (group.failure?.count ?? 0) + 1 };
}

/** `foreign` names belong to hosts that the pool did not start: they count toward the caps and are never touched. */
export function absorb(
  fleet: FleetRecord,
  settings: BurstSettings,
  report: CapacityReport,
  foreign: ReadonlySet<string>,
  now: number,
): void {
  const group = fleet.groups.find((each) => each.group === report.group);
  if (!group || report.sequence <= group.answered || report.sequence > group.sequence) return;
  group.answered = report.sequence;
  const listed = new Set(report.instances);
  const known = new Set(fleet.groups.flatMap(({ instances }) => instances.map(({ host }) => host)));
  group.instances = group.instances.filter(
    ({ host, knownAfter }) => listed.has(host) || report.sequence <= knownAfter,
  );
  const lingering = group.instances.filter(({ released }) => released).length;
  const most = Math.max(listed.size, group.wanted + lingering);
  group.ceiling = report.sequence >= group.loweredAt ? most : Math.max(group.ceiling, listed.size);
  for (const host of listed) {
    if (known.has(host) || foreign.has(host)) continue;
    const askedAt = group.asks.shift();
    // One that nobody asked for is never enrolled, so it can be ended at once.
    const released = askedAt === undefined;
    group.instances.push({
      host,
      askedAt: askedAt ?? now,
      knownAfter: group.sequence,
      readyAt: null,
      released,
    });
  }
  if (report.unavailable !== null && group.asks.length > 0) fail(group, settings, report.unavailable, now);
}

export function releasedOf({ instances }: InstanceGroup): string[] {
  return instances.filter(({ released }) => released).map(({ host }) => host);
}

export function wantedOf(group: InstanceGroup): number {
  return group.instances.length - releasedOf(group).length + group.asks.length;
}

/** Numbers the group's next notice. */
export function advance(group: InstanceGroup): void {
  const wanted = wantedOf(group);
  group.sequence += 1;
  if (wanted < group.wanted) group.loweredAt = group.sequence;
  group.wanted = wanted;
  group.ceiling = charged(group);
}

export function noticeOf(pool: string, provider: string, group: InstanceGroup): CapacityWanted {
  return {
    version: VERSION,
    provider,
    pool,
    group: group.group,
    sequence: group.sequence,
    release: releasedOf(group),
    instances: group.wanted,
    shape: group.shape,
    askedAt: group.asks[0] ?? null,
  };
}
