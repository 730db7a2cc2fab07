import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { jobsOnSite } from "../../cli/replay/on-site.ts";
import { readHistory } from "../../cli/replay/read-history.ts";
import { berthWaits, easyWaits } from "../../cli/replay/replay.ts";
import { score } from "../../cli/replay/scores.ts";
import { sum } from "../../shared/lists.ts";
import { DAY_MS } from "../../shared/units.ts";
import { atLoad, generated, inBatches, padded, resampled, shortOrLong } from "../support/histories.ts";
import { dataDir } from "../support/requires.ts";

const TARGETS = { meanBoundedSlowdown: 0.5, meanWaitSeconds: 0.85, longestWaitSeconds: 1.3 };
/** Utilisation may fall by this much before it counts as a miss, since the last job alone decides it. */
const UTILISATION_NOISE = 0.005;
/** Set it to draw other histories. The order's constants were not set on any that this default draws. */
const FIRST_SEED = Number(process.env.BERTH_BENCH_SEED ?? 7000);
const SEEDS = [0, 1, 2, 3].map((n) => FIRST_SEED + n);

const siteOf = (hosts, cpus, gpus = 0) => ({ hosts, cpus, gpus, memoryBytes: 0 });
const anonymous = (jobs) => jobs.map((job) => ({ ...job, user: null }));
const exact = (jobs) => jobs.map((job) => ({ ...job, timeLimitMs: job.runMs }));

function read(name, site) {
  const text = readFileSync(join(dataDir, "job-traces", name), "utf8");
  return jobsOnSite(readHistory(text, name, { gpus: true, memory: false }), site);
}

/** Each kind of history has a name, and one case or one for each seed. A case is a site and its jobs. */
function* publicKinds() {
  const one = siteOf(1, 4392);
  const theta = read("theta.swf", one);
  yield ["Theta", [[one, theta]]];
  yield ["Theta, no users", [[one, anonymous(theta)]]];
  yield ["Theta, exact limits", [[one, exact(theta)]]];
  yield ["Theta, 36 hosts", [[siteOf(36, 122), theta]]];
  const weeks = (seed) => atLoad(resampled(theta, 7 * DAY_MS, 8, seed), 4392, 0.8);
  yield ["Theta's weeks", drawn(one, weeks)];
  yield ["Theta's weeks, exact limits", drawn(one, (seed) => exact(weeks(seed + 10)))];
  const [twelve, sixteen] = [siteOf(12, 64, 8), siteOf(16, 64, 8)];
  const gpu = read("gpu-cluster02.csv", sixteen);
  for (const site of [sixteen, twelve]) {
    yield [`GPU trace, ${site.hosts} hosts, exact limits`, [[site, exact(gpu)]]];
    yield [`GPU trace, ${site.hosts} hosts, padded limits`, [[site, padded(gpu, FIRST_SEED)]]];
    yield [`GPU trace, ${site.hosts} hosts, no limits`, [[site, gpu]]];
  }
}

/** The loads go from 0.75 to 0.84, and every other history has no users. */
function drawn(site, make, users = (jobs, n) => (n % 2 ? anonymous(jobs) : jobs)) {
  const processors = site.hosts * site.cpus;
  return SEEDS.map((seed, n) => [
    site,
    users(make(seed, { count: 4000, processors, load: 0.75 + 0.03 * n }), n),
  ]);
}

function* madeUpKinds() {
  let offset = 100;
  const from = (generator, fields) => {
    offset += 10;
    return (seed, size) => generator({ seed: seed + offset, ...size, ...fields });
  };
  for (const isPadded of [false, true]) {
    const limits = `${isPadded ? "padded" : "exact"} limits`;
    for (const site of [siteOf(32, 1), siteOf(32, 8)])
      yield [`single jobs, 32 hosts of ${site.cpus}, ${limits}`, drawn(site, from(generated, { isPadded }))];
    const batches = isPadded ? inBatches : (fields) => exact(inBatches(fields));
    for (const site of [siteOf(48, 1), siteOf(2048, 1)])
      yield [`batches, ${site.hosts} hosts, ${limits}`, drawn(site, from(batches))];
  }
  const halfByOne = (jobs) => jobs.map((job, n) => (n % 2 ? { ...job, user: "heavy" } : job));
  yield [
    "single jobs, half by one user",
    drawn(siteOf(32, 1), from(generated, { isPadded: true }), halfByOne),
  ];
  yield ["short or long, 256 hosts, exact limits", drawn(siteOf(256, 1), from(shortOrLong))];
  const paddedShortOrLong = (fields) => padded(shortOrLong(fields), fields.seed);
  yield ["short or long, 64 hosts, padded limits", drawn(siteOf(64, 1), from(paddedShortOrLong))];
}

