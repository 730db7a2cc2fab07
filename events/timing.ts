/** How long the control plane waits before it acts on a lost message or a silent host. */
export interface Timing {
  /** Work that is still unsettled after this long is repaired by the tick. */
  repairAfterMs: number;
  /** A host not heard from for this long gets no new jobs. */
  silentAfterMs: number;
  /** After this long, its jobs that allow it run again elsewhere. */
  lostAfterMs: number;
}

export const DEFAULT_TIMING: Timing = { repairAfterMs: 30_000, silentAfterMs: 100_000, lostAfterMs: 300_000 };
