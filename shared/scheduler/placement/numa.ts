import { least, sum } from "../../lists.ts";
import { countDevices, fitsNodes, freeCpus, freeOn, type NodeSet, singleNodes } from "./fit.ts";
import type { FreeResources } from "./free-resources.ts";
import { hugepagesOn, type MemberRequest, memoryOn } from "./request.ts";

/** Every set of nodes is tried up to this many; on larger hosts sets are grown from each node. */
const MAX_NODES_TO_ENUMERATE = 10;

function distance(free: FreeResources, nodes: NodeSet): number {
  return sum(nodes, (from) => sum(nodes, (to) => free.layout.nodes[from]?.distances[to] ?? 0));
}

/** Sorts first the nodes that the host's `numaPlacement` prefers. */
function byPlacementType(free: FreeResources): (a: NodeSet, b: NodeSet) => number {
  const more = (a: NodeSet, b: NodeSet, field: "threads" | "memoryBytes" | "jobs") =>
    freeOn(free, b, (node) => node[field]) - freeOn(free, a, (node) => node[field]);
  const mostFree = (a: NodeSet, b: NodeSet) => more(a, b, "threads") || more(a, b, "memoryBytes");
  switch (free.layout.policy.numaPlacement) {
    case "load-balanced":
      return mostFree;
    case "load-packed":
      return (a, b) => mostFree(b, a);
    case "job-balanced":
      return (a, b) => more(b, a, "jobs") || mostFree(a, b);
  }
}

/**
 * The single nodes that fit the member, best first: those with both CPUs and memory, then by `numaPlacement`.
 */
export function fittingNodes(free: FreeResources, member: MemberRequest): NodeSet[] {
  const byType = byPlacementType(free);
  const lopsided = (nodes: NodeSet) => Number(nodes.length > 1 || !free.layout.nodes[nodes[0] ?? 0]?.hasCpus);
  return singleNodes(free.layout)
    .filter((nodes) => fitsNodes(free, member, nodes))
    .sort((a, b) => lopsided(a) - lopsided(b) || byType(a, b));
}

function* choices(from: NodeSet, count: number): Generator<NodeSet> {
  if (count === 0) yield [];
  else {
    for (const [nodeIndex, first] of from.entries())
      for (const rest of choices(from.slice(nodeIndex + 1), count - 1)) yield [first, ...rest];
  }
}

/** How much of the request the nodes cannot supply, as a sum of fractions of each resource. */
function shortfall(free: FreeResources, member: MemberRequest, nodes: NodeSet): number {
  const { layout } = free;
  const short = (asked: number, amountFree: number) => (asked > amountFree ? 1 - amountFree / asked : 0);
  const cpus = freeOn(free, nodes, (node) => freeCpus(node, member, layout));
  const memoryBytes = freeOn(free, nodes, (node) => node.memoryBytes);
  const hugepageBytes = freeOn(free, nodes, (node) => node.hugepageBytes);
  return (
    short(member.resources.cpus, cpus) +
    short(memoryOn(member, layout), memoryBytes) +
    short(hugepagesOn(member, layout), hugepageBytes) +
    sum(member.devices, (wanted) => short(wanted.count, countDevices(free, wanted, nodes)))
  );
}

function growNodeSet(free: FreeResources, member: MemberRequest, seed: NodeSet, others: NodeSet): NodeSet {
  let nodes = seed;
  while (!fitsNodes(free, member, nodes)) {
    const reach = (nodeIndex: number) =>
      sum(nodes, (from) => free.layout.nodes[from]?.distances[nodeIndex] ?? 0);
    const rest = others.filter((nodeIndex) => !nodes.includes(nodeIndex)).sort((a, b) => reach(a) - reach(b));
    const next = least(rest, (nodeIndex) => shortfall(free, member, [...nodes, nodeIndex]));
    if (next === undefined) break;
    nodes = [...nodes, next];
  }
  return nodes;
}

/** The fewest and nearest nodes that fit the member: all of `kept`, and some of `among`. */
export function fewestNodes(
  free: FreeResources,
  member: MemberRequest,
  kept: NodeSet,
  among: NodeSet,
): NodeSet | undefined {
  if (!fitsNodes(free, member, [...new Set([...kept, ...among])])) return undefined;
  if (kept.length > 0 && fitsNodes(free, member, kept)) return kept;
  const others = among.filter((nodeIndex) => !kept.includes(nodeIndex));
  const byType = byPlacementType(free);
  const best = (sets: NodeSet[]) =>
    sets.sort((a, b) => a.length - b.length || distance(free, a) - distance(free, b) || byType(a, b))[0];
  if (others.length > MAX_NODES_TO_ENUMERATE)
    return best(others.map((seed) => growNodeSet(free, member, [...kept, seed], others)));
  for (let count = 1; count <= others.length; count++) {
    const sets = [...choices(others, count)].map((added) => [...kept, ...added]);
    const found = best(sets.filter((nodes) => fitsNodes(free, member, nodes)));
    if (found) return found;
  }
  return undefined;
}

/** For a member that fits the host. */
export function chooseNodes(free: FreeResources, member: MemberRequest): NodeSet {
  const all = [...free.nodes.keys()];
  if (all.length <= 1) return all;
  return fittingNodes(free, member)[0] ?? fewestNodes(free, member, [], all) ?? all;
}
