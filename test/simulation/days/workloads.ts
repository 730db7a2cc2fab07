// What tenants ask of a small pool over a day or two. A job is
// `{tenant, cpus, gpus, nodes, tasks, priority, runMs, limitMs}`; an endless one has an infinite `runMs`.
import { HOUR_MS, MINUTE_MS } from "../../../shared/units.ts";

export const HOST_CPUS = 4;
/** No job but an endless one runs longer than this, or has a longer time limit. */
export const LONGEST_MS = 90 * MINUTE_MS;

const TENANTS = ["lab", "rival", "guest"];

function cpuHosts(...names) {
  return names.map((name) => ({ name, cpus: HOST_CPUS, gpus: 0 }));
}

function sharesOf(dice, count) {
  return Object.fromEntries(TENANTS.slice(0, count).map((tenant) => [tenant, dice.between(1, 4)]));
}

function job(dice, tenant, fields = {}, limitChance = 0.5) {
  const runMs = dice.between(20 * MINUTE_MS, LONGEST_MS);
  const limitMs = dice.chance(limitChance) ? dice.between(runMs, LONGEST_MS) : null;
  return { tenant, cpus: 1, gpus: 0, nodes: 1, tasks: null, priority: 0, runMs, limitMs, ...fields };
}

/** Jobs of every shape arrive at random, a little slower than the pool can run them. */
function mixed(dice) {
  const shares = sharesOf(dice, 3);
  const shapes = [
    ...[{}, {}, {}, {}, { cpus: 2 }, { cpus: 2 }, { cpus: 3 }, { cpus: HOST_CPUS }, { priority: 1 }],
    ...[{ nodes: 2 }, { nodes: 2, cpus: HOST_CPUS }, { tasks: 5 }, { gpus: 1 }, { gpus: 2, cpus: 2 }],
  ];
  return {
    hosts: [...cpuHosts("a", "b"), { name: "g", cpus: HOST_CPUS, gpus: 2 }],
    shares,
    lastsMs: 24 * HOUR_MS,
    begin(site) {
      site.submit(job(dice, "guest", { runMs: Infinity, limitMs: null }));
      site.every(
        () => dice.between(1, 36 * MINUTE_MS),
        () => site.submit(job(dice, dice.pick(TENANTS), dice.pick(shapes))),
      );
    },
  };
}

/** Every tenant always has jobs waiting, so the shares alone decide who runs. */
function contended(dice) {
  const shares = sharesOf(dice, dice.between(2, 3));
  return {
    hosts: cpuHosts("a", "b"),
    shares,
    lastsMs: 24 * HOUR_MS,
    isContended: true,
    begin(site) {
      for (const tenant of Object.keys(shares)) site.keepWaiting(3, () => job(dice, tenant));
    },
  };
}

/** One tenant has had the pool to itself for a day, and another then wants all of it. */
function heavy(dice) {
  const aloneMs = 24 * HOUR_MS;
  return {
    hosts: cpuHosts("a"),
    shares: { lab: 1, rival: dice.between(2, 4) },
    lastsMs: aloneMs + 24 * HOUR_MS,
    begin(site) {
      site.submit(job(dice, "lab", { cpus: HOST_CPUS, runMs: aloneMs, limitMs: null }));
      site.after(aloneMs - MINUTE_MS, () => {
        site.keepWaiting(4, () => job(dice, "rival"));
        for (let count = 0; count < 8; count++) site.submit(job(dice, "lab", { cpus: dice.pick([1, 1, 2]) }));
      });
    },
  };
}

/** Whole-host jobs must get past an endless job and a stream of narrow ones, few of which have a time limit. */
function wide(dice) {
  const limitChance = dice.pick([0, 0.1]);
  return {
    hosts: cpuHosts("a", "b", "c"),
    shares: sharesOf(dice, 2),
    lastsMs: 24 * HOUR_MS,
    begin(site) {
      site.submit(job(dice, "lab", { runMs: Infinity, limitMs: null }));
      site.after(MINUTE_MS, () => {
        site.keepWaiting(2, () => job(dice, "lab", { cpus: dice.pick([1, 2]) }, limitChance));
        site.keepWaiting(1, () => job(dice, "rival", { cpus: HOST_CPUS, priority: 1 }), 100 * MINUTE_MS);
      });
    },
  };
}

/** Seeds take these in turn. */
export const WORKLOADS = { mixed, contended, heavy, wide };
