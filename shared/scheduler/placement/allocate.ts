import type { Allocation } from "../../allocation.ts";
import type { HostOffer } from "../../host-offer.ts";
import { sum } from "../../lists.ts";
import type { HostAllocation } from "../types.ts";
import { type Hardware, hardwareOf, heldCpus, roomOf } from "./hardware.ts";
import type { DeviceSort, Layout, Room } from "./room.ts";
import type { Take } from "./take.ts";

type Cores = readonly (readonly number[])[];

function pickCores(cores: Cores, held: Set<number>, kept: Set<number>, count: number): number[] {
  const keeps = (core: readonly number[]) => sum(core, (id) => Number(kept.has(id)));
  return cores
    .filter((core) => core.every((id) => !held.has(id)))
    .sort((a, b) => keeps(b) - keeps(a))
    .slice(0, count)
    .flat();
}

/** Fills whole cores, so that jobs seldom share one; the rest goes where a core is broken already. */
function pickThreads(cores: Cores, held: Set<number>, kept: Set<number>, count: number): number[] {
  const picked = cores
    .flat()
    .filter((id) => kept.has(id) && !held.has(id))
    .slice(0, count);
  const taken = new Set(picked);
  const whole: number[][] = [];
  const own: number[] = [];
  const loose: number[] = [];
  for (const core of cores) {
    const idle = core.filter((id) => !held.has(id) && !taken.has(id));
    if (idle.length === core.length) whole.push(idle);
    else (core.some((id) => taken.has(id)) ? own : loose).push(...idle);
  }
  picked.push(...own.slice(0, count - picked.length));
  for (const core of whole.sort((a, b) => b.length - a.length)) {
    if (core.length <= count - picked.length) picked.push(...core);
    else loose.push(...core);
  }
  return [...picked, ...loose].slice(0, count);
}

function memsOf(layout: Layout, take: Take): number[] {
  const { need } = take;
  const unbound = take.nodes.every((node) => node.cpus + node.memoryBytes + node.hugepageBytes === 0);
  const used = new Set(take.nodes.map(({ at }) => layout.nodes[at]?.memoryNode));
  const withPages = new Set(take.nodes.filter((node) => node.hugepageBytes > 0).map(({ at }) => at));
  const anywhere = unbound && !need.strict;
  return layout.nodes
    .filter(
      (node, at) => node.sharedByAll || withPages.has(at) || (node.hasMemory && (anywhere || used.has(at))),
    )
    .map((node) => node.id);
}

/** Names the CPUs and devices of a take, beside the host's other allocations. It prefers the `kept` CPUs. */
export function allocate(
  hardware: Hardware,
  others: readonly Allocation[],
  take: Take,
  kept: readonly number[] = [],
): Allocation {
  const held = heldCpus(others);
  const pick = take.cores ? pickCores : pickThreads;
  const cpus = take.nodes.flatMap(({ at, cpus }) =>
    pick(hardware.nodes[at]?.cores ?? [], held, new Set(kept), cpus),
  );
  const perNode = (field: "memoryBytes" | "hugepageBytes") =>
    take.nodes
      .map((node) => ({ node: hardware.nodes[node.at]?.id ?? 0, bytes: node[field] }))
      .filter(({ bytes }) => bytes > 0)
      .sort((a, b) => a.node - b.node);
  const devices = (sort: DeviceSort) => take.devices.filter((device) => device.sort === sort);
  return {
    cpus: cpus.sort((a, b) => a - b),
    mems: memsOf(hardware.layout, take),
    memory: perNode("memoryBytes"),
    swapBytes: take.swapBytes,
    hugepages: perNode("hugepageBytes"),
    gpus: devices("gpus").map(({ index, milli }) => ({
      uuid: hardware.topology.gpus[index]?.uuid ?? "",
      milli,
    })),
    mig: devices("mig").map(({ index }) => hardware.migIds[index]?.uuid ?? ""),
    phis: devices("phis").map(({ index }) => index),
    wholeHost: take.need.whole !== "no",
  };
}

/** Translates between one host's allocations, which name CPUs and devices, and the amounts that placement uses. */
export interface Allocator {
  /** What the allocations leave free. */
  freeBeside(holds: readonly HostAllocation[]): Room;
  allocate(others: readonly HostAllocation[], take: Take): Allocation;
  /** Why a GPU cannot be used now, and what the empty host would have if all could. Null if all can. */
  gpuOutage: { reason: string; freeWhenRepaired: Room } | null;
}

export function allocatorFor(offer: HostOffer): Allocator {
  const hardware = hardwareOf(offer);
  const bare = (holds: readonly HostAllocation[]) => holds.map(({ allocation }) => allocation);
  const reason = offer.topology.gpus.find(({ unavailable }) => unavailable !== null)?.unavailable ?? null;
  return {
    freeBeside: (holds) => roomOf(hardware, bare(holds)),
    allocate: (others, take) => allocate(hardware, bare(others), take),
    gpuOutage: reason === null ? null : { reason, freeWhenRepaired: roomOf(hardwareOf(offer, true), []) },
  };
}
