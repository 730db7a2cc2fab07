import { type Allocation, totalBytes } from "../allocation.ts";
import { least, sum } from "../lists.ts";
import type { Resources } from "../resources.ts";
import { allocate } from "./placement/allocate.ts";
import { fits, type NodeSet, suits } from "./placement/fit.ts";
import { type Hardware, hardwareOf, roomOf } from "./placement/hardware.ts";
import { countsCores, type Need, NO_RULES, needOf } from "./placement/need.ts";
import { fewestNodes, fittingNodes } from "./placement/numa.ts";
import { ANY_NODE, type Room } from "./placement/room.ts";
import { describeNeed, describeShortage } from "./placement/shortage.ts";
import { type NodeTake, takeOn } from "./placement/take.ts";
import type { PoolIndex } from "./pool-index.ts";
import type { Refusal } from "./types.ts";

function deviceNodes({ topology, nodes }: Hardware, old: Allocation): NodeSet {
  const gpus = topology.gpus.filter(
    ({ uuid, mig }) =>
      old.gpus.some((gpu) => gpu.uuid === uuid) || mig.some((slice) => old.mig.includes(slice.uuid)),
  );
  const phis = topology.phis.filter(({ index }) => old.phis.includes(index));
  const places = [...gpus, ...phis].map(({ node }) =>
    nodes.findIndex(({ id, cores }) => id === node && cores.length > 0),
  );
  return [...new Set(places)].filter((at) => at !== ANY_NODE);
}

/** What the job has on each node now, with CPUs counted as the need counts them. */
function amountsOf({ nodes, layout }: Hardware, old: Allocation, need: Need): NodeTake[] {
  const held = new Set(old.cpus);
  return nodes.map(({ id, cores }, at) => {
    const bytes = (field: "memory" | "hugepages") => totalBytes(old[field].filter(({ node }) => node === id));
    const units = countsCores(need, layout) ? cores : cores.flat().map((cpu) => [cpu]);
    const cpus = units.filter((ids) => ids.some((cpu) => held.has(cpu))).length;
    return { at, cpus, memoryBytes: bytes("memory"), hugepageBytes: bytes("hugepages") };
  });
}

function homeNodes(hardware: Hardware, old: Allocation, need: Need): NodeSet {
  const used = amountsOf(hardware, old, need).filter(
    (node) => node.cpus + node.memoryBytes + node.hugepageBytes > 0,
  );
  if (used.length > 0) return used.map(({ at }) => at);
  // A suspended job with no memory set aside shows where it was only by its `mems`.
  return hardware.layout.nodes.flatMap(({ id, hasCpus }, at) =>
    hasCpus && old.mems.includes(id) ? [at] : [],
  );
}

function nodesFor(hardware: Hardware, room: Room, need: Need, old: Allocation): NodeSet | undefined {
  if (!fits(room, need)) return undefined;
  const devices = deviceNodes(hardware, old);
  const home = [...new Set([...devices, ...homeNodes(hardware, old, need)])];
  if (need.strict) {
    const beside = fittingNodes(room, need).filter((nodes) => devices.every((at) => nodes.includes(at)));
    return least(beside, (nodes) => -sum(nodes, (at) => Number(home.includes(at))));
  }
  const all = [...room.nodes.keys()];
  return (
    (home.length > 0 ? fewestNodes(room, need, devices, home) : undefined) ??
    fewestNodes(room, need, home, all)
  );
}

/**
 * A new allocation for a running job on its host, open or not, with the same devices. It is for a resize, or for
 * a suspended job that has lent out its CPUs. It keeps what it can of the old one, and changes nothing.
 */
export function reshape(
  index: PoolIndex,
  host: string,
  allocationId: string,
  resources: Resources,
  numa: "preferred" | "strict",
): Allocation | Refusal {
  const offer = index.offerOf(host);
  const onHost = index.allocationsOn(host);
  const old = onHost.find(({ id }) => id === allocationId)?.allocation;
  if (!offer || !old) return { reason: `the job holds nothing on ${host}`, never: true };
  const hardware = hardwareOf(offer);
  const others = onHost.filter(({ id }) => id !== allocationId).map(({ allocation }) => allocation);
  const strict = numa === "strict";
  const holdsAll = old.wholeHost && !others.some(({ wholeHost }) => wholeHost);
  const whole = old.wholeHost ? (holdsAll ? "alone" : "gang") : "no";
  const need = needOf({ ...resources, gpus: 0, mig: null, phis: 0 }, { ...NO_RULES, strict, whole });
  // The job is on the host already, so its cap on jobs and its owner do not apply.
  const roomBeside = (allocations: readonly Allocation[]): Room => ({
    ...roomOf(hardware, allocations),
    jobs: 0,
    owner: "nobody",
  });
  if (!suits(hardware.layout, need)) return { reason: `${host} does not allow zero-CPU jobs`, never: true };
  const room = roomBeside(others);
  const nodes = nodesFor(hardware, room, need, old);
  if (!nodes) {
    const shortage = fits(room, need)
      ? `${host} has that free only away from the job's devices`
      : describeShortage(need, room, host, " free for it");
    return {
      reason: `needs ${describeNeed(need, room)}; ${shortage}`,
      never: !nodesFor(hardware, roomBeside([]), need, old),
    };
  }
  const take = takeOn(room, need, nodes, amountsOf(hardware, old, need));
  const { cpus, mems, memory, hugepages, swapBytes } = allocate(hardware, others, take, old.cpus);
  return { ...old, cpus, mems, memory, hugepages, swapBytes };
}
