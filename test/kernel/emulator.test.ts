import { bootPastLockups } from "../support/guest/emulator.ts";

const LOCKUP = "watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [migration/0:16]";

/** Boots stand-ins for guests, each with the next of these consoles and outcomes. */
function bootInTurn(...outcomes) {
  const stopped = [];
  let boots = 0;
  const guest = bootPastLockups(() => {
    const number = boots++;
    const [text, ready] = outcomes[number];
    return { number, ready: ready(), consoleText: () => text, stop: () => stopped.push(number) };
  });
  return { guest, stopped };
}

test("a guest that locks up as it boots is stopped, and another takes its place", async () => {
  const { guest, stopped } = bootInTurn([LOCKUP, () => new Promise(() => {})], ["", async () => {}]);
  expect([(await guest).number, stopped]).toEqual([1, [0]]);
});

test("a boot that fails in any other way is not made again", async () => {
  const { guest, stopped } = bootInTurn(["Kernel panic", () => Promise.reject(new Error("it stopped"))]);
  await expect(guest).rejects.toThrow("it stopped");
  expect(stopped).toEqual([0]);
});
