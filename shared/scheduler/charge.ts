import { type Allocation, totalBytes, WHOLE_GPU_MILLI } from "../allocation.ts";
import { sum } from "../lists.ts";
import { GiB } from "../units.ts";

/** Charges are whole numbers, in thousandths of a CPU, so that a running total gathers no rounding errors. */
export const CPU_CHARGE = 1000;
const GPU_CHARGE = 8 * CPU_CHARGE;
const MIG_OR_PHI_CHARGE = 2 * CPU_CHARGE;
const GIB_CHARGE = CPU_CHARGE / 4;
const MIN_CHARGE = CPU_CHARGE / 10;

/** Fair share charges an allocation for its CPUs, its memory or its devices, whichever is worth most. */
export function chargeFor({ cpus, memory, hugepages, gpus, mig, phis }: Allocation): number {
  const devices =
    sum(gpus, ({ milli }) => (milli / WHOLE_GPU_MILLI) * GPU_CHARGE) +
    (mig.length + phis.length) * MIG_OR_PHI_CHARGE;
  const bytes = totalBytes(memory) + totalBytes(hugepages);
  return Math.round(Math.max(MIN_CHARGE, cpus.length * CPU_CHARGE, (bytes / GiB) * GIB_CHARGE, devices));
}
