import { WHOLE_GPU_MILLI } from "../../allocation.ts";
import { cached, sum } from "../../lists.ts";
import { modelFilter } from "./gpu-model.ts";

/** One shape of GPU job, and how common it is. */
export interface Shape {
  cpus: number;
  memoryBytes: number;
  gpuMilli: number;
  models: readonly string[];
  weight: number;
}

/** How many jobs that ask for a share can be expected to try a partly used GPU before the pool is full. */
const OFFERS = 4;
/** The commonest shapes, which are tested one by one against a host's CPUs and memory. */
const MAX_TYPICAL = 64;

/**
 * What the job mix predicts for free capacity on one model of GPU. The arrays are indexed by a GPU's free
 * thousandths.
 */
export interface GpuForecast {
  /** The thousandths that will stay unused, because no likely shares add up to them. */
  leftover: Float64Array;
  /** The CPUs and memory that the jobs which fill the GPU will need. */
  cpus: Float64Array;
  memoryBytes: Float64Array;
  /** The fraction of all GPU capacity asked for that may not run on this model. */
  refused: number;
  typical: TypicalShapes;
}

/** The commonest shapes, smallest first. They are read for every host costed, so each field is a flat array. */
interface TypicalShapes {
  gpuMilli: Int32Array;
  cpus: Float64Array;
  memoryBytes: Float64Array;
  /** As fractions of all typical jobs, those that refuse the model included. */
  weight: Float64Array;
  totalWeight: number;
}

/** One shape for each size of share, with its jobs' mean CPUs and memory. The weights add up to 1. */
function shareSizes(shapes: readonly Shape[]): Shape[] {
  const bySize = new Map<number, Shape[]>();
  for (const shape of shapes)
    if (shape.gpuMilli < WHOLE_GPU_MILLI) cached(bySize, shape.gpuMilli, () => []).push(shape);
  const total = sum([...bySize.values()].flat(), (shape) => shape.weight);
  return [...bySize].map(([gpuMilli, alike]) => {
    const weight = sum(alike, (shape) => shape.weight);
    const mean = (field: "cpus" | "memoryBytes") =>
      sum(alike, (shape) => shape.weight * shape[field]) / weight;
    return {
      gpuMilli,
      cpus: mean("cpus"),
      memoryBytes: mean("memoryBytes"),
      models: [],
      weight: weight / total,
    };
  });
}

/**
 * A gap is the free part of a partly used GPU. Each round offers every size of gap one more share, drawn from
 * the mix, and the gap takes it if less would be left unused in the end.
 */
function fillGaps(shares: readonly Shape[]): Pick<GpuForecast, "leftover" | "cpus" | "memoryBytes"> {
  const smallestFirst = shares.toSorted((a, b) => a.gpuMilli - b.gpuMilli);
  const leftover = new Float64Array(WHOLE_GPU_MILLI + 1).map((_, freeMilli) => freeMilli);
  const cpus = new Float64Array(leftover.length);
  const memoryBytes = new Float64Array(leftover.length);
  for (let round = 0; round < OFFERS; round++) {
    // Largest first, so that each gap reads the smaller ones as the last round left them.
    for (let freeMilli = WHOLE_GPU_MILLI - 1; freeMilli > 0; freeMilli--) {
      const left = leftover[freeMilli] ?? 0;
      const cpusBefore = cpus[freeMilli] ?? 0;
      const memoryBefore = memoryBytes[freeMilli] ?? 0;
      let moreLeftover = 0;
      let moreCpus = 0;
      let moreMemory = 0;
      for (const share of smallestFirst) {
        const rest = freeMilli - share.gpuMilli;
        if (rest < 0) break;
        const leftAfter = leftover[rest] ?? 0;
        if (leftAfter >= left) continue;
        moreLeftover += share.weight * (leftAfter - left);
        moreCpus += share.weight * (share.cpus + (cpus[rest] ?? 0) - cpusBefore);
        moreMemory += share.weight * (share.memoryBytes + (memoryBytes[rest] ?? 0) - memoryBefore);
      }
      leftover[freeMilli] = left + moreLeftover;
      cpus[freeMilli] = cpusBefore + moreCpus;
      memoryBytes[freeMilli] = memoryBefore + moreMemory;
    }
  }
  return { leftover, cpus, memoryBytes };
}

/** `mix` is commonest first, and `allows` picks the shapes that may use the model. */
function forecastOf(mix: readonly Shape[], allows: (shape: Shape) => boolean): GpuForecast {
  const shapes = mix.filter(allows);
  const askedMilli = (of: readonly Shape[]) => sum(of, (shape) => shape.weight * shape.gpuMilli);
  const gaps = fillGaps(shareSizes(shapes));
  const gpusAsked = askedMilli(shapes) / WHOLE_GPU_MILLI || 1;
  for (const field of ["cpus", "memoryBytes"] as const)
    gaps[field][WHOLE_GPU_MILLI] = sum(shapes, (shape) => shape.weight * shape[field]) / gpusAsked;
  const commonest = mix.slice(0, MAX_TYPICAL);
  const total = sum(commonest, (shape) => shape.weight);
  const typical = commonest
    .filter(allows)
    .map((shape) => ({ ...shape, weight: shape.weight / total }))
    .sort((a, b) => a.gpuMilli - b.gpuMilli);
  return {
    leftover: gaps.leftover,
    cpus: gaps.cpus,
    memoryBytes: gaps.memoryBytes,
    refused: 1 - askedMilli(shapes) / (askedMilli(mix) || 1),
    typical: {
      gpuMilli: new Int32Array(typical.map((shape) => shape.gpuMilli)),
      cpus: new Float64Array(typical.map((shape) => shape.cpus)),
      memoryBytes: new Float64Array(typical.map((shape) => shape.memoryBytes)),
      weight: new Float64Array(typical.map((shape) => shape.weight)),
      totalWeight: sum(typical, (shape) => shape.weight),
    },
  };
}

/** Gives the forecast for each model of GPU. Models that the same shapes allow, as most do, share one. */
export function forecaster(mix: readonly Shape[]): (model: string) => GpuForecast {
  const filters = new Map(mix.map((shape) => [shape, modelFilter(shape.models)]));
  const byModel = new Map<string, GpuForecast>();
  const byAllowedShapes = new Map<string, GpuForecast>();
  return (model) =>
    cached(byModel, model, () => {
      const allows = (shape: Shape) => filters.get(shape)?.(model) ?? true;
      return cached(byAllowedShapes, mix.map(allows).join(), () => forecastOf(mix, allows));
    });
}
