import { fits } from "../../shared/scheduler/placement/fit.ts";
import type { Fleet } from "../../shared/scheduler/placement/fleet.ts";
import { seat } from "../../shared/scheduler/placement/gang.ts";
import type { Seat } from "../../shared/scheduler/placement/gang-search.ts";
import { Mix } from "../../shared/scheduler/placement/mix.ts";
import type { Demand } from "../../shared/scheduler/placement/need.ts";
import { bestTake, type Policy, pack, spread } from "../../shared/scheduler/placement/policy.ts";
import { siteOf } from "../../shared/scheduler/placement/site.ts";
import type { Cluster } from "./cluster.ts";
import { pick, type Random } from "./random.ts";
import { bestFit, fgd } from "./reference-policies.ts";

export const POLICY_NAMES = ["default", "pack", "spread", "fgd", "best-fit", "random"] as const;
export type PolicyName = (typeof POLICY_NAMES)[number];

/** Chooses a place for each job as it comes, or none. */
export type Placer = (fleet: Fleet, demand: Demand) => Seat | undefined;

function following(policy: Policy): Placer {
  return (fleet, demand) => {
    const seats = seat(siteOf(fleet, demand), policy);
    return Array.isArray(seats) ? seats[0] : undefined;
  };
}

function learning(): Placer {
  const mix = new Mix();
  return (fleet, demand) => {
    mix.observe(demand);
    return following(mix.policy())(fleet, demand);
  };
}

/** Any node that fits is as likely as any other, and so is any of its GPUs. */
function atRandom({ rooms }: Cluster, random: Random): Placer {
  const hosts = [...rooms.keys()];
  const anyGpu: Policy = { cost: () => random(2 ** 20), effort: 0 };
  return (fleet, { parts: [part] }) => {
    if (!part || !fleet.holds(part.need)) return undefined;
    for (;;) {
      const host = pick(hosts, random) ?? "";
      const room = fleet.roomOf(host);
      if (room && fits(room, part.need)) return { host, take: bestTake(room, part.need, anyGpu), rank: 0 };
    }
  };
}

export function placerFor(name: PolicyName, cluster: Cluster, random: Random): Placer {
  switch (name) {
    case "default":
      return learning();
    case "pack":
      return following(pack);
    case "spread":
      return following(spread);
    case "fgd":
      return following(fgd(cluster));
    case "best-fit":
      return following(bestFit(cluster));
    case "random":
      return atRandom(cluster, random);
  }
}
