import { LIMITS } from "../../limits.ts";
import { cached, compareText } from "../../lists.ts";
import { shorten } from "../../text.ts";
import { Backlog, type Lane } from "../queue/backlog.ts";
import { FairShare } from "../queue/fair-share.ts";
import { Planner } from "../queue/planner.ts";
import { seat } from "./gang.ts";
import { type DatedHold, Hosts, withHolds } from "./hosts.ts";
import { readLearned, writeLearned } from "./learned.ts";
import { Mix } from "./mix.ts";
import type { Demand } from "./need.ts";
import { type Policy, pack, spread } from "./policy.ts";
import { reshapeAllocation } from "./reshape.ts";
import { siteOf } from "./site.ts";
import type { Hold, PoolModel, PoolModelOptions, Refusal } from "./types.ts";

/** How many keys that have left the queue are remembered, so that one which returns is not learned again. */
const MAX_DEPARTED = 50_000;

/** Holds that were there before keep their dates, whatever order the ledger has. */
function oldestFirst(before: readonly DatedHold[], holds: readonly Hold[], now: number): DatedHold[] {
  const dates = new Map(before.map(({ id, since }) => [id, since]));
  return holds
    .map(({ id, tenant, allocation, endsAt }) => ({
      id,
      tenant,
      allocation,
      endsAt,
      since: dates.get(id) ?? now,
    }))
    .sort((a, b) => a.since - b.since || compareText(a.id, b.id));
}

export function createPoolModel(options: PoolModelOptions): PoolModel {
  const learned = readLearned(options.memory);
  const hosts = new Hosts();
  const backlog = new Backlog();
  const fairShare = new FairShare(options.shares, learned.usage);
  const mix = new Mix(learned.mix);
  let seenUntil = learned.seenUntil;
  let departed = new Set<string>();
  let departedEarlier = new Set<string>();

  function policyOf(lane: Lane): Policy {
    const name = lane.policy ?? options.policy;
    return name === "default" ? mix.policy() : { pack, spread }[name];
  }
  const planner = new Planner(hosts, backlog, fairShare, policyOf);

  function blockage(demand: Demand, policy: Policy): Refusal | null {
    const obstacle = hosts.obstacle(demand);
    if (obstacle || Array.isArray(seat(siteOf(hosts.free, demand), policy))) return obstacle;
    return { reason: hosts.shortage(demand), never: false };
  }

  return {
    setHost: (name, offer, closed) => hosts.set(name, offer, closed),

    removeHost(name) {
      fairShare.replace(hosts.get(name)?.holds ?? [], []);
      hosts.remove(name);
    },

    setHolds(name, holds) {
      const host = hosts.get(name);
      if (!host) return;
      fairShare.replace(host.holds, holds);
      hosts.put(withHolds(host, oldestFirst(host.holds, holds, planner.now)));
    },

    enqueue(entry) {
      const { key, submittedAt } = entry;
      const old = backlog.get(key);
      if (old && entry.count < old.count) planner.served(key);
      const lane = backlog.put(entry);
      if (old || departed.has(key) || departedEarlier.has(key)) return;
      if (learned.seenUntil !== null && submittedAt <= learned.seenUntil) return;
      mix.observe(lane.demand);
      seenUntil = Math.max(seenUntil ?? submittedAt, submittedAt);
    },

    dequeue(key) {
      if (!backlog.remove(key)) return;
      planner.served(key);
      if (departed.size >= MAX_DEPARTED) [departedEarlier, departed] = [departed, new Set()];
      departed.add(key);
    },

    plan: (now, limit) => planner.plan(now, limit),

    waiting(now) {
      const blockages = new Map<Demand, Refusal | null>();
      return backlog
        .lanes()
        .filter((lane) => lane.count > 0)
        .map((lane) => {
          const { tenant, resourceClass, count, demand } = lane;
          const { reason, never } = cached(blockages, demand, () => blockage(demand, policyOf(lane))) ?? {
            reason: planner.whyHeldBack(lane, now),
            never: false,
          };
          return { tenant, resourceClass, count, reason: shorten(reason, LIMITS.reasonLength), never };
        });
    },

    reshape(name, holdId, resources, numa) {
      const host = hosts.get(name);
      const hold = host?.holds.find(({ id }) => id === holdId);
      if (!host || !hold) return { reason: `the job holds nothing on ${name}`, never: true };
      const others = host.holds.filter((other) => other !== hold).map((other) => other.allocation);
      return reshapeAllocation(name, host.hardware, others, hold.allocation, resources, numa === "strict");
    },

    memory: () => writeLearned({ usage: fairShare.usage(), mix: mix.list(), seenUntil }),
  };
}
