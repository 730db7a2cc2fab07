import type { Notice } from "../events/notices.ts";

export interface Key {
  pk: string;
  sk: string;
}

export interface Row extends Key {
  /** The version of the format of `data`. */
  format: number;
  /** Rises by one with each conditional write. */
  rev: number;
  /** Unique to one write, so that a retry can tell its own success from a rival's. */
  writer: string;
  /** JSON. */
  data: string;
  /** Its place in the listing index, which only people read. */
  listing?: Key;
  /** In seconds since the epoch. */
  expiresAt?: number;
}

export interface Range {
  /** Only sort keys below this. */
  before?: string;
  limit?: number;
}

/** The table. Reads are consistent, except `list`; paging and retries happen inside. */
export interface Table {
  get(key: Key): Promise<Row | undefined>;
  /** The rows that exist, in no order. */
  getMany(keys: readonly Key[]): Promise<Row[]>;
  /** In order of sort key. */
  query(pk: string, range?: Range): Promise<Row[]>;
  /** Writes only if the stored row's `rev` is one less; no row counts as 0. False if it is not. */
  swap(row: Row): Promise<boolean>;
  /** Unconditional and not atomic. */
  write(puts: readonly Row[], deletes: readonly Key[]): Promise<void>;
  /** A page of the listing index, highest sort key first. It may lag. */
  list(pk: string, range?: Range): Promise<{ key: Key; sortKey: string }[]>;
}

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
