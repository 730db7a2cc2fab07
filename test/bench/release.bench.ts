import { importFromRelease, lacksRelease } from "../support/release.ts";
import { startBerth } from "./peers/berth.ts";
import {
  ARRAY_TASKS,
  arrayRate,
  cancelTimes,
  median,
  quantile,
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
  ["submit to first instruction, CLI, ms", 2 * SAMPLES, (side) => startTimes(side, side.cli, 1)],
  ["cancel to process gone, library, ms", 6, (side) => cancelTimes(side, side.library, 5)],
  ["cancel to process gone, CLI, ms", 4, (side) => cancelTimes(side, side.cli, 3)],
  ["status of a job, whole command, ms", 4, (side) => statusTimes(side, 3)],
  [`array of ${ARRAY_TASKS}, ms a job`, 2, async (side) => [1000 / (await arrayRate(side)).rate]],
];

/** One round on fresh clusters. A side's `times` get the median of each of its turns. */
async function round(sides) {
  const running = [];
  try {
    for (const { start } of sides) running.push(await start());
    for (const side of running) await warmUp(side);
    for (const [row, [, turns, measure]] of ROWS.entries())
      for (let turn = 0; turn < turns; turn++)
        for (const n of turn % 2 ? [1, 0] : [0, 1])
          sides[n].times[row].push(median(await measure(running[n])));
  } finally {
    for (const side of running) await side.stop();
  }
}

/** The median of the ratios of turns that were taken together, and the ends of its 95% confidence interval. */
function pairedRatio(before, now) {
  const ratios = now.map((ms, turn) => ms / before[turn]);
  const margin = Math.min(0.49, 0.98 / Math.sqrt(ratios.length));
  return [0.5, 0.5 - margin, 0.5 + margin].map((share) => quantile(ratios, share));
}

/** Berth's part of `peers`, for the last release and this checkout. They take turns, since a machine's speed drifts. */
export default async function release() {
  if (lacksRelease) return console.log(`skipped: ${lacksRelease}`);
  const released = await importFromRelease("test/bench/peers/berth.ts");
  const sides = [released.startBerth, startBerth].map((start) => ({ start, times: ROWS.map(() => []) }));
  for (let n = 0; n < ROUNDS; n++) await round(n % 2 ? sides.toReversed() : sides);
  console.log(`${`medians over ${ROUNDS} rounds`.padEnd(42)}  release      now    ratio     from       to`);
  for (const [row, [label]] of ROWS.entries()) {
    const both = sides.map(({ times }) => times[row]);
    const ratios = pairedRatio(...both);
    const cells = [...both.map((times) => median(times).toFixed(1)), ...ratios.map((it) => it.toFixed(2))];
    const verdict = ratios[0] <= MAX_RATIO ? "met" : "MISSED";
    console.log(`${label.padEnd(42)}${cells.map((cell) => cell.padStart(9)).join("")}  ${verdict}`);
  }
}
