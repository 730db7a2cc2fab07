import { WHOLE_GPU_MILLI } from "../../shared/allocation.ts";
import { HostPolicy } from "../../shared/host-offer.ts";
import { cached } from "../../shared/lists.ts";
import { Constraints, Resources } from "../../shared/resources.ts";
import { type Demand, demandOf } from "../../shared/scheduler/placement/need.ts";
import { ANY_NODE, type Layout, makeRoom, type Room } from "../../shared/scheduler/placement/room.ts";
import type { TraceJob, TraceNode } from "./trace.ts";

export interface Job {
  name: string;
  gpuMilli: number;
  demand: Demand;
}

/** A trace as the engine takes it. */
export interface Cluster {
  rooms: ReadonlyMap<string, Room>;
  gpuMilli: number;
  jobs: Job[];
}

/** A trace sets no cap on the jobs of one node. */
const POLICY = HostPolicy.parse({ maxJobs: Number.MAX_SAFE_INTEGER });

function roomOf({ cpuMilli, memoryBytes, gpus }: TraceNode, model: string): Room {
  const layout: Layout = {
    key: `${cpuMilli}:${memoryBytes}:${gpus}:${model}`,
    policy: POLICY,
    labels: {},
    drivers: [],
    nodes: [{ id: 0, hasCpus: true, hasMemory: true, sharedByAll: false, distances: [0], memoryNode: 0 }],
    threads: cpuMilli,
    threadsPerCore: 1,
    memoryBytes,
    gpuMilli: gpus * WHOLE_GPU_MILLI,
    pageBytes: 0,
  };
  const gpu = { node: ANY_NODE, model, profile: null, memoryBytes: 0, freeMilli: WHOLE_GPU_MILLI };
  return makeRoom({
    layout,
    nodes: [{ threads: cpuMilli, cores: [], memoryBytes, hugepageBytes: 0, jobs: 0 }],
    gpus: Array.from({ length: gpus }, (_, index) => ({ index, ...gpu })),
    mig: [],
    phis: [],
    swapBytes: 0,
    jobs: 0,
    owner: "nobody",
  });
}

/**
 * The engine decides on amounts, whatever their unit, so here one of its CPUs is a thousandth of the trace's
 * and nothing is rounded. Models become numbers, because a trace's names match whole and a user's in part.
 */
export function clusterOf(nodes: readonly TraceNode[], jobs: readonly TraceJob[]): Cluster {
  const models = new Map<string, string>();
  const modelOf = (name: string) => cached(models, name.toLowerCase(), () => String(models.size));
  const usual = Resources.parse({});
  const constraints = Constraints.parse({});
  const demands = new Map<string, Demand>();
  const demandFor = ({ cpuMilli, memoryBytes, gpuMilli, models: names }: TraceJob) => {
    const gpuModels = [...new Set(names.map(modelOf))].sort();
    return cached(demands, `${cpuMilli}:${memoryBytes}:${gpuMilli}:${gpuModels}`, () => {
      const resources = {
        ...usual,
        cpus: cpuMilli,
        memoryBytes: memoryBytes || null,
        gpus: gpuMilli / WHOLE_GPU_MILLI,
        gpuModels,
      };
      return demandOf({
        chunks: [{ count: 1, resources }],
        distinctHosts: false,
        constraints,
        drivers: [],
        timeLimitMs: null,
      });
    });
  };
  return {
    rooms: new Map(nodes.map((node) => [node.name, roomOf(node, modelOf(node.model))])),
    gpuMilli: nodes.reduce((total, node) => total + node.gpus * WHOLE_GPU_MILLI, 0),
    jobs: jobs.map((job) => ({ name: job.name, gpuMilli: job.gpuMilli, demand: demandFor(job) })),
  };
}
