import type { Fleet } from "./fleet.ts";
import { allowsHost, type Demand } from "./need.ts";
import type { Room } from "./room.ts";

/** Hosts in one state. */
export interface Lot {
  room: Room;
  /** In order of name. */
  hosts: readonly string[];
}

/** A fleet as one job may use it: only the hosts it allows, and on some of them less than is free. */
export interface Site {
  fleet: Fleet;
  demand: Demand;
  /** Rooms that stand in for the fleet's. */
  limits: ReadonlyMap<string, Room>;
}

export function siteOf(fleet: Fleet, demand: Demand, limits: Site["limits"] = new Map()): Site {
  return { fleet, demand, limits };
}

export function roomAt({ fleet, limits }: Site, host: string): Room | undefined {
  return limits.get(host) ?? fleet.roomOf(host);
}

/** The allowed hosts that are taken one by one, and not from the fleet's groups. */
export function namedHosts({ demand, limits }: Site): string[] {
  return [...(demand.hosts ?? limits.keys())].filter((host) => allowsHost(demand, host));
}

export function isGrouped({ demand, limits }: Site, host: string): boolean {
  return demand.hosts === null && !limits.has(host) && !demand.excludeHosts.has(host);
}

/** In no particular order. */
export function* lotsOf(site: Site): Generator<Lot> {
  for (const host of namedHosts(site)) {
    const room = roomAt(site, host);
    if (room) yield { room, hosts: [host] };
  }
  if (site.demand.hosts !== null) return;
  if (site.limits.size + site.demand.excludeHosts.size === 0) yield* site.fleet.groups();
  else {
    for (const group of site.fleet.groups()) {
      const hosts = group.hosts.filter((host) => isGrouped(site, host));
      if (hosts.length > 0) yield { room: group.room, hosts };
    }
  }
}
