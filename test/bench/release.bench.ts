import { importFromRelease, lacksRelease } from "../support/release.ts";
import { startBerth } from "./peers/berth.ts";
import {
  ARRAY_TASKS,
  arrayRate,
  cancelTimes,
  median,
  startTimes,
  statusTimes,
  warmUp,
} from "./peers/measures.ts";

const ROUNDS = Number(process.env.BERTH_BENCH_ROUNDS ?? 7);
const SAMPLES = 11;
const SPREAD_MS = 200;
const MAX_RATIO = 1.1;

/** A row's label, how often the sides take turns at it in a round, and the times from one turn. */
const ROWS = [
  [
    "submit to first instruction, library, ms",
    SAMPLES,
    (side) => startTimes(side, side.library, 2, SPREAD_MS),
  ],
  ["submit to first instruction, CLI, ms", SAMPLES, (side) => startTimes(side, side.cli, 1)],
  ["cancel to process gone, library, ms", 1, (side) => cancelTimes(side, side.library, SAMPLES)],
  ["cancel to process gone, CLI, ms", 1, (side) => cancelTimes(side, side.cli, SAMPLES)],
  ["status of a job, whole command, ms", 3, (side) => statusTimes(side, 4)],
  [`array of ${ARRAY_TASKS}, ms a job`, 1, async (side) => [1000 / (await arrayRate(side)).rate]],
];

/** One round on fresh clusters. `sides` are in the order of their turns. */
async function round(sides) {
  const running = [];
  try {
    for (const { start } of sides) running.push(await start());
    for (const side of running) await warmUp(side);
    for (const [row, [, turns, measure]] of ROWS.entries())
      for (let turn = 0; turn < turns; turn++)
        for (const [n, side] of running.entries()) sides[n].times[row].push(...(await measure(side)));
  } finally {
    for (const side of running) await side.stop();
  }
}

/** Berth's part of `peers`, for the last release and this checkout. They take turns, since a machine's speed drifts. */
export default async function release() {
  if (lacksRelease) return console.log(`skipped: ${lacksRelease}`);
  const released = await importFromRelease("test/bench/peers/berth.ts");
  const sides = [released.startBerth, startBerth].map((start) => ({ start, times: ROWS.map(() => []) }));
  for (let n = 0; n < ROUNDS; n++) await round(n % 2 ? sides.toReversed() : sides);
  console.log(`${`medians over ${ROUNDS} rounds`.padEnd(42)}  release      now    ratio`);
  for (const [row, [label]] of ROWS.entries()) {
    const [before, now] = sides.map(({ times }) => median(times[row]));
    const cells = [before.toFixed(1), now.toFixed(1), (now / before).toFixed(2)].map((cell) =>
      cell.padStart(9),
    );
    console.log(`${label.padEnd(42)}${cells.join("")}  ${now <= MAX_RATIO * before ? "met" : "MISSED"}`);
  }
}
