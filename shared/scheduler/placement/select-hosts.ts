import TinyQueue from "tinyqueue";
import { compareText, rememberingLast } from "../../lists.ts";
import { componentsOf } from "./components/request.ts";
import { selectComponents, shareOf } from "./components/select.ts";
import { type EligibleHosts, freeFor, groupsOf, isGrouped, namedHosts } from "./eligible-hosts.ts";
import { fits, mostCopies } from "./fit.ts";
import type { FreeResources } from "./free-resources.ts";
import { type MemberSelection, matchHosts, type SearchResult, searchHosts } from "./gang-search.ts";
import type { CostedHost } from "./host-index.ts";
import { costIn, type Policy, selectCheapest } from "./policy.ts";
import type { MemberRequest } from "./request.ts";
import { freeAfter } from "./select-resources.ts";

/** At most how many such members the hosts could take. Counting stops at `enough`. */
export function capacityFor(eligible: EligibleHosts, member: MemberRequest, enough: number): number {
  let count = 0;
  for (const { free, hosts } of groupsOf(eligible, (free) => fits(free, member))) {
    count +=
      hosts.length * (eligible.request.distinctHosts ? Number(fits(free, member)) : mostCopies(free, member));
    if (count >= enough) break;
  }
  return count;
}

/** Gives each member in turn the host that the policy likes best. */
function selectGreedily(eligible: EligibleHosts, policy: Policy): MemberSelection[] | null {
  const { hostIndex, request } = eligible;
  const selections: MemberSelection[] = [];
  /** What is left on each host that has a member. It is null if the host may take no other. */
  const used = new Map<string, FreeResources | null>();
  const freeOn = (host: string) => (used.has(host) ? used.get(host) : freeFor(eligible, host));
  for (const { member, ranks } of request.memberGroups) {
    const selectOn = rememberingLast((free: FreeResources) => selectCheapest(free, member, policy));
    const individual = new TinyQueue<CostedHost>(
      [],
      (a, b) => a.cost - b.cost || compareText(a.host, b.host),
    );
    const consider = (host: string) => {
      const free = freeOn(host);
      if (!free) return;
      const cost = costIn(free, member, policy);
      if (cost < Number.POSITIVE_INFINITY) individual.push({ host, cost });
    };
    for (const host of used.keys()) consider(host);
    for (const host of namedHosts(eligible)) if (!used.has(host)) consider(host);
    const grouped = request.hosts === null ? hostIndex.ranked(member, policy) : undefined;
    try {
      let next = grouped?.next().value;
      for (const rank of ranks) {
        while (next && (used.has(next.host) || !isGrouped(eligible, next.host))) next = grouped?.next().value;
        const best = individual.peek();
        const host = (best && (!next || best.cost <= next.cost) ? individual.pop() : next)?.host;
        const free = host === undefined ? undefined : freeOn(host);
        if (host === undefined || !free) return null;
        const selected = selectOn(free);
        selections.push({ host, selected, rank });
        if (selections.length === request.memberCount) break;
        used.set(host, request.distinctHosts ? null : freeAfter(free, selected));
        consider(host);
      }
    } finally {
      grouped?.return(undefined);
    }
  }
  return selections;
}

/**
 * Most jobs that could spill over hosts fit on one. They are placed as plain jobs are, in a time that does not
 * grow with the pool. Null means that the full search must decide.
 */
function selectOneHost(eligible: EligibleHosts, policy: Policy): SearchResult | null {
  const [only, second] = componentsOf(eligible.request);
  const request = only?.preferred[0] ?? only?.required[0];
  if (!only || !request || second) return null;
  const isOnlyChoice = only.preferred.length + only.required.length === 1;
  if (isOnlyChoice && !eligible.hostIndex.anyFits(request.smallest)) return "no fit";
  const { hosts, component, required, choice, demand } = request;
  if (hosts.least > 1 || component.mostHosts || required.size + choice.counts.length > 0) return null;
  const [slots = 0, gpus = 0] = demand;
  const member = request.memberFor(slots || 1, gpus);
  const found = selectHosts({ ...eligible, request: request.asJob(member) }, policy);
  if (!Array.isArray(found)) return null;
  return found.map((selection) => ({ ...selection, share: shareOf(request, slots || 1, member) }));
}

function selectForComponents(eligible: EligibleHosts, policy: Policy): SearchResult {
  return (
    selectOneHost(eligible, policy) ??
    selectComponents(eligible.request, {
      groups: [...groupsOf(eligible)],
      freeOf: (host) => freeFor(eligible, host),
      costOf: ({ free }, member) => costIn(free, member, policy),
      policy,
      fewest: false,
    })
  );
}

/**
 * Finds a host for every member or for none, and changes nothing. Each selection assumes that the earlier
 * ones on its host have been applied.
 */
export function selectHosts(eligible: EligibleHosts, policy: Policy): SearchResult {
  const { hostIndex, request } = eligible;
  if (request.components) return selectForComponents(eligible, policy);
  if (request.hosts === null && !request.memberGroups.every(({ member }) => hostIndex.anyFits(member)))
    return "no fit";
  if (request.memberCount === 1) return selectGreedily(eligible, policy) ?? "no fit";
  if (
    request.memberGroups.some(
      ({ member, ranks }) => capacityFor(eligible, member, ranks.length) < ranks.length,
    )
  )
    return "no fit";
  return (
    selectGreedily(eligible, policy) ??
    (request.distinctHosts ? matchHosts(eligible, policy) : searchHosts(eligible))
  );
}
