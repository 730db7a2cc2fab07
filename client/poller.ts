import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../shared/input-error.ts";
import type { Link } from "./link.ts";

export interface PollOptions {
  signal?: AbortSignal;
  /** Told once when the cluster stops answering, with the error, and with null when it answers again. */
  onOutage?(error: unknown): void;
}

const SHORTEST_PAUSE_MS = 4;
const LONGEST_PAUSE_MS = 2000;
const OUTAGE_PAUSE_MS = 500;

/** A tenth of the time waited so far: an answer is seen at most 10% late, and a long wait costs few reads. */
export function pauseAfter(quietMs: number): number {
  return Math.min(LONGEST_PAUSE_MS, Math.max(SHORTEST_PAUSE_MS, quietMs / 10));
}

/** Paces a loop of reads, and carries it through an outage. */
export class Poller {
  private quietSince = Date.now();
  private reached = false;

  constructor(
    private readonly link: Pick<Link, "refresh">,
    private readonly options: PollOptions = {},
  ) {}

  /** Something changed, so more may follow soon. */
  stir(): void {
    this.quietSince = Date.now();
  }

  pause(): Promise<void> {
    return this.sleep(pauseAfter(Date.now() - this.quietSince));
  }

  /** A cluster that has never answered is a failure at once. One that has is tried until `deadline`. */
  async call<T>(work: () => Promise<T>, deadline = Infinity): Promise<T> {
    for (let failures = 0; ; failures++) {
      this.options.signal?.throwIfAborted();
      try {
        const result = await work();
        if (failures > 0) this.options.onOutage?.(null);
        this.reached = true;
        return result;
      } catch (error) {
        if (!this.reached || error instanceof InputError || Date.now() > deadline) throw error;
        if (failures === 0) this.options.onOutage?.(error);
        await this.sleep(OUTAGE_PAUSE_MS);
        this.link.refresh();
      }
    }
  }

  private async sleep(ms: number): Promise<void> {
    const { signal } = this.options;
    await sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}
