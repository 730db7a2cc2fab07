import { WHOLE_GPU_MILLI } from "../../allocation.ts";
import { plural, printable } from "../../text.ts";
import { formatSize } from "../../units.ts";
import { countDevices, freeCpus, freeOn, type NodeSet, singleNodes, workingNodes } from "./fit.ts";
import { countsCores, type DeviceNeed, hugepagesOn, memoryOn, type Need, scheduledSwapOn } from "./need.ts";
import type { Room } from "./room.ts";

/** One resource that a need may run short of. */
export interface Measure {
  /** Measures with one key find the same amount free in any room. */
  key: string;
  asked(room: Room): number;
  free(room: Room): number;
  /** Such as `8 CPUs`. */
  phrase(room: Room): string;
  figure(amount: number): string;
}

function deviceNoun({ resources }: Need, want: DeviceNeed): string {
  if (want.sort === "phis") return plural(want.count, "Xeon Phi card");
  const models = resources.gpuModels.length > 0 ? ` (${printable(resources.gpuModels.join(" or "))})` : "";
  if (want.sort === "gpus")
    return `${want.milli < WHOLE_GPU_MILLI ? `${resources.gpus} of a GPU` : plural(want.count, "GPU")}${models}`;
  const { profile, minMemoryBytes } = resources.mig ?? {};
  const named = profile === undefined ? "" : ` of profile ${printable(profile)}`;
  const sized = minMemoryBytes === undefined ? "" : ` with at least ${formatSize(minMemoryBytes)}`;
  return `${plural(want.count, "MIG device")}${named}${sized}${models}`;
}

/** The scarcest sorts come first. Under strict NUMA each is measured on the host's best node for it. */
export function measuresOf(need: Need): Measure[] {
  const { cpus, cpuUnit, gpuModels, mig } = need.resources;
  const best = (amount: (room: Room, nodes: NodeSet) => number) => (room: Room) =>
    Math.max(
      0,
      ...(need.strict ? singleNodes(room.layout) : [[...room.nodes.keys()]]).map((nodes) =>
        amount(room, nodes),
      ),
    );
  const bytes = (noun: string, asked: (room: Room) => number, free: (room: Room) => number): Measure => ({
    key: noun,
    asked,
    free,
    phrase: (room) => `${formatSize(asked(room))} of ${noun}`,
    figure: formatSize,
  });
  const devices = need.devices.map((want): Measure => {
    const share = want.milli < WHOLE_GPU_MILLI;
    const largest = (room: Room) =>
      Math.max(0, ...room.gpus.filter(want.accepts).map((gpu) => gpu.freeMilli));
    return {
      key: JSON.stringify([want.sort, share, gpuModels, mig?.profile, mig?.minMemoryBytes]),
      asked: () => (share ? want.milli : want.count),
      free: share ? largest : best((room, nodes) => countDevices(room, want, nodes)),
      phrase: () => deviceNoun(need, want),
      figure: (amount) => String(share ? amount / WHOLE_GPU_MILLI : amount),
    };
  });
  return [
    ...devices,
    {
      key: cpuUnit,
      asked: () => cpus,
      free: best((room, nodes) =>
        freeOn(room, workingNodes(need, nodes), (node) => freeCpus(node, need, room.layout)),
      ),
      phrase: ({ layout }) => plural(cpus, countsCores(need, layout) ? "whole core" : "CPU"),
      figure: String,
    },
    bytes(
      "memory",
      ({ layout }) => memoryOn(need, layout),
      best((room, nodes) => freeOn(room, nodes, (node) => node.memoryBytes)),
    ),
    bytes(
      "hugepages",
      ({ layout }) => hugepagesOn(need, layout),
      best((room, nodes) => freeOn(room, nodes, (node) => node.hugepageBytes)),
    ),
    bytes(
      "swap",
      ({ layout }) => scheduledSwapOn(need, layout),
      (room) => room.swapBytes,
    ),
  ];
}

export function listed(items: readonly string[]): string {
  return items.length <= 1 ? items.join("") : `${items.slice(0, -1).join(", ")} and ${items.at(-1)}`;
}

export function onOneNode(need: Need): string {
  return need.strict ? " on one NUMA node" : "";
}

/** Such as `1 GPU, 8 CPUs and 4 GiB of memory`, with the room's defaults. */
export function describeNeed(need: Need, room: Room): string {
  const asked = measuresOf(need).filter((measure) => measure.asked(room) > 0);
  return (listed(asked.map((measure) => measure.phrase(room))) || "a job slot") + onOneNode(need);
}

/** Why one room does not hold a need that its host suits and admits. `free` follows the amounts. */
export function describeShortage(need: Need, room: Room, host: string, free: string): string {
  const short = measuresOf(need).filter((measure) => measure.free(room) < measure.asked(room));
  if (short.length === 0) return `${host} has each${free}, but not on the same node`;
  const figures = short.map(
    (measure) => `${measure.figure(measure.free(room))} of the ${measure.phrase(room)}`,
  );
  return `${host} has only ${listed(figures)}${free}`;
}
