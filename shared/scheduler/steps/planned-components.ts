import { cached, firstPassing } from "../../lists.ts";
import { selectComponents } from "../placement/components/select.ts";
import type { FreeResources } from "../placement/free-resources.ts";
import { pack } from "../placement/policy.ts";
import type { Host } from "../placement/pool-hosts.ts";
import type { JobRequest, MemberRequest } from "../placement/request.ts";
import { endedBy, freeOnceEnded } from "./availability.ts";

/** By when jobs have ended: all those that are due by `at`, and on each host so many that have no time limit. */
interface Moment {
  at: number;
  unlimited: number;
}

function momentsOf(hosts: readonly Host[]): Moment[] {
  const ends = new Set([Number.NEGATIVE_INFINITY]);
  let mostUnlimited = 0;
  for (const { allocations } of hosts) {
    let unlimited = 0;
    for (const { endsAt } of allocations) {
      if (endsAt === null) unlimited++;
      else ends.add(endsAt);
    }
    mostUnlimited = Math.max(mostUnlimited, unlimited);
  }
  return [
    ...[...ends].sort((a, b) => a - b).map((at) => ({ at, unlimited: 0 })),
    ...Array.from({ length: mostUnlimited }, (_, n) => ({ at: Number.MAX_VALUE, unlimited: n + 1 })),
  ];
}

function assignAt(hosts: readonly Host[], request: JobRequest, { at, unlimited }: Moment) {
  const states = new Map<string, { free: FreeResources; cost: number }>();
  for (const host of hosts) {
    const ended = Math.min(host.allocations.length, endedBy(host, at) + unlimited);
    // The hosts that wait for the fewest jobs are best, and of those the ones with most free already.
    const cost = ended - host.free.threads / (host.free.layout.threads + 1);
    states.set(host.name, { free: freeOnceEnded(host, ended), cost });
  }
  return selectComponents(request, {
    groups: [...states].map(([name, { free }]) => ({ free, hosts: [name] })),
    freeOf: (name) => states.get(name)?.free,
    costOf: ({ hosts: [name = ""] }) => states.get(name)?.cost ?? 0,
    policy: pack,
    fewest: true,
  });
}

/** The members that the hosts would take at the first moment at which they have room for all of the job. */
export function assignComponents(
  hosts: readonly Host[],
  request: JobRequest,
): Map<string, MemberRequest[]> | null {
  const moments = momentsOf(hosts);
  const found = new Map<number, ReturnType<typeof assignAt>>();
  const tryMoment = (n: number) =>
    cached(found, n, () => (moments[n] ? assignAt(hosts, request, moments[n]) : "no fit"));
  const selections = tryMoment(firstPassing(moments.length, (n) => Array.isArray(tryMoment(n))));
  if (!Array.isArray(selections)) return null;
  const membersByHost = new Map<string, MemberRequest[]>();
  for (const { host, selected } of selections) cached(membersByHost, host, () => []).push(selected.member);
  return membersByHost;
}
