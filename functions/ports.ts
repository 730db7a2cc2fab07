import type { Notice } from "../events/notices.ts";
import type { Table } from "../store/table.ts";

export interface OutgoingMessage {
  body: string;
  /** For a FIFO queue. */
  fifo?: { group: string; deduplicationId: string };
}

export interface Queues {
  /** Throws if any message could not be sent. */
  send(queueUrl: string, messages: readonly OutgoingMessage[]): Promise<void>;
}

export interface Bus {
  /** Throws if any notice could not be put. */
  publish(notices: readonly Notice[]): Promise<void>;
}

export interface Log {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

export interface Timing {
  /** Work that is still unsettled after this long is repaired by the tick. */
  repairAfterMs: number;
  /** A host not heard from for this long gets no new jobs. */
  silentAfterMs: number;
  /** After this long, its jobs that allow it run again elsewhere. */
  lostAfterMs: number;
}

export const DEFAULT_TIMING: Timing = { repairAfterMs: 30_000, silentAfterMs: 100_000, lostAfterMs: 300_000 };

/** All that the handlers take from the world. */
export interface Services {
  table: Table;
  queues: Queues;
  bus: Bus;
  factsQueueUrl: string;
  /** The pools that have a facts queue of their own, named by the prefix, the pool and `.fifo`. */
  busyPools?: { pools: readonly string[]; queueUrlPrefix: string };
  hostQueueUrlPrefix: string;
  timing: Timing;
  log: Log;
  now(): number;
  /** Random letters and digits, never the same twice. */
  newId(): string;
}
