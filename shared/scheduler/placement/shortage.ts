import { WHOLE_GPU_MILLI } from "../../allocation.ts";
import { plural, printable } from "../../text.ts";
import { formatSize } from "../../units.ts";
import { countDevices, freeCpus, freeOn, homeNodes, type NodeSet, singleNodes } from "./fit.ts";
import type { FreeResources } from "./free-resources.ts";
import {
  countsCores,
  type DeviceRequest,
  hugepagesOn,
  type MemberRequest,
  memoryOn,
  scheduledSwapOn,
} from "./request.ts";

/** One resource that a member may run short of. */
export interface ResourceMeasure {
  /** Measures with the same key find the same amount free on any host. */
  key: string;
  asked(free: FreeResources): number;
  amountFree(free: FreeResources): number;
  /** Such as `8 CPUs`. */
  phrase(free: FreeResources): string;
  figure(amount: number): string;
}

function deviceNoun({ resources }: MemberRequest, wanted: DeviceRequest): string {
  if (wanted.kind === "phis") return plural(wanted.count, "Xeon Phi card");
  const models = resources.gpuModels.length > 0 ? ` (${printable(resources.gpuModels.join(" or "))})` : "";
  if (wanted.kind === "gpus")
    return `${wanted.milli < WHOLE_GPU_MILLI ? `${resources.gpus} of a GPU` : plural(wanted.count, "GPU")}${models}`;
  const { profile, minMemoryBytes } = resources.mig ?? {};
  const named = profile === undefined ? "" : ` of profile ${printable(profile)}`;
  const sized = minMemoryBytes === undefined ? "" : ` with at least ${formatSize(minMemoryBytes)}`;
  return `${plural(wanted.count, "MIG device")}${named}${sized}${models}`;
}

/** The scarcest resources come first. Under strict NUMA each is measured on the host's best node for it. */
export function measuresOf(member: MemberRequest): ResourceMeasure[] {
  const { cpus, cpuUnit, gpuModels, mig } = member.resources;
  const best = (amount: (free: FreeResources, nodes: NodeSet) => number) => (free: FreeResources) =>
    Math.max(
      0,
      ...(member.strict ? singleNodes(free.layout) : [[...free.nodes.keys()]]).map((nodes) =>
        amount(free, nodes),
      ),
    );
  const bytes = (
    noun: string,
    asked: (free: FreeResources) => number,
    amountFree: (free: FreeResources) => number,
  ): ResourceMeasure => ({
    key: noun,
    asked,
    amountFree,
    phrase: (free) => `${formatSize(asked(free))} of ${noun}`,
    figure: formatSize,
  });
  const devices = member.devices.map((wanted): ResourceMeasure => {
    const share = wanted.milli < WHOLE_GPU_MILLI;
    const largest = (free: FreeResources) =>
      Math.max(0, ...free.gpus.filter(wanted.accepts).map((gpu) => gpu.freeMilli));
    return {
      key: JSON.stringify([wanted.kind, share, gpuModels, mig?.profile, mig?.minMemoryBytes]),
      asked: () => (share ? wanted.milli : wanted.count),
      amountFree: share ? largest : best((free, nodes) => countDevices(free, wanted, nodes)),
      phrase: () => deviceNoun(member, wanted),
      figure: (amount) => String(share ? amount / WHOLE_GPU_MILLI : amount),
    };
  });
  return [
    ...devices,
    {
      key: cpuUnit,
      asked: () => cpus,
      amountFree: best((free, nodes) =>
        freeOn(free, homeNodes(member, nodes), (node) => freeCpus(node, member, free.layout)),
      ),
      phrase: ({ layout }) => plural(cpus, countsCores(member, layout) ? "whole core" : "CPU"),
      figure: String,
    },
    bytes(
      "memory",
      ({ layout }) => memoryOn(member, layout),
      best((free, nodes) => freeOn(free, nodes, (node) => node.memoryBytes)),
    ),
    bytes(
      "hugepages",
      ({ layout }) => hugepagesOn(member, layout),
      best((free, nodes) => freeOn(free, nodes, (node) => node.hugepageBytes)),
    ),
    bytes(
      "swap",
      ({ layout }) => scheduledSwapOn(member, layout),
      (free) => free.swapBytes,
    ),
  ];
}

export function listed(items: readonly string[]): string {
  return items.length <= 1 ? items.join("") : `${items.slice(0, -1).join(", ")} and ${items.at(-1)}`;
}

export function onOneNode(member: MemberRequest): string {
  return member.strict ? " on one NUMA node" : "";
}

/** Such as `1 GPU, 8 CPUs and 4 GiB of memory`, with the host's defaults filled in. */
export function describeMember(member: MemberRequest, free: FreeResources): string {
  const asked = measuresOf(member).filter((measure) => measure.asked(free) > 0);
  return (listed(asked.map((measure) => measure.phrase(free))) || "a job slot") + onOneNode(member);
}

/**
 * Why a member does not fit a host that suits and admits it. `suffix`, such as " free", follows the amounts.
 */
export function describeShortage(
  member: MemberRequest,
  free: FreeResources,
  host: string,
  suffix: string,
): string {
  const short = measuresOf(member).filter((measure) => measure.amountFree(free) < measure.asked(free));
  if (short.length === 0) return `${host} has each${suffix}, but not on the same node`;
  const figures = short.map(
    (measure) => `${measure.figure(measure.amountFree(free))} of the ${measure.phrase(free)}`,
  );
  return `${host} has only ${listed(figures)}${suffix}`;
}
