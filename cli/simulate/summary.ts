import { sum } from "../../shared/lists.ts";
import type { Run } from "./experiment.ts";
import type { PolicyName } from "./placers.ts";

/** A run without its placements, which are kept only for the first run. */
export type Score = Omit<Run, "placements"> & { placed: number };

/** One policy's result, as means over the seeds. */
export interface Summary {
  policy: PolicyName;
  gpuAllocatedPercent: number;
  /** Jobs decided, placed or dropped, in a second of CPU time. */
  placementsPerSecond: number;
  jobsOffered: number;
  jobsPlaced: number;
  gpuAllocatedPercentBySeed: number[];
}

function mean<T>(items: readonly T[], amount: (item: T) => number): number {
  return sum(items, amount) / items.length;
}

function rounded(value: number): number {
  return Math.round(value * 1e4) / 1e4;
}

/** A tiny trace may take less time than the clock can tell. */
const MIN_SECONDS = 1e-6;

export function summarise(policy: PolicyName, scores: readonly Score[]): Summary {
  const jobsOffered = mean(scores, (score) => score.offered);
  const seconds = mean(scores, (score) => score.cpuSeconds);
  return {
    policy,
    gpuAllocatedPercent: rounded(mean(scores, (score) => score.gpuAllocatedPercent)),
    placementsPerSecond: Math.round(jobsOffered / Math.max(seconds, MIN_SECONDS)),
    jobsOffered: rounded(jobsOffered),
    jobsPlaced: rounded(mean(scores, (score) => score.placed)),
    gpuAllocatedPercentBySeed: scores.map((score) => rounded(score.gpuAllocatedPercent)),
  };
}

export function meanCurve(scores: readonly Score[]): Run["curve"] {
  return (scores[0]?.curve ?? []).map((_, at) => [
    mean(scores, ({ curve }) => curve[at]?.[0] ?? 0),
    mean(scores, ({ curve }) => curve[at]?.[1] ?? 0),
  ]);
}
