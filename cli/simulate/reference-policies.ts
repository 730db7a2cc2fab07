import { WHOLE_GPU_MILLI } from "../../shared/allocation.ts";
import { cached, sum } from "../../shared/lists.ts";
import type { Need } from "../../shared/scheduler/placement/need.ts";
import { gpuMilliOf, type Policy, TIE, tightestGpu } from "../../shared/scheduler/placement/policy.ts";
import type { Room } from "../../shared/scheduler/placement/room.ts";
import { after, takeFrom } from "../../shared/scheduler/placement/take.ts";
import type { Cluster } from "./cluster.ts";

/** FGD plans for the commonest shapes that make up this part of the jobs. */
const TYPICAL_PART = 0.95;
const MAX_TYPICAL_SHAPES = 256;

/** The least CPU and GPU left free, each as a part of the largest node's. */
export function bestFit({ hosts }: Cluster): Policy {
  const emptyHosts = [...hosts.values()].map((allocator) => allocator.freeBeside([]));
  const largest = (amount: (room: Room) => number) =>
    emptyHosts.reduce((most, room) => Math.max(most, amount(room)), 1);
  const threads = largest((room) => room.threads);
  const gpuMilli = largest((room) => room.gpuMilli);
  return {
    cost: (room, need, gpu) =>
      (room.threads - need.resources.cpus) / threads +
      (room.gpuMilli - gpuMilliOf(need)) / gpuMilli +
      tightestGpu(gpu),
    effort: Number.POSITIVE_INFINITY,
  };
}

function typicalShapes({ jobs }: Cluster): { need: Need; weight: number }[] {
  const shapes = new Map<string, { need: Need; weight: number }>();
  for (const { need } of jobs) {
    const { cpus, gpus, gpuModels } = need.resources;
    cached(shapes, `${cpus}:${gpus}:${gpuModels}`, () => ({ need, weight: 0 })).weight += 1 / jobs.length;
  }
  let covered = 0;
  return [...shapes.values()]
    .sort((a, b) => b.weight - a.weight)
    .filter(({ weight }) => {
      covered += weight;
      return covered - weight < TYPICAL_PART;
    })
    .slice(0, MAX_TYPICAL_SHAPES);
}

/** The free GPU capacity that a job of this shape could not use. Like the paper, it leaves memory aside. */
function fragment(room: Room, { resources, devices: [want] }: Need): number {
  const [first] = room.gpus;
  if (!want || !first || room.threads < resources.cpus || !want.accepts(first)) return room.gpuMilli;
  let usable = 0;
  let tooSmall = 0;
  for (const { freeMilli } of room.gpus) {
    if (freeMilli >= want.milli) usable++;
    else tooSmall += freeMilli;
  }
  return usable < want.count ? room.gpuMilli : tooSmall;
}

/** Fragmentation gradient descent (Weng et al., USENIX ATC 2023), which is given the whole mix in advance. */
export function fgd(cluster: Cluster): Policy {
  const shapes = typicalShapes(cluster);
  const fragmentation = (room: Room) =>
    sum(shapes, ({ need, weight }) => weight * fragment(room, need)) / WHOLE_GPU_MILLI;
  const known = new WeakMap<Room, number>();
  const tieBreak = bestFit(cluster);
  return {
    cost(room, need, gpu) {
      const next = after(room, takeFrom(room, need, gpu ? [gpu] : room.gpus));
      const added = fragmentation(next) - cached(known, room, () => fragmentation(room));
      // A whole score from 0 to 100, as Kubernetes has, leaves small differences to best fit.
      return TIE * tieBreak.cost(room, need, gpu) - Math.floor(100 / (1 + Math.exp(added)));
    },
    effort: Number.POSITIVE_INFINITY,
  };
}
