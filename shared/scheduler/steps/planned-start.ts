import TinyQueue from "tinyqueue";
import { cached } from "../../lists.ts";
import { HOUR_MS } from "../../units.ts";
import { planAroundWindows } from "../calendar/plan.ts";
import type { QueuedJob } from "../pending-queue.ts";
import { eligibleHosts } from "../placement/eligible-hosts.ts";
import { fits } from "../placement/fit.ts";
import { pack } from "../placement/policy.ts";
import type { Host, PoolHosts } from "../placement/pool-hosts.ts";
import { allowsHost, type JobRequest, type MemberRequest } from "../placement/request.ts";
import { selectHosts } from "../placement/select-hosts.ts";
import { type Availability, availabilityOf, soonestFirst } from "./availability.ts";
import {
  type AvailableHost,
  hostsByAvailability,
  latestFirst,
  latestHostFirst,
  soonestHostFirst,
} from "./hosts-by-availability.ts";
import { assignComponents } from "./planned-components.ts";

/** A job with no time limit is expected to end until it has run at least this long. */
const MIN_LONG_RUN_MS = HOUR_MS;

/** The members that each host is to take. */
type MembersByHost = Map<string, MemberRequest[]>;

type HostTest = (host: Host) => boolean;

/** Where a waiting job will start, and by when. */
export interface PlannedStart extends Availability {
  membersByHost: MembersByHost;
  /** It could start sooner but for a time for which hosts are set aside. */
  waitsForWindow?: boolean;
}

/** One host name for each member, in the order of the request's member groups. This is the form that is stored. */
export function hostNamesOf(request: JobRequest, membersByHost: MembersByHost): string[] {
  // What each host gives to a component is worked out again at every pass.
  if (request.components) return [...membersByHost.keys()];
  const names: string[] = [];
  for (const { member } of request.memberGroups)
    membersByHost.forEach((members, host) => {
      for (const it of members) if (it === member) names.push(host);
    });
  return names;
}

function membersByHostFrom(request: JobRequest, hostNames: readonly string[]): MembersByHost {
  const membersByHost: MembersByHost = new Map();
  const members = request.memberGroups.flatMap(({ member, ranks }) => ranks.map(() => member));
  for (const [position, member] of members.entries())
    cached(membersByHost, hostNames[position] ?? "", () => []).push(member);
  return membersByHost;
}

/** The host that will have room for a job of one member first, unless none has until after `by`. */
function soonestHost(
  hosts: PoolHosts,
  member: MemberRequest,
  usable: HostTest,
  by: number,
): PlannedStart | null {
  let best: AvailableHost | undefined;
  for (const host of hosts.all()) {
    const latest = best?.at ?? by;
    if ((host.firstEndsAt > latest && !fits(host.free, member)) || !usable(host)) continue;
    const availability = availabilityOf(host, [member]);
    if (!availability || availability.at > latest) continue;
    const found = { ...availability, host };
    if (!best || soonestHostFirst(found, best) < 0) best = found;
  }
  if (!best) return null;
  return { at: best.at, waitsFor: best.waitsFor, membersByHost: new Map([[best.host.name, [member]]]) };
}

/**
 * Assigns each member of a gang to the host that will have room for it first, or else last, leaving out hosts that
 * have none until after `by`.
 */
function assignGang(
  hosts: PoolHosts,
  request: JobRequest,
  usable: HostTest,
  by: number,
  prefer: "soonest" | "latest",
): PlannedStart | null {
  const order = prefer === "soonest" ? soonestHostFirst : latestHostFirst;
  const plan: PlannedStart = { membersByHost: new Map(), at: Number.NEGATIVE_INFINITY, waitsFor: 0 };
  const { membersByHost } = plan;
  /** Where members may share a host, when each host that has some will have room for them. */
  const shared = new Map<string, AvailableHost>();
  for (const { member, ranks } of request.memberGroups) {
    const sorted = hostsByAvailability(hosts, member);
    const unused = prefer === "soonest" ? sorted : latestFirst(sorted, by);
    const used = new TinyQueue<AvailableHost>([], order);
    const offerAgain = ({ host }: AvailableHost) => {
      const availability = availabilityOf(host, [...(membersByHost.get(host.name) ?? []), member]);
      if (availability && availability.at <= by) used.push({ ...availability, host });
    };
    shared.forEach(offerAgain);
    const alone = [member];
    let position = 0;
    for (const _ of ranks) {
      let next = unused[position];
      while (next && (membersByHost.has(next.host.name) || !usable(next.host))) next = unused[++position];
      const again = used.peek();
      const isAgain = again && (!next || order(again, next) < 0);
      const chosen = isAgain ? used.pop() : unused[position++];
      if (!chosen || chosen.at > by) return null;
      const { name } = chosen.host;
      membersByHost.set(name, isAgain ? [...(membersByHost.get(name) ?? []), member] : alone);
      plan.at = Math.max(plan.at, chosen.at);
      plan.waitsFor += chosen.waitsFor - (isAgain ? (shared.get(name)?.waitsFor ?? 0) : 0);
      if (request.distinctHosts) continue;
      shared.set(name, chosen);
      offerAgain(chosen);
    }
  }
  return plan;
}

