import type { FreeResources } from "./free-resources.ts";
import type { HostIndex } from "./host-index.ts";
import { allowsHost, type JobRequest } from "./request.ts";

/** Hosts in the same state. */
export interface HostGroup {
  free: FreeResources;
  /** In order of name. */
  hosts: readonly string[];
}

/** The hosts that one job may use. */
export interface EligibleHosts {
  hostIndex: HostIndex;
  request: JobRequest;
  /** For hosts where room is kept for another job, the part of what is free that this job may use. */
  limits: ReadonlyMap<string, FreeResources>;
}

const NO_LIMITS: EligibleHosts["limits"] = new Map();

export function eligibleHosts(
  hostIndex: HostIndex,
  request: JobRequest,
  limits: EligibleHosts["limits"] = NO_LIMITS,
): EligibleHosts {
  return { hostIndex, request, limits };
}

export function freeFor({ hostIndex, limits }: EligibleHosts, host: string): FreeResources | undefined {
  return limits.get(host) ?? hostIndex.freeOf(host);
}

/** The allowed hosts that are looked at one by one, because the job names them or they have a limit. */
export function namedHosts({ request, limits }: EligibleHosts): string[] {
  if (request.hosts === null && limits.size === 0) return [];
  return [...(request.hosts ?? limits.keys())].filter((host) => allowsHost(request, host));
}

/** Whether the host is allowed and is just like the others in its group of the index. */
export function isGrouped({ request, limits }: EligibleHosts, host: string): boolean {
  return request.hosts === null && !limits.has(host) && !request.excludeHosts.has(host);
}

/** In no particular order. Groups that fail `isWanted` may be left out, which saves looking at their hosts. */
export function* groupsOf(
  eligible: EligibleHosts,
  isWanted?: (free: FreeResources) => boolean,
): Generator<HostGroup> {
  for (const host of namedHosts(eligible)) {
    const free = freeFor(eligible, host);
    if (free) yield { free, hosts: [host] };
  }
  if (eligible.request.hosts !== null) return;
  if (eligible.limits.size + eligible.request.excludeHosts.size === 0) yield* eligible.hostIndex.groups();
  else {
    for (const group of eligible.hostIndex.groups()) {
      if (isWanted && !isWanted(group.free)) continue;
      const hosts = group.hosts.filter((host) => isGrouped(eligible, host));
      if (hosts.length > 0) yield { free: group.free, hosts };
    }
  }
}
