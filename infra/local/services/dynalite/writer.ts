import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../../shared/input-error.ts";
import type { SyncedLogs } from "../../table-files/synced-logs.ts";
import type { Callback, Change, Level } from "./level.ts";

/**
 * Makes all the writes of one turn of the event loop a single atomic batch. dynalite waits for an item's
 * index rows before it writes the item, so they are reported as written at once. They then join the item's
 * batch, and a crash cannot separate them.
 *
 * A write does not wait for the disk. Whoever tells another process of it calls `durable` first, so a power
 * cut can only lose writes that nobody has heard of.
 */
export class Writer {
  private changes: Change[] = [];
  private waiting: Callback[] = [];
  private writing = false;
  /** Resolves when the latest batch has been written. Its changes can be read a little before that. */
  private written = Promise.resolve();
  private batchesBegun = 0;
  private batchesSynced = 0;
  private syncing: Promise<void> | undefined;
  private fault: Error | undefined;

  constructor(
    private readonly level: Level,
    private readonly logs: SyncedLogs,
  ) {
    level.put = (key, value, done) => this.add({ type: "put", key, value }, done);
    level.del = (key, done) => this.add({ type: "del", key }, done);
  }

  /**
   * Resolves once all that could be read before the call is on the disk. Callers share syncs, and one that is in
   * no hurry can first wait `patienceMs` for another's.
   */
  async durable(patienceMs = 0): Promise<void> {
    const needed = this.batchesBegun;
    if (patienceMs > 0) await sleep(patienceMs);
    while (!this.fault && this.batchesSynced < needed) {
      this.syncing ??= this.sync();
      await this.syncing;
    }
    if (this.fault) throw this.fault;
  }

  private async sync(): Promise<void> {
    // The next batch begins in a later turn of the event loop, so none is under way after this.
    await this.written;
    const batches = this.batchesBegun;
    try {
      if (!this.fault) await this.logs.sync();
      this.batchesSynced = batches;
    } catch (error) {
      this.fail(error);
    }
    this.syncing = undefined;
  }

  /** After a failed write or sync the log may have a gap, and nothing written behind a gap can be recovered. */
  private fail(cause: unknown): void {
    this.fault ??= new Error(
      `the local cluster's table cannot be written (${messageOf(cause)}); put that right, then run "berth local down" and "berth local up --detach"`,
    );
  }

  private add(change: Change, done: Callback): void {
    this.changes.push(change);
    if (change.key.startsWith("index-")) process.nextTick(done);
    else this.waiting.push(done);
    if (!this.writing) setImmediate(() => this.flush());
    this.writing = true;
  }

  private flush(): void {
    const [batch, callbacks] = [this.changes, this.waiting];
    [this.changes, this.waiting] = [[], []];
    this.batchesBegun++;
    this.written = new Promise((resolve) => {
      const finish = (error?: unknown) => {
        if (error) this.fail(error);
        resolve();
        this.writing = this.changes.length > 0;
        if (this.writing) setImmediate(() => this.flush());
        for (const done of callbacks) done(this.fault);
      };
      if (this.fault) finish();
      else this.level.batch(batch, finish);
    });
  }
}
