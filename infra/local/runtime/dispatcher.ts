import { setTimeout as sleep } from "node:timers/promises";

export interface Delivery<T> {
  item: T;
  /** It is 1 on the first delivery. */
  tries: number;
}

export interface DispatchRules<T> {
  batchSize: number;
  /**
   * How many batches of one group may be handled at once. With 1, items are handled in order, as from a FIFO
   * queue.
   */
  atOnce: number;
  /** Gives the items that failed. Throwing fails them all. */
  handle(batch: Delivery<T>[]): Promise<T[]>;
  /** The pause before each further try. An item that fails after the last is given up. */
  retryAfterMs: readonly number[];
  giveUp(item: T): void;
}

interface Group<T> {
  waiting: Delivery<T>[];
  workers: number;
}

/** Feeds a handler as Lambda does: in batches, retrying failed items and finally giving up on them. */
export class Dispatcher<T> {
  private readonly groups = new Map<string, Group<T>>();

  constructor(private readonly rules: DispatchRules<T>) {}

  get idle(): boolean {
    return this.groups.size === 0;
  }

  add(item: T, groupName = ""): void {
    const group = this.groups.get(groupName) ?? { waiting: [], workers: 0 };
    this.groups.set(groupName, group);
    group.waiting.push({ item, tries: 1 });
    if (group.workers < this.rules.atOnce) void this.work(groupName, group);
  }

  private async work(name: string, group: Group<T>): Promise<void> {
    group.workers++;
    // This wait lets items that arrive together share a batch.
    await new Promise(setImmediate);
    while (group.waiting.length > 0) {
      const again = await this.deliver(group.waiting.splice(0, this.rules.batchSize));
      if (!again[0]) continue;
      await sleep(this.rules.retryAfterMs[again[0].tries - 2]);
      group.waiting.unshift(...again);
    }
    if (--group.workers === 0) this.groups.delete(name);
  }

  private async deliver(batch: Delivery<T>[]): Promise<Delivery<T>[]> {
    const failed = new Set(await this.rules.handle(batch).catch(() => batch.map(({ item }) => item)));
    const failures = batch.filter(({ item }) => failed.has(item));
    return failures.flatMap(({ item, tries }, index) => {
      // When items are handled in order, those behind the first failure were never tried, so their count does
      // not rise.
      if (this.rules.atOnce === 1 && index > 0) return [{ item, tries }];
      if (tries <= this.rules.retryAfterMs.length) return [{ item, tries: tries + 1 }];
      this.rules.giveUp(item);
      return [];
    });
  }
}
