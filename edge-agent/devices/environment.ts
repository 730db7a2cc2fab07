import type { Allocation } from "../../shared/allocation.ts";

/**
 * Tells a job's libraries which accelerators are its own. It uses UUIDs, since indexes differ between tools.
 */
export function deviceEnvironment({ gpus, mig, phis }: Allocation): Record<string, string> {
  const visible = [...gpus.map(({ uuid }) => uuid), ...mig];
  return {
    CUDA_VISIBLE_DEVICES: visible.join(","),
    ...(visible.length > 0 && { CUDA_DEVICE_ORDER: "PCI_BUS_ID" }),
    ...(phis.length > 0 && { OFFLOAD_DEVICES: phis.join(",") }),
  };
}
