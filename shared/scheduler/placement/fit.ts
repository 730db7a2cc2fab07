import { sum } from "../../lists.ts";
import { countsCores, type DeviceNeed, hugepagesOn, memoryOn, type Need, scheduledSwapOn } from "./need.ts";
import { ANY_NODE, type Device, type Layout, type NodeRoom, type Room } from "./room.ts";

/** Places in `Room.nodes`. */
export type NodeSet = readonly number[];

export function hasLabel(layout: Layout, [name, value]: readonly [string, string]): boolean {
  return Object.hasOwn(layout.labels, name) && layout.labels[name] === value;
}

/** Whether hosts of this layout take such a job at all, however much is free. */
export function suits(layout: Layout, need: Need): boolean {
  if (need.resources.cpus === 0 && !layout.policy.allowZeroCpus) return false;
  for (const label of need.labels) if (!hasLabel(layout, label)) return false;
  for (const driver of need.drivers) if (!layout.drivers.includes(driver)) return false;
  return true;
}

export function admits(room: Room, need: Need): boolean {
  if (room.jobs >= room.layout.policy.maxJobs) return false;
  if (room.owner !== "nobody") return room.owner === "gang" && need.whole === "gang";
  return need.whole === "no" || room.jobs === 0;
}

export function serves(device: Device, want: DeviceNeed, nodes: NodeSet | null): boolean {
  if (device.freeMilli < want.milli) return false;
  return (nodes === null || device.node === ANY_NODE || nodes.includes(device.node)) && want.accepts(device);
}

export function countDevices(room: Room, want: DeviceNeed, nodes: NodeSet | null): number {
  let count = 0;
  for (const device of room[want.sort]) if (serves(device, want, nodes)) count++;
  return count;
}

export function freeCpus(node: NodeRoom, need: Need, layout: Layout): number {
  return countsCores(need, layout) ? node.cores.length : node.threads;
}

export function freeOn(room: Room, nodes: NodeSet, amount: (node: NodeRoom) => number): number {
  return sum(nodes, (at) => {
    const node = room.nodes[at];
    return node ? amount(node) : 0;
  });
}

/** Those of a job's nodes that give it CPUs and devices: under strict NUMA, a second only lends memory. */
export function workingNodes(need: Need, nodes: NodeSet): NodeSet {
  return need.strict ? nodes.slice(0, 1) : nodes;
}

export function fitsNodes(room: Room, need: Need, nodes: NodeSet): boolean {
  const { layout } = room;
  const working = workingNodes(need, nodes);
  return (
    freeOn(room, working, (node) => freeCpus(node, need, layout)) >= need.resources.cpus &&
    freeOn(room, nodes, (node) => node.memoryBytes) >= memoryOn(need, layout) &&
    freeOn(room, nodes, (node) => node.hugepageBytes) >= hugepagesOn(need, layout) &&
    need.devices.every((want) => countDevices(room, want, working) >= want.count)
  );
}

/** Each node as a place for a whole job. One with no memory comes with the nearest that has some. */
export function singleNodes(layout: Layout): NodeSet[] {
  return layout.nodes.map(({ memoryNode }, at) => (memoryNode === at ? [at] : [at, memoryNode]));
}

/** For a need that `fits` the room. */
export function fitsOneNode(room: Room, need: Need): boolean {
  return room.nodes.length <= 1 || singleNodes(room.layout).some((nodes) => fitsNodes(room, need, nodes));
}

/** Exact: a need that fits can be given an allocation, and no other can. The cheapest tests come first. */
export function fits(room: Room, need: Need): boolean {
  const { layout } = room;
  if (room.wholeGpus < need.wholeGpus || room.largestShareMilli < need.shareMilli) return false;
  if ((countsCores(need, layout) ? room.cores : room.threads) < need.resources.cpus) return false;
  if (room.memoryBytes < memoryOn(need, layout) || room.hugepageBytes < hugepagesOn(need, layout))
    return false;
  if (room.swapBytes < scheduledSwapOn(need, layout) || !admits(room, need) || !suits(layout, need))
    return false;
  for (const want of need.devices) if (countDevices(room, want, null) < want.count) return false;
  return !need.strict || fitsOneNode(room, need);
}

function copiesOn(room: Room, need: Need, nodes: NodeSet): number {
  const { layout } = room;
  const times = (asked: number, amount: (node: NodeRoom) => number) =>
    asked === 0 ? Number.POSITIVE_INFINITY : Math.floor(freeOn(room, nodes, amount) / asked);
  const byDevices = need.devices.map((want) => {
    const slots = sum(room[want.sort], (it) =>
      serves(it, want, nodes) ? Math.floor(it.freeMilli / want.milli) : 0,
    );
    return Math.floor(slots / want.count);
  });
  return Math.min(
    times(need.resources.cpus, (node) => freeCpus(node, need, layout)),
    times(memoryOn(need, layout), (node) => node.memoryBytes),
    times(hugepagesOn(need, layout), (node) => node.hugepageBytes),
    ...byDevices,
  );
}

/** No more members of one shape than this fit the room together. */
export function mostCopies(room: Room, need: Need): number {
  if (!fits(room, need)) return 0;
  if (need.whole === "alone") return 1;
  const swapBytes = scheduledSwapOn(need, room.layout);
  return Math.min(
    room.layout.policy.maxJobs - room.jobs,
    swapBytes === 0 ? Number.POSITIVE_INFINITY : Math.floor(room.swapBytes / swapBytes),
    copiesOn(room, need, [...room.nodes.keys()]),
    need.strict
      ? sum(singleNodes(room.layout), (nodes) => copiesOn(room, need, nodes))
      : Number.POSITIVE_INFINITY,
  );
}
