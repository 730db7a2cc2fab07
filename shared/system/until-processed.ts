import { setTimeout as sleep } from "node:timers/promises";

const MAX_ROUNDS = 8;

/** Calls `send` with whatever it left unprocessed, backing off, until nothing is left. */
export async function untilProcessed<T>(
  what: string,
  items: T[],
  send: (items: T[]) => Promise<T[]>,
): Promise<void> {
  let left = items;
  for (let round = 0; left.length > 0; round++) {
    if (round === MAX_ROUNDS)
      throw new Error(`${what} left ${left.length} of ${items.length} unprocessed after ${round} tries`);
    if (round > 0) await sleep(Math.random() * 10 * 2 ** round);
    left = await send(left);
  }
}
