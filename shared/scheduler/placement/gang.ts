import TinyQueue from "tinyqueue";
import { compareText } from "../../lists.ts";
import { fits, mostCopies } from "./fit.ts";
import type { Candidate } from "./fleet.ts";
import { matchHosts, type Outcome, type Seat, searchSeats } from "./gang-search.ts";
import type { Need } from "./need.ts";
import { bestTake, costIn, type Policy } from "./policy.ts";
import type { Room } from "./room.ts";
import { isGrouped, lotsOf, namedHosts, roomAt, type Site } from "./site.ts";
import { after } from "./take.ts";

/** How many members of one shape the site could hold at most, counted no further than `enough`. */
export function capacityFor(site: Site, need: Need, enough: number): number {
  let count = 0;
  for (const { room, hosts } of lotsOf(site)) {
    count += hosts.length * (site.demand.distinctHosts ? Number(fits(room, need)) : mostCopies(room, need));
    if (count >= enough) break;
  }
  return count;
}

/** Gives each member in turn the host that the policy likes best. */
function seatGreedily(site: Site, policy: Policy): Seat[] | null {
  const { fleet, demand } = site;
  const seats: Seat[] = [];
  const used = new Map<string, Room>();
  for (const { need, ranks } of demand.parts) {
    const singles = new TinyQueue<Candidate>([], (a, b) => a.cost - b.cost || compareText(a.host, b.host));
    const offer = (host: string) => {
      const room = used.get(host) ?? roomAt(site, host);
      if (!room || (demand.distinctHosts && used.has(host))) return;
      const cost = costIn(room, need, policy);
      if (cost < Number.POSITIVE_INFINITY) singles.push({ host, cost });
    };
    for (const host of new Set([...used.keys(), ...namedHosts(site)])) offer(host);
    const grouped = demand.hosts === null ? fleet.ranked(need, policy) : undefined;
    try {
      let next = grouped?.next().value;
      for (const rank of ranks) {
        while (next && (used.has(next.host) || !isGrouped(site, next.host))) next = grouped?.next().value;
        const single = singles.peek();
        const host = (single && (!next || single.cost <= next.cost) ? singles.pop() : next)?.host;
        const room = host === undefined ? undefined : (used.get(host) ?? roomAt(site, host));
        if (host === undefined || !room) return null;
        const take = bestTake(room, need, policy);
        seats.push({ host, take, rank });
        if (seats.length === demand.members) break;
        used.set(host, after(room, take));
        offer(host);
      }
    } finally {
      grouped?.return(undefined);
    }
  }
  return seats;
}

/** Seats every member or none, and changes nothing. Takes on one host are to be applied in their order. */
export function seat(site: Site, policy: Policy): Outcome {
  const { fleet, demand } = site;
  if (demand.hosts === null && !demand.parts.every(({ need }) => fleet.holds(need))) return "no fit";
  if (demand.members === 1) return seatGreedily(site, policy) ?? "no fit";
  if (demand.parts.some(({ need, ranks }) => capacityFor(site, need, ranks.length) < ranks.length))
    return "no fit";
  return seatGreedily(site, policy) ?? (demand.distinctHosts ? matchHosts(site, policy) : searchSeats(site));
}