/** Each gives the jobs that a user might submit in place of one. */
const TRICKS = {
  "twice the time limit": (job) => [{ ...job, timeLimitMs: 2 * job.timeLimitMs }],
  "twice the CPUs": (job) => [{ ...job, cpus: 2 * job.cpus }],
  "four jobs of a quarter of the time": (job) =>
    Array(4).fill({ ...job, runMs: Math.ceil(job.runMs / 4), timeLimitMs: Math.ceil(job.timeLimitMs / 4) }),
};

/** One job in twenty plays the trick. This is how long they then wait, for their last piece, over how long they did. */
function waitWithTrick([site, jobs], trick, waitsUnder) {
  const plays = ({ line, cpus }) => line % 20 === 0 && 2 * cpus <= site.hosts * site.cpus;
  const totalWaitMs = (change) => {
    const changed = jobs
      .map((job, line) => ({ ...job, line }))
      .flatMap((job) => (plays(job) ? change({ ...job, plays: true }) : job));
    const byLine = new Map();
    for (const { job, waitMs } of waitsUnder(changed, site))
      if (job.plays) byLine.set(job.line, Math.max(waitMs, byLine.get(job.line) ?? 0));
    return sum([...byLine.values()], (ms) => ms);
  };
  return totalWaitMs(trick) / totalWaitMs((job) => [job]);
}

function geometricMean(values) {
  return Math.exp(sum(values, Math.log) / values.length);
}

function printTricks() {
  const cases = [generated, inBatches, shortOrLong].flatMap((generator) =>
    drawn(siteOf(64, 1), (seed, size) => generator({ seed, ...size, isPadded: true })),
  );
  console.log("a job's wait over what it was, under Berth and under EASY, if it is submitted with");
  for (const [name, trick] of Object.entries(TRICKS)) {
    const ratios = [berthWaits, easyWaits].map((waits) =>
      geometricMean(cases.map((it) => waitWithTrick(it, trick, waits))),
    );
    console.log(`  ${name}: ${ratios.map((ratio) => ratio.toFixed(2)).join(", ")}`);
  }
}

function ratiosOf([site, jobs]) {
  const [easy, berth] = [easyWaits, berthWaits].map((waits) => score(waits(jobs, site), site));
  const waits = Object.keys(TARGETS).map((figure) => berth[figure] / easy[figure]);
  return {
    figures: [...waits, easy.spanSeconds / berth.spanSeconds],
    meetsWaits: Object.values(TARGETS).every((most, n) => waits[n] <= most),
  };
}

export default async function order() {
  const hasData = existsSync(dataDir);
  if (!hasData) console.log(`skipping the public traces: no data in ${dataDir}`);
  console.log("over EASY's: mean bounded slowdown, mean wait, longest wait, utilisation; all waits met");
  const all = [];
  const met = (results) => `${results.filter(({ meetsWaits }) => meetsWaits).length} of ${results.length}`;
  for (const [name, cases] of [...(hasData ? publicKinds() : []), ...madeUpKinds()]) {
    const results = cases.map(ratiosOf);
    all.push(...results);
    const ranges = [2, 2, 2, 3].map((digits, n) => {
      const values = results.map(({ figures }) => figures[n]);
      const ends = [Math.min(...values), Math.max(...values)].map((value) => value.toFixed(digits));
      return [...new Set(ends)].join(" to ");
    });
    console.log(`  ${name}: ${ranges.join(", ")}; ${met(results)}`);
  }
  const means = [0, 1, 2, 3].map((n) => geometricMean(all.map(({ figures }) => figures[n])));
  const falls = all.filter(({ figures }) => figures[3] < 1 - UTILISATION_NOISE);
  console.log(`geometric mean: ${means.map((mean) => mean.toFixed(3)).join(", ")}; ${met(all)}`);
  console.log(`utilisation fell on ${falls.length} of ${all.length}`);
  printTricks();
}
