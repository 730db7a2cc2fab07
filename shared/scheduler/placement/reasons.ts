import { cached, sum } from "../../lists.ts";
import { plural, printable } from "../../text.ts";
import { admits, fits, hasLabel, suits } from "./fit.ts";
import type { Fleet } from "./fleet.ts";
import { capacityFor } from "./gang.ts";
import type { Demand, Need } from "./need.ts";
import type { Room } from "./room.ts";
import { describeNeed, describeShortage, listed, measuresOf, onOneNode } from "./shortage.ts";
import { type Lot, lotsOf, type Site, siteOf } from "./site.ts";

const MAX_NAMES = 8;

export function someOf(names: Iterable<string>): string {
  const all = [...new Set(names)].map(printable);
  return listed(
    all.length > MAX_NAMES ? [...all.slice(0, MAX_NAMES), `${all.length - MAX_NAMES} more`] : all,
  );
}

function nameOf({ hosts }: Lot): string {
  return hosts[0] ?? "";
}

/** Ties go to the first host by name, so that a reason does not depend on the order of the list. */
function lowest(lots: readonly Lot[], rank: (room: Room) => number): Lot | undefined {
  let best: Lot | undefined;
  let bestRank = Number.POSITIVE_INFINITY;
  for (const lot of lots) {
    const value = rank(lot.room);
    if (best && (value > bestRank || (value === bestRank && nameOf(lot) > nameOf(best)))) continue;
    best = lot;
    bestRank = value;
  }
  return best;
}

function hostsIn(lots: readonly Lot[]): number {
  return sum(lots, (lot) => lot.hosts.length);
}

function unsuited(lots: readonly Lot[], need: Need): string {
  const none = `none of ${plural(hostsIn(lots), "host")}`;
  const label = need.labels.find((it) => !lots.some(({ room }) => hasLabel(room.layout, it)));
  if (label) return `needs the label ${printable(label.join("="))}; ${none} has it`;
  const driver = need.drivers.find((it) => !lots.some(({ room }) => room.layout.drivers.includes(it)));
  if (driver !== undefined) return `needs the ${printable(driver)} driver; ${none} has it`;
  const wants = [
    ...need.labels.map((it) => `the label ${printable(it.join("="))}`),
    ...need.drivers.map((it) => `the ${printable(it)} driver`),
    ...(need.resources.cpus === 0 ? ["zero-CPU jobs allowed"] : []),
  ];
  return `needs a host with ${listed(wants)}; ${none} has that`;
}

function unadmitted(lots: readonly Lot[], need: Need): string {
  const lot = lowest(lots, (room) => room.jobs + (room.owner === "nobody" ? 0 : Number.MAX_SAFE_INTEGER));
  if (lot?.room.owner !== "nobody")
    return `needs a host; other jobs have the whole of ${hostsIn(lots)} of ${hostsIn(lots)}`;
  const { jobs, layout } = lot.room;
  if (need.whole !== "no" && jobs > 0)
    return `needs a whole host; the fewest jobs on one is ${jobs}, on ${nameOf(lot)}`;
  return `needs a job slot; ${nameOf(lot)} holds ${plural(jobs, "job")}, and its limit is ${layout.policy.maxJobs}`;
}

/** What one set of rules leaves of the fleet. Many classes share it, so the fleet is read once for them all. */
interface Survey {
  lots: Lot[];
  suited: Lot[];
  admitting: Lot[];
  /** The lot with the most free, by measure. */
  leaders: Map<string, Lot | undefined>;
}

/** Says why demands do not fit a fleet, which is of hosts as they are or, if `idle`, as they are when empty. */
export class Reasons {
  private readonly surveys = new Map<string, Survey>();
  private version = -1;
  private readonly fleet: Fleet;
  private readonly idle: boolean;

  constructor(fleet: Fleet, idle: boolean) {
    this.fleet = fleet;
    this.idle = idle;
  }

  private survey(site: Site, need: Need): Survey {
    if (this.version !== this.fleet.version) this.surveys.clear();
    this.version = this.fleet.version;
    const { hosts, excludeHosts } = site.demand;
    const { labels, drivers, whole, strict, resources } = need;
    const key = JSON.stringify([
      hosts && [...hosts],
      [...excludeHosts],
      labels,
      drivers,
      whole,
      strict,
      resources.cpus === 0,
    ]);
    return cached(this.surveys, key, () => {
      const lots = [...lotsOf(site)];
      const suited = lots.filter(({ room }) => suits(room.layout, need));
      return { lots, suited, admitting: suited.filter(({ room }) => admits(room, need)), leaders: new Map() };
    });
  }

  private models(lots: readonly Lot[], need: Need): string {
    const devices = lots.flatMap(({ room }) => (need.resources.mig ? room.mig : room.gpus));
    const names = devices.map(({ model, profile }) => (profile === null ? model : `${profile} on ${model}`));
    return names.length > 0 ? ` (there are: ${someOf(names.sort())})` : "";
  }

  private forMember(site: Site, need: Need): string {
    const { lots, suited, admitting, leaders } = this.survey(site, need);
    if (lots.length === 0) {
      const { hosts, excludeHosts } = site.demand;
      if (hosts) return `may run only on ${someOf(hosts)}; the pool has no such host that the job allows`;
      return `excludes every host of the pool: ${someOf(excludeHosts)}`;
    }
    if (suited.length === 0) return unsuited(lots, need);
    let closest: Lot | undefined;
    for (const [at, measure] of measuresOf(need).entries()) {
      const leader = cached(leaders, measure.key, () => lowest(admitting, (room) => -measure.free(room)));
      if (!leader) break;
      const free = measure.free(leader.room);
      if (measure.asked(leader.room) > 0) closest ??= leader;
      if (free >= measure.asked(leader.room)) continue;
      const asked = `needs ${measure.phrase(leader.room)}${onOneNode(need)}`;
      if (this.idle && free === 0 && at < need.devices.length)
        return `${asked}; the most on any host is 0${this.models(admitting, need)}`;
      return `${asked}; the most ${this.idle ? "on any host" : "free"} is ${measure.figure(free)}, on ${nameOf(leader)}`;
    }
    if (!closest) return unadmitted(suited, need);
    const shortage = describeShortage(need, closest.room, nameOf(closest), this.idle ? "" : " free");
    return `needs ${describeNeed(need, closest.room)}; no host has all of it: ${shortage}`;
  }

  /** For a demand that does not fit. */
  explain(demand: Demand): string {
    const site = siteOf(this.fleet, demand);
    const [first] = demand.parts;
    if (first && demand.members === 1) return this.forMember(site, first.need);
    const now = this.idle ? "the pool has room for" : "there is room for";
    for (const { need, ranks } of demand.parts) {
      const lot = this.fleet.holds(need)
        ? lowest(this.survey(site, need).admitting, (room) => Number(!fits(room, need)))
        : undefined;
      if (!lot || !fits(lot.room, need))
        return `${ranks.length} of its ${demand.members} members each ${this.forMember(site, need)}`;
      const capacity = capacityFor(site, need, ranks.length);
      const count = plural(ranks.length, demand.distinctHosts ? "host" : "member");
      if (capacity < ranks.length)
        return `needs ${count} with ${describeNeed(need, lot.room)} each; ${now} ${capacity}`;
    }
    const apart = demand.distinctHosts ? ", each on a host of its own" : "";
    return `needs ${demand.members} members at once${apart}; ${now} each of its ${plural(demand.parts.length, "shape")} alone, but not for all together`;
  }
}
