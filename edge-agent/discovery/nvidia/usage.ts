import { type GpuQuery, readReport } from "./query.ts";
import type { GpuProcess } from "./report.ts";
import { type GpuSettings, runNvidiaSmi } from "./run.ts";

/** What is running on one GPU. */
export interface GpuUse {
  uuid: string;
  utilisationPercent: number | null;
  processes: GpuProcess[];
}

export function useOf({ gpus }: GpuQuery): GpuUse[] {
  return gpus.flatMap(({ uuid, utilisationPercent, processes }) =>
    uuid === null ? [] : [{ uuid, utilisationPercent, processes }],
  );
}

/** Samples every GPU once, for all jobs to share. Returns an empty list if nvidia-smi fails. */
export async function sampleGpuUse(settings: GpuSettings): Promise<GpuUse[]> {
  if (!settings.discover) return [];
  return useOf(await readReport(await runNvidiaSmi(settings, ["-q", "-x"])));
}

function sumOrUnknown(figures: readonly (number | null)[]): number | null {
  return figures.reduce<number | null>(
    (sum, figure) => (sum === null || figure === null ? null : sum + figure),
    0,
  );
}

/**
 * One job's part of a sample. `uuids` are its GPUs, or the parents of its MIG devices, and utilisation is the
 * mean over them. The driver measures only a whole GPU, so utilisation is unknown while another job's process
 * is on it too.
 */
export function gpuUsage(
  sample: readonly GpuUse[],
  job: { pids: Iterable<number>; uuids: readonly string[] },
): { memoryBytes: number | null; utilisationPercent: number | null } {
  const pids = new Set(job.pids);
  const gpus = sample
    .map((gpu) => ({ ...gpu, own: gpu.processes.filter(({ pid }) => pids.has(pid)) }))
    .filter((gpu) => gpu.own.length > 0 || job.uuids.includes(gpu.uuid));
  if (gpus.length === 0) return { memoryBytes: null, utilisationPercent: null };
  const busy = sumOrUnknown(
    gpus.map(({ own, processes, utilisationPercent }) =>
      own.length === processes.length ? utilisationPercent : null,
    ),
  );
  return {
    memoryBytes: sumOrUnknown(gpus.flatMap(({ own }) => own.map(({ memoryBytes }) => memoryBytes))),
    utilisationPercent: busy === null ? null : busy / gpus.length,
  };
}
