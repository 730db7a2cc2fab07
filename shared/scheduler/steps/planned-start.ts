import TinyQueue from "tinyqueue";
import { cached, compareText } from "../../lists.ts";
import { HOUR_MS } from "../../units.ts";
import type { QueuedJob } from "../pending-queue.ts";
import { fits } from "../placement/fit.ts";
import { seat } from "../placement/gang.ts";
import type { Host, Hosts } from "../placement/hosts.ts";
import { allowsHost, type Demand, type Need } from "../placement/need.ts";
import { pack } from "../placement/policy.ts";
import { siteOf } from "../placement/site.ts";
import { endOf, type Opening, openingOf, soonestFirst } from "./availability.ts";

/** No job is taken for one that may never end before it has run this long. */
const MIN_LONG_RUN_MS = HOUR_MS;

/** The members that each host is to take. */
type MembersByHost = Map<string, Need[]>;

/** Where a waiting job will start, and by when. */
export interface PlannedStart extends Opening {
  membersByHost: MembersByHost;
}

/** One host name for each member, in the order of the request's member groups. This is the form that is stored. */
export function hostNamesOf(demand: Demand, membersByHost: MembersByHost): string[] {
  return demand.parts.flatMap(({ need }) =>
    [...membersByHost].flatMap(([host, needs]) => needs.filter((it) => it === need).map(() => host)),
  );
}

export function membersByHostFrom(demand: Demand, hostNames: readonly string[]): MembersByHost {
  const membersByHost: MembersByHost = new Map();
  const needs = demand.parts.flatMap(({ need, ranks }) => ranks.map(() => need));
  for (const [at, need] of needs.entries()) cached(membersByHost, hostNames[at] ?? "", () => []).push(need);
  return membersByHost;
}

/** Books each member on the host that opens for it first, passing over hosts that open after `by`. */
function bookSoonest(hosts: readonly Host[], demand: Demand, by: number): MembersByHost | null {
  let latest = by;
  const membersByHost: MembersByHost = new Map();
  for (const { need, ranks } of demand.parts) {
    const openings = new TinyQueue<{ host: Host; opening: Opening }>(
      [],
      (a, b) => soonestFirst(a.opening, b.opening) || compareText(a.host.name, b.host.name),
    );
    const offer = (host: Host) => {
      const booked = membersByHost.get(host.name);
      if (booked && demand.distinctHosts) return;
      if (!host.holds.some((hold) => endOf(hold) <= latest) && !fits(host.room, need)) return;
      const opening = openingOf(host, booked ? [...booked, need] : [need]);
      if (!opening || opening.at > latest) return;
      openings.push({ host, opening });
      if (demand.members === 1) latest = opening.at;
    };
    for (const host of hosts) offer(host);
    for (const _ of ranks) {
      const host = openings.pop()?.host;
      if (!host) return null;
      cached(membersByHost, host.name, () => []).push(need);
      if (demand.members > 1) offer(host);
    }
  }
  return membersByHost;
}

/** For mixed shapes that only a search can fit. */
function bookAnywhere(hosts: Hosts, demand: Demand): MembersByHost | null {
  const seats = seat(siteOf(hosts.emptied, demand), pack);
  if (!Array.isArray(seats)) return null;
  const membersByHost: MembersByHost = new Map();
  for (const { host, take } of seats) cached(membersByHost, host, () => []).push(take.need);
  return membersByHost;
}

function timed(
  hosts: Hosts,
  membersByHost: MembersByHost | null | undefined,
  usable: (host: Host) => boolean,
): PlannedStart | null {
  if (!membersByHost) return null;
  const plannedStart = { membersByHost, at: Number.NEGATIVE_INFINITY, waitsFor: 0 };
  for (const [name, needs] of membersByHost) {
    const host = hosts.get(name);
    const opening = host && usable(host) ? openingOf(host, needs) : null;
    if (!opening) return null;
    plannedStart.at = Math.max(plannedStart.at, opening.at);
    plannedStart.waitsFor += opening.waitsFor;
  }
  return plannedStart;
}

/** Keeps the last plannedStart unless another is better, so that hosts half drained for a job are not given up. */
function reserve(
  hosts: Hosts,
  demand: Demand,
  earlier: MembersByHost | undefined,
  passes: (host: Host) => boolean,
): PlannedStart | null {
  const usable = (host: Host) => host.closed === null && allowsHost(demand, host.name) && passes(host);
  const kept = timed(hosts, earlier, usable);
  const soonest = bookSoonest([...hosts.all()].filter(usable), demand, kept?.at ?? Number.POSITIVE_INFINITY);
  const fresh = timed(hosts, soonest, usable);
  if (kept && (!fresh || soonestFirst(kept, fresh) <= 0)) return kept;
  return fresh ?? (demand.parts.length > 1 ? timed(hosts, bookAnywhere(hosts, demand), usable) : null);
}

/**
 * The job's plannedStart, and a second one if the first waits for a job that may never end: one with no
 * time limit that has run for half of the job's wait. That bar rises, so in time only such jobs are over it.
 */
export function planStarts(
  hosts: Hosts,
  job: QueuedJob,
  now: number,
  earlier: readonly MembersByHost[],
): PlannedStart[] {
  const { demand } = job.queue.jobClass;
  const first = reserve(hosts, demand, earlier[0], () => true);
  if (!first) return [];
  const longRunMs = (now - job.submittedAt) / 2;
  if (first.at < Number.POSITIVE_INFINITY || longRunMs < MIN_LONG_RUN_MS) return [first];
  const turnsOver = (host: Host | undefined) =>
    !host?.holds.some(({ endsAt, startedAt }) => endsAt === null && now - startedAt > longRunMs);
  if ([...first.membersByHost.keys()].every((name) => turnsOver(hosts.get(name)))) return [first];
  const second = reserve(hosts, demand, earlier[1], turnsOver);
  return second ? [first, second] : [first];
}
