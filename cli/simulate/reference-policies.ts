import { WHOLE_GPU_MILLI } from "../../shared/allocation.ts";
import { cached, sum } from "../../shared/lists.ts";
import type { FreeResources } from "../../shared/scheduler/placement/free-resources.ts";
import { gpuMilliOf, type Policy, TIE, tightestGpu } from "../../shared/scheduler/placement/policy.ts";
import type { MemberRequest } from "../../shared/scheduler/placement/request.ts";
import { freeAfter, selectResources } from "../../shared/scheduler/placement/select-resources.ts";
import type { Cluster } from "./cluster.ts";

/** FGD plans for the commonest shapes that make up this fraction of the jobs. */
const TYPICAL_PART = 0.95;
const MAX_TYPICAL_SHAPES = 256;

/** Picks the node left with the least CPU and GPU free, each as a fraction of the largest node's. */
export function bestFit({ hosts }: Cluster): Policy {
  const emptyHosts = [...hosts.values()].map((allocator) => allocator.freeBeside([]));
  const largest = (amount: (free: FreeResources) => number) =>
    emptyHosts.reduce((most, free) => Math.max(most, amount(free)), 1);
  const threads = largest((free) => free.threads);
  const gpuMilli = largest((free) => free.gpuMilli);
  return {
    cost: (free, member, gpu) =>
      (free.threads - member.resources.cpus) / threads +
      (free.gpuMilli - gpuMilliOf(member)) / gpuMilli +
      tightestGpu(gpu),
    effort: Number.POSITIVE_INFINITY,
  };
}

function typicalShapes({ jobs }: Cluster): { member: MemberRequest; weight: number }[] {
  const shapes = new Map<string, { member: MemberRequest; weight: number }>();
  for (const { member } of jobs) {
    const { cpus, gpus, gpuModels } = member.resources;
    cached(shapes, `${cpus}:${gpus}:${gpuModels}`, () => ({ member, weight: 0 })).weight += 1 / jobs.length;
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
function fragment(free: FreeResources, { resources, devices: [wanted] }: MemberRequest): number {
  const [first] = free.gpus;
  if (!wanted || !first || free.threads < resources.cpus || !wanted.accepts(first)) return free.gpuMilli;
  let usable = 0;
  let tooSmall = 0;
  for (const { freeMilli } of free.gpus) {
    if (freeMilli >= wanted.milli) usable++;
    else tooSmall += freeMilli;
  }
  return usable < wanted.count ? free.gpuMilli : tooSmall;
}

/** Fragmentation gradient descent (Weng et al., USENIX ATC 2023), which is given the whole mix in advance. */
export function fgd(cluster: Cluster): Policy {
  const shapes = typicalShapes(cluster);
  const fragmentation = (free: FreeResources) =>
    sum(shapes, ({ member, weight }) => weight * fragment(free, member)) / WHOLE_GPU_MILLI;
  const known = new WeakMap<FreeResources, number>();
  const tieBreak = bestFit(cluster);
  return {
    cost(free, member, gpu) {
      const next = freeAfter(free, selectResources(free, member, gpu ? [gpu] : free.gpus));
      const added = fragmentation(next) - cached(known, free, () => fragmentation(free));
      // Kubernetes scores nodes in whole numbers from 0 to 100, so small differences tie, and best fit
      // settles them.
      return TIE * tieBreak.cost(free, member, gpu) - Math.floor(100 / (1 + Math.exp(added)));
    },
    effort: Number.POSITIVE_INFINITY,
  };
}
