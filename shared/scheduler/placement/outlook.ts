import { WHOLE_GPU_MILLI } from "../../allocation.ts";
import { cached, sum } from "../../lists.ts";

/** One shape of GPU job, and how common it is. */
export interface Shape {
  cpus: number;
  memoryBytes: number;
  gpuMilli: number;
  models: readonly string[];
  weight: number;
}

/** How many shares a part-used GPU can expect to be offered before the pool is full. */
const OFFERS = 4;
/** The commonest shapes, which are tested one by one against a host's CPUs and memory. */
const MAX_TYPICAL = 64;

/** What the mix says will become of free capacity on one model of GPU. Arrays are by free thousandths. */
export interface Outlook {
  /** What will stay unused because no shares add up to it. */
  leftover: Float64Array;
  /** What the jobs that fill it will need. */
  cpus: Float64Array;
  memoryBytes: Float64Array;
  /** The part of all GPU demand that does not allow this model. */
  refused: number;
  /** Smallest first, with weights as parts of all jobs. */
  typical: Shape[];
  typicalWeight: number;
}

/** One shape for each size of share, with its jobs' mean CPUs and memory, and its part of all shares. */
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

/** Each round offers every gap one more share, which it takes if that lowers what it expects to leave. */
function fillGaps(shares: readonly Shape[]): Pick<Outlook, "leftover" | "cpus" | "memoryBytes"> {
  const leftover = Float64Array.from({ length: WHOLE_GPU_MILLI + 1 }, (_, free) => free);
  const cpus = new Float64Array(leftover.length);
  const memoryBytes = new Float64Array(leftover.length);
  for (let round = 0; round < OFFERS; round++) {
    // Largest first, so that each gap reads the smaller ones as the last round left them.
    for (let free = WHOLE_GPU_MILLI - 1; free > 0; free--) {
      const left = leftover[free] ?? 0;
      const cpusBefore = cpus[free] ?? 0;
      const memoryBefore = memoryBytes[free] ?? 0;
      for (const { gpuMilli, weight, cpus: ownCpus, memoryBytes: ownMemory } of shares) {
        const rest = free - gpuMilli;
        if (rest < 0 || (leftover[rest] ?? 0) >= left) continue;
        leftover[free] = (leftover[free] ?? 0) + weight * ((leftover[rest] ?? 0) - left);
        cpus[free] = (cpus[free] ?? 0) + weight * (ownCpus + (cpus[rest] ?? 0) - cpusBefore);
        memoryBytes[free] =
          (memoryBytes[free] ?? 0) + weight * (ownMemory + (memoryBytes[rest] ?? 0) - memoryBefore);
      }
    }
  }
  return { leftover, cpus, memoryBytes };
}

/** `mix` is commonest first, and `allows` picks the shapes that may use the model. */
export function outlookOf(mix: readonly Shape[], allows: (shape: Shape) => boolean): Outlook {
  const shapes = mix.filter(allows);
  const demandMilli = (of: readonly Shape[]) => sum(of, (shape) => shape.weight * shape.gpuMilli);
  const gaps = fillGaps(shareSizes(shapes));
  const gpusAsked = demandMilli(shapes) / WHOLE_GPU_MILLI || 1;
  for (const field of ["cpus", "memoryBytes"] as const)
    gaps[field][WHOLE_GPU_MILLI] = sum(shapes, (shape) => shape.weight * shape[field]) / gpusAsked;
  const commonest = mix.slice(0, MAX_TYPICAL);
  const total = sum(commonest, (shape) => shape.weight);
  const typical = commonest
    .filter(allows)
    .map((shape) => ({ ...shape, weight: shape.weight / total }))
    .sort((a, b) => a.gpuMilli - b.gpuMilli);
  return {
    ...gaps,
    refused: 1 - demandMilli(shapes) / (demandMilli(mix) || 1),
    typical,
    typicalWeight: sum(typical, (shape) => shape.weight),
  };
}
