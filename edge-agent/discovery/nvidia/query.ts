import { type ListedGpu, parseListing } from "./listing.ts";
import type { ReportedGpu } from "./report.ts";
import { type Answer, type GpuSettings, runNvidiaSmi } from "./run.ts";

export interface GpuQuery {
  gpus: ReportedGpu[];
  listing: ListedGpu[];
  /** Why the answer is not whole. */
  fault: string | null;
  /** The tool is not installed. */
  missing: boolean;
}

export const NO_GPUS: GpuQuery = { gpus: [], listing: [], fault: null, missing: false };

/** Reads the output of `nvidia-smi -q -x`. A host without GPUs never loads the XML parser. */
export async function readReport({ text, fault, missing = false }: Answer): Promise<GpuQuery> {
  if (!text.includes("<nvidia_smi_log")) {
    return { ...NO_GPUS, missing, fault: fault ?? "nvidia-smi printed no XML report" };
  }
  const { gpus, complete } = (await import("./report.ts")).parseReport(text);
  return {
    ...NO_GPUS,
    gpus,
    fault: fault ?? (complete ? null : "nvidia-smi's report is damaged or cut short"),
  };
}

export async function queryGpus(settings: GpuSettings): Promise<GpuQuery> {
  if (!settings.discover) return NO_GPUS;
  const query = await readReport(await runNvidiaSmi(settings, ["-q", "-x"]));
  if (!query.gpus.some((gpu) => gpu.mig.length > 0)) return query;
  const { text, fault } = await runNvidiaSmi(settings, ["-L"]);
  return { ...query, listing: parseListing(text), fault: query.fault ?? fault };
}
