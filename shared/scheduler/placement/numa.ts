import { least, sum } from "../../lists.ts";
import { countDevices, fitsNodes, freeCpus, freeOn, type NodeSet, singleNodes } from "./fit.ts";
import { hugepagesOn, memoryOn, type Need } from "./need.ts";
import type { Room } from "./room.ts";

/** Every set of nodes is tried up to this many; on larger hosts sets are grown from each node. */
const MAX_NODES_TO_ENUMERATE = 10;

function distance(room: Room, nodes: NodeSet): number {
  return sum(nodes, (from) => sum(nodes, (to) => room.layout.nodes[from]?.distances[to] ?? 0));
}

/** Sorts first the nodes that the host's placement type likes best. */
function byPlacementType(room: Room): (a: NodeSet, b: NodeSet) => number {
  const more = (a: NodeSet, b: NodeSet, field: "threads" | "memoryBytes" | "jobs") =>
    freeOn(room, b, (node) => node[field]) - freeOn(room, a, (node) => node[field]);
  const mostFree = (a: NodeSet, b: NodeSet) => more(a, b, "threads") || more(a, b, "memoryBytes");
  switch (room.layout.policy.numaPlacement) {
    case "load-balanced":
      return mostFree;
    case "load-packed":
      return (a, b) => mostFree(b, a);
    case "job-balanced":
      return (a, b) => more(b, a, "jobs") || mostFree(a, b);
  }
}

/** The single nodes that hold the need, best first: those with both CPUs and memory, then by placement type. */
export function fittingNodes(room: Room, need: Need): NodeSet[] {
  const byType = byPlacementType(room);
  const lopsided = (nodes: NodeSet) => Number(nodes.length > 1 || !room.layout.nodes[nodes[0] ?? 0]?.hasCpus);
  return singleNodes(room.layout)
    .filter((nodes) => fitsNodes(room, need, nodes))
    .sort((a, b) => lopsided(a) - lopsided(b) || byType(a, b));
}

function* choices(from: NodeSet, count: number): Generator<NodeSet> {
  if (count === 0) yield [];
  else {
    for (const [at, first] of from.entries())
      for (const rest of choices(from.slice(at + 1), count - 1)) yield [first, ...rest];
  }
}

/** How much of the need lies outside the nodes, each resource counting as one. */
function lacking(room: Room, need: Need, nodes: NodeSet): number {
  const { layout } = room;
  const short = (asked: number, free: number) => (asked > free ? 1 - free / asked : 0);
  const cpus = freeOn(room, nodes, (node) => freeCpus(node, need, layout));
  const memoryBytes = freeOn(room, nodes, (node) => node.memoryBytes);
  const hugepageBytes = freeOn(room, nodes, (node) => node.hugepageBytes);
  return (
    short(need.resources.cpus, cpus) +
    short(memoryOn(need, layout), memoryBytes) +
    short(hugepagesOn(need, layout), hugepageBytes) +
    sum(need.devices, (want) => short(want.count, countDevices(room, want, nodes)))
  );
}

function grown(room: Room, need: Need, seed: NodeSet, others: NodeSet): NodeSet {
  let nodes = seed;
  while (!fitsNodes(room, need, nodes)) {
    const reach = (at: number) => sum(nodes, (from) => room.layout.nodes[from]?.distances[at] ?? 0);
    const rest = others.filter((at) => !nodes.includes(at)).sort((a, b) => reach(a) - reach(b));
    const next = least(rest, (at) => lacking(room, need, [...nodes, at]));
    if (next === undefined) break;
    nodes = [...nodes, next];
  }
  return nodes;
}

/** The fewest and nearest nodes that hold the need: all of `kept`, and some of `among`. */
export function fewestNodes(room: Room, need: Need, kept: NodeSet, among: NodeSet): NodeSet | undefined {
  if (!fitsNodes(room, need, [...new Set([...kept, ...among])])) return undefined;
  if (kept.length > 0 && fitsNodes(room, need, kept)) return kept;
  const others = among.filter((at) => !kept.includes(at));
  const byType = byPlacementType(room);
  const best = (sets: NodeSet[]) =>
    sets.sort((a, b) => a.length - b.length || distance(room, a) - distance(room, b) || byType(a, b))[0];
  if (others.length > MAX_NODES_TO_ENUMERATE)
    return best(others.map((seed) => grown(room, need, [...kept, seed], others)));
  for (let count = 1; count <= others.length; count++) {
    const sets = [...choices(others, count)].map((added) => [...kept, ...added]);
    const found = best(sets.filter((nodes) => fitsNodes(room, need, nodes)));
    if (found) return found;
  }
  return undefined;
}

/** For a need that fits the room. */
export function chooseNodes(room: Room, need: Need): NodeSet {
  const all = [...room.nodes.keys()];
  if (all.length <= 1) return all;
  return fittingNodes(room, need)[0] ?? fewestNodes(room, need, [], all) ?? all;
}