/** For a gang of unlike members, which may fit only in a way that a search finds. */
function assignAnywhere(hosts: PoolHosts, request: JobRequest): MembersByHost | null {
  const selections = selectHosts(eligibleHosts(hosts.ifEmpty, request), pack);
  if (!Array.isArray(selections)) return null;
  const membersByHost: MembersByHost = new Map();
  for (const { host, selected } of selections) cached(membersByHost, host, () => []).push(selected.member);
  return membersByHost;
}

function withStartTime(
  hosts: PoolHosts,
  membersByHost: MembersByHost | null,
  usable: HostTest,
): PlannedStart | null {
  if (!membersByHost) return null;
  const plannedStart = { membersByHost, at: Number.NEGATIVE_INFINITY, waitsFor: 0 };
  for (const [name, members] of membersByHost) {
    const host = hosts.get(name);
    const availability = host && usable(host) ? availabilityOf(host, members) : null;
    if (!availability) return null;
    plannedStart.at = Math.max(plannedStart.at, availability.at);
    plannedStart.waitsFor += availability.waitsFor;
  }
  return plannedStart;
}

/** Whether the job could start sooner than `at` on these hosts. For members that are alike, a new plan is never later. */
function startsBefore(
  hosts: PoolHosts,
  request: JobRequest,
  hostNames: readonly string[],
  usable: HostTest,
  at: number,
): boolean {
  const [first, second] = request.memberGroups;
  if (!first || !second) return false;
  // Plans list their busiest host first, so that one mostly settles it.
  const busiest = hosts.get(hostNames[0] ?? "");
  if (!busiest || (availabilityOf(busiest, [first.member])?.at ?? Infinity) >= at) return false;
  return (withStartTime(hosts, membersByHostFrom(request, hostNames), usable)?.at ?? Infinity) < at;
}

/** Keeps the earlier plan unless another is better, so that hosts half drained for a job are not given up. */
function planStart(
  hosts: PoolHosts,
  request: JobRequest,
  earlier: readonly string[] | undefined,
  passes: HostTest,
): PlannedStart | null {
  const usable = (host: Host) => host.closed === null && allowsHost(request, host.name) && passes(host);
  const timed = (membersByHost: MembersByHost | null) => withStartTime(hosts, membersByHost, usable);
  const better = (kept: PlannedStart | null, fresh: PlannedStart | null) =>
    (kept && (!fresh || soonestFirst(kept, fresh) <= 0) ? kept : fresh) ??
    (request.memberGroups.length > 1 ? timed(assignAnywhere(hosts, request)) : null);
  if (request.components) {
    const among = (some: readonly Host[]) => timed(assignComponents(some.filter(usable), request));
    const kept = earlier ? among(earlier.flatMap((name) => hosts.get(name) ?? [])) : null;
    return better(kept, among([...hosts.all()]));
  }
  const keptPlan = () => (earlier ? timed(membersByHostFrom(request, earlier)) : null);
  const [{ member } = {}] = request.memberGroups;
  if (member && request.memberCount === 1) {
    const kept = keptPlan();
    return better(kept, soonestHost(hosts, member, usable, kept?.at ?? Infinity));
  }
  const fresh = assignGang(hosts, request, usable, Infinity, "soonest");
  if (
    !fresh ||
    !Number.isFinite(fresh.at) ||
    (earlier && startsBefore(hosts, request, earlier, usable, fresh.at))
  )
    return better(keptPlan(), fresh);
  // A gang waits for its last host anyway. So it takes those that are busy longest, and leaves the idle ones to others.
  return assignGang(hosts, request, usable, fresh.at, "latest") ?? fresh;
}

/**
 * Plans where a waiting job will start. A job with no time limit may never end, so after a long wait this
 * adds a second plan, on hosts where no such job has run for more than half of that wait. As the wait grows,
 * jobs that do end stop ruling their hosts out.
 */
export function planStarts(
  hosts: PoolHosts,
  job: QueuedJob,
  now: number,
  earlier: readonly (readonly string[])[],
): PlannedStart[] {
  const plan = (saved: readonly string[] | undefined, passes: HostTest) =>
    planAroundWindows(hosts.calendar, job, now, (request) => planStart(hosts, request, saved, passes));
  const first = plan(earlier[0], () => true);
  if (!first) return [];
  const longRunMs = (now - job.submittedAt) / 2;
  if (first.at < Number.POSITIVE_INFINITY || longRunMs < MIN_LONG_RUN_MS) return [first];
  const hasNoLongRunner = (host: Host | undefined) =>
    !host?.allocations.some(({ endsAt, startedAt }) => endsAt === null && now - startedAt > longRunMs);
  if ([...first.membersByHost.keys()].every((name) => hasNoLongRunner(hosts.get(name)))) return [first];
  const second = plan(earlier[1], hasNoLongRunner);
  return second ? [first, second] : [first];
}
