import type { Report } from "../../events/reports.ts";
import { messageOf } from "../../shared/input-error.ts";
import { jsonBytes } from "../../shared/plain-data.ts";
import { KiB, SECOND_MS } from "../../shared/units.ts";
import { type Cancel, type Ports, sleep } from "./ports.ts";

const MAX_REPORTS = 100;
export const MAX_MESSAGE_BYTES = 240 * KiB;
const LAZY_MS = SECOND_MS;
/**
 * Each message costs the control plane a scheduling pass. So while many members start at once, reports wait until
 * about half have theirs. If they waited for all, the host would then have nothing to do during the pass.
 */
const GATHER_STEP_MS = 10;
const MAX_GATHER_MS = 120;

export function retryDelayMs(failures: number): number {
  // Retries are quick for the first minute, since most outages end by then. After that they spare a service
  // that is down.
  return failures < 60 ? Math.min(50 * 2 ** failures, SECOND_MS) : 5 * SECOND_MS;
}

/**
 * Reports that wait to be sent. Only the newest on each subject is kept, so an outage takes bounded memory.
 */
export class Outbox {
  private readonly waiting = new Map<string, Report>();
  private sending = false;
  private urgent = false;
  private timer: Cancel | null = null;

  /** `countStarting` gives how many members are about to have a report. */
  constructor(
    private readonly ports: Pick<Ports, "link" | "clock" | "log">,
    private readonly countStarting: () => number,
  ) {}

  send(subject: string, report: Report): void {
    this.waiting.set(subject, report);
    this.hurry();
  }

  /** Sends a report that is not urgent, after a moment in which others may join it in one message. */
  sendSoon(subject: string, report: Report): void {
    this.waiting.set(subject, report);
    this.timer ??= this.ports.clock.after(LAZY_MS, () => {
      this.timer = null;
      this.hurry();
    });
  }

  private hurry(): void {
    this.urgent = true;
    if (this.sending) return;
    this.sending = true;
    queueMicrotask(() => void this.drain());
  }

  private nextBatch(): [string, Report][] {
    const batch: [string, Report][] = [];
    let bytes = 0;
    for (const entry of this.waiting) {
      bytes += jsonBytes(entry[1]) + 1;
      if (batch.length === MAX_REPORTS || (batch.length > 0 && bytes > MAX_MESSAGE_BYTES)) break;
      batch.push(entry);
    }
    this.urgent = batch.length < this.waiting.size;
    return batch;
  }

  private expectsMore(): boolean {
    return this.waiting.size < Math.min(MAX_REPORTS, this.countStarting() - 1);
  }

  private async drain(): Promise<void> {
    const { link, clock, log } = this.ports;
    for (let failures = 0; this.urgent && this.waiting.size > 0; ) {
      for (let ms = 0; ms < MAX_GATHER_MS && this.expectsMore(); ms += GATHER_STEP_MS)
        await sleep(clock, GATHER_STEP_MS);
      const batch = this.nextBatch();
      try {
        await link.send(JSON.stringify(batch.map(([, report]) => report)));
        for (const [subject, report] of batch) {
          if (this.waiting.get(subject) === report) this.waiting.delete(subject);
        }
        failures = 0;
      } catch (error) {
        if (failures === 0) log.warn({ error: messageOf(error) }, "cannot send reports; trying again");
        this.urgent = true;
        await sleep(clock, retryDelayMs(failures++));
      }
    }
    this.sending = false;
  }
}
