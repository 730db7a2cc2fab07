import { WHOLE_GPU_MILLI } from "../../allocation.ts";
import { least } from "../../lists.ts";
import { fits, fitsOneNode, serves } from "./fit.ts";
import { memoryOn, type Need, threadsOn } from "./need.ts";
import type { Device, Room } from "./room.ts";
import { type Take, takeFrom } from "./take.ts";

/** How to choose among rooms. Costs are remembered, so a policy that changes its mind is a new object. */
export interface Policy {
  /** Lowest wins. `gpu` is the device for a share. */
  cost(room: Room, need: Need, gpu: Device | undefined): number;
  /** How many rooms not yet costed for a need are costed before each choice. */
  effort: number;
}

/** Above any policy's cost: a host where the job lies on one NUMA node beats every host where it would not. */
const SPANNING_COST = 1e7;

function spanningCost(room: Room, need: Need): number {
  return need.whole === "alone" || fitsOneNode(room, need) ? 0 : SPANNING_COST;
}

function shareCost(room: Room, need: Need, policy: Policy, gpu: Device): number {
  const [want] = need.devices;
  if (!want || !serves(gpu, want, null)) return Number.POSITIVE_INFINITY;
  const spanning = room.nodes.length > 1 && !fitsOneNode({ ...room, gpus: [gpu] }, need);
  if (spanning && need.strict) return Number.POSITIVE_INFINITY;
  return policy.cost(room, need, gpu) + (spanning ? SPANNING_COST : 0);
}

/** The cost of the best way to put the need in the room; infinite if it does not fit. */
export function costIn(room: Room, need: Need, policy: Policy): number {
  if (!fits(room, need)) return Number.POSITIVE_INFINITY;
  if (need.shareMilli === 0) return policy.cost(room, need, undefined) + spanningCost(room, need);
  let lowest = Number.POSITIVE_INFINITY;
  let last: Device | undefined;
  for (const gpu of room.gpus) {
    if (gpu.freeMilli === last?.freeMilli && gpu.node === last.node && gpu.model === last.model) continue;
    lowest = Math.min(lowest, shareCost(room, need, policy, gpu));
    last = gpu;
  }
  return lowest;
}

/** That best way, for a need that fits. Among GPUs of equal cost, the host's NUMA placement type decides. */
export function bestTake(room: Room, need: Need, policy: Policy): Take {
  if (need.shareMilli === 0) return takeFrom(room, need);
  const costs = room.gpus.map((gpu) => shareCost(room, need, policy, gpu));
  const lowest = least(costs, (cost) => cost);
  return takeFrom(
    room,
    need,
    room.gpus.filter((_, at) => costs[at] === lowest),
  );
}

export function gpuMilliOf(need: Need): number {
  return need.shareMilli + need.wholeGpus * WHOLE_GPU_MILLI;
}

/** The mean part of the host's CPUs, memory and GPUs that would be left free, from 0 to 1. */
export function partLeft(room: Room, need: Need): number {
  const { layout } = room;
  const cpus = (room.threads - threadsOn(need, layout)) / (layout.threads || 1);
  const memory = (room.memoryBytes - memoryOn(need, layout)) / (layout.memoryBytes || 1);
  if (layout.gpuMilli === 0) return (cpus + memory) / 2;
  return (cpus + memory + (room.gpuMilli - gpuMilliOf(need)) / layout.gpuMilli) / 3;
}

/** Small enough to decide only between costs that are otherwise equal. */
export const TIE = 1e-6;

/** Puts a share on the fullest GPU that holds it. */
export function tightestGpu(gpu: Device | undefined): number {
  return (TIE * (gpu?.freeMilli ?? 0)) / WHOLE_GPU_MILLI;
}

export const pack: Policy = {
  cost: (room, need, gpu) => partLeft(room, need) + tightestGpu(gpu) - TIE * room.jobs,
  effort: Number.POSITIVE_INFINITY,
};

export const spread: Policy = {
  cost: (room, need, gpu) => -pack.cost(room, need, gpu),
  effort: Number.POSITIVE_INFINITY,
};
