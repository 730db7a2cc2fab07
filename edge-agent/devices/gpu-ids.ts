import type { Allocation } from "../../shared/allocation.ts";
import { isPretendGpu } from "../discovery/pretend.ts";

/** The ids of a member's GPUs and MIG devices that have a device behind them. */
export function realGpuIds({ gpus, mig }: Allocation): string[] {
  return [...gpus.map(({ uuid }) => uuid), ...mig].filter((id) => !isPretendGpu(id));
}
