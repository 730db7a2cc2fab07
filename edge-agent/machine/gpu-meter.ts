import type { Usage } from "../../events/usage.ts";

/** One member's GPU use over its samples: the peak of its memory and the mean of its utilisation. */
export class GpuMeter {
  private peakBytes: number | null = null;
  private percentSum = 0;
  private percents = 0;

  add({
    memoryBytes,
    utilisationPercent,
  }: {
    memoryBytes: number | null;
    utilisationPercent: number | null;
  }): void {
    if (memoryBytes !== null) this.peakBytes = Math.max(memoryBytes, this.peakBytes ?? 0);
    if (utilisationPercent === null) return;
    this.percentSum += utilisationPercent;
    this.percents++;
  }

  get usage(): Pick<Usage, "peakGpuMemoryBytes" | "gpuUtilisationPercent"> {
    const mean = this.percents === 0 ? null : Math.round((10 * this.percentSum) / this.percents) / 10;
    return { peakGpuMemoryBytes: this.peakBytes, gpuUtilisationPercent: mean };
  }
}
