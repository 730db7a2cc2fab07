import { Readable } from "node:stream";

export type Callback = (error?: unknown, value?: unknown) => void;
type Change = { type: "put"; key: string; value: unknown } | { type: "del"; key: string };

/** dynalite's LevelDB, to which it has added callbacks. */
export interface Level {
  open(): Promise<void>;
  getSync(key: string): unknown;
  get(key: string, done: Callback): void;
  put(key: string, value: unknown, done: Callback): void;
  del(key: string, done: Callback): void;
  batch(changes: Change[], done: Callback): void;
  values(range: unknown): AsyncIterable<unknown>;
  createValueStream(range: unknown): Readable;
}

/** Reads synchronously, because a trip to the thread pool costs more than a read from LevelDB's cache. */
function readInPlace(level: Level): void {
  level.get = (key, done) => process.nextTick(done, null, level.getSync(key));
}

/**
 * dynalite's own stream never closes a query's iterator, which leaks memory and keeps the table's old files.
 */
function closeIterators(level: Level): void {
  level.createValueStream = (range) => Readable.from(level.values(range));
}

/**
 * Makes all the writes of one turn of the event loop a single atomic batch. dynalite waits for an item's
 * index rows before it writes the item, so they are reported as written at once. They then join the item's
 * batch, and a crash cannot separate them.
 */
function writeInBatches(level: Level): void {
  let changes: Change[] = [];
  let waiting: Callback[] = [];
  let writing = false;
  const flush = () => {
    const [batch, callbacks] = [changes, waiting];
    [changes, waiting] = [[], []];
    level.batch(batch, (error) => {
      writing = changes.length > 0;
      if (writing) setImmediate(flush);
      for (const done of callbacks) done(error);
    });
  };
  const add = (change: Change, done: Callback) => {
    changes.push(change);
    if (change.key.startsWith("index-")) process.nextTick(done);
    else waiting.push(done);
    if (!writing) setImmediate(flush);
    writing = true;
  };
  level.put = (key, value, done) => add({ type: "put", key, value }, done);
  level.del = (key, done) => add({ type: "del", key }, done);
}

export function tuneLevel(level: Level): void {
  readInPlace(level);
  closeIterators(level);
  writeInBatches(level);
}
