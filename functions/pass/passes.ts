import { type Fact, FactBatch } from "../../events/facts.ts";
import { groupBy, mapLimited } from "../../shared/batches.ts";
import { isSame } from "../../shared/plain-data.ts";
import { MINUTE_MS } from "../../shared/units.ts";
import { Conflict } from "../../store/items.ts";
import type { Control } from "../control.ts";
import { parseBody, type QueueMessage } from "../queue-message.ts";
import { loadPool, readSettings } from "./load.ts";
import { runPass } from "./pass.ts";
import type { PoolState } from "./pool-state.ts";

/** A stalled pass that writes and then dies tells nobody, so memory is not trusted for ever. */
const RELOAD_AFTER_MS = 5 * MINUTE_MS;
const MAX_RESTARTS = 2;

async function bumpCounter({ store }: Control, pool: string): Promise<number> {
  return (await store.counters.update(pool, () => ({}))).stored?.rev ?? 0;
}

async function isOutdated(control: Control, state: PoolState): Promise<boolean> {
  if (control.now() - state.loadedAt > RELOAD_AFTER_MS) return true;
  return !isSame(await readSettings(control, state.pool), state.settings);
}

/** Counts this pass, and returns the pool: from memory if no other pass has run since, else from the table. */
async function openPool(control: Control, pool: string, kept: PoolState | undefined, facts: readonly Fact[]) {
  if (kept && !(facts.some(({ type }) => type === "tick") && (await isOutdated(control, kept)))) {
    const counted = await control.store.counters.swap(pool, {}, kept.counter);
    if (counted) {
      kept.counter = counted.rev;
      return { state: kept, suspects: [] };
    }
  } else if (kept) await control.store.memories.put(pool, kept.model.memory());
  return loadPool(control, pool, await bumpCounter(control, pool));
}

/** Returns the handler of the facts queue, which keeps each pool in memory between calls. */
export function createPasses(control: Control): (messages: readonly QueueMessage[]) => Promise<string[]> {
  const kept = new Map<string, PoolState>();

  async function pass(pool: string, facts: readonly Fact[], restarts = 0): Promise<void> {
    const remembered = kept.get(pool);
    // Out of the map while in use, so that a pass that fails leaves nothing half changed behind.
    kept.delete(pool);
    const { state, suspects } = await openPool(control, pool, remembered, facts);
    try {
      await runPass(control, state, facts, suspects);
    } catch (error) {
      if (error instanceof Conflict && restarts < MAX_RESTARTS) return pass(pool, facts, restarts + 1);
      throw error;
    }
    if ((await control.store.counters.get(pool))?.rev === state.counter) kept.set(pool, state);
    // Another pass began meanwhile, and may have read the pool before this one's last write.
    else await bumpCounter(control, pool);
  }

  return async (messages) => {
    const read = messages.flatMap((message) => {
      const batch = parseBody(control, FactBatch, message);
      return batch ? [{ id: message.id, ...batch }] : [];
    });
    const failed = await mapLimited(
      groupBy(read, ({ pool }) => pool),
      async ([pool, batches]) => {
        try {
          await pass(
            pool,
            batches.flatMap(({ facts }) => facts),
          );
          return [];
        } catch (err) {
          control.log.error({ err, pool }, "pass failed");
          return batches.map(({ id }) => id);
        }
      },
    );
    return failed.flat();
  };
}
