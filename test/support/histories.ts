// Made-up and resampled job histories, for measuring the order of the queue. Each depends only on its seed.
import { seededRandom } from "../../cli/simulate/random.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from "../../shared/units.ts";

const USUAL_LIMITS_MS = [5, 10, 15, 30, 60, 120, 240, 360, 480, 720, 1440, 2880].map((n) => n * MINUTE_MS);

export function pastJob(fields) {
  const blank = { name: "", line: 0, user: null, account: null, priority: 0, recordedWaitMs: null, hosts: 0 };
  return { ...blank, submittedAt: 0, cpus: 1, gpus: 0, memoryBytes: 0, timeLimitMs: fields.runMs, ...fields };
}

/** Stretches or squeezes the arrivals so that the jobs ask for this part of the processors' time. */
export function atLoad(jobs, processors, load) {
  const first = jobs[0].submittedAt;
  const workMs = jobs.reduce((sum, { cpus, gpus, runMs }) => sum + (cpus || gpus) * runMs, 0);
  const stretch = workMs / (processors * load) / (jobs.at(-1).submittedAt - first);
  return jobs.map((job) => ({ ...job, submittedAt: Math.round((job.submittedAt - first) * stretch) }));
}

/** Draws whole periods of the history at random, which keeps its bursts. */
export function resampled(jobs, periodMs, periods, seed) {
  const random = seededRandom(seed);
  const periodOf = (job) => Math.floor(job.submittedAt / periodMs);
  const busy = [...new Set(jobs.map(periodOf))]
    .map((period) => jobs.filter((job) => periodOf(job) === period))
    .filter((own, _, all) => own.length > jobs.length / all.length / 10);
  return Array.from({ length: periods }, (_, n) =>
    busy[random(busy.length)].map((job) => ({
      ...job,
      submittedAt: n * periodMs + (job.submittedAt % periodMs),
    })),
  ).flat();
}

function draws(seed) {
  const below = seededRandom(seed);
  const random = () => (below(2 ** 30) + 0.5) / 2 ** 30;
  const normal = () => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  /** The time to the next arrival, with a daily rhythm. */
  const gapMs = (at, meanMs) =>
    -Math.log(random()) * meanMs * (1 + 0.6 * Math.sin((2 * Math.PI * at) / DAY_MS));
  const paddedMs = (runMs) => {
    const askedMs = runMs * [1, 1.2, 1.5, 2, 3, 5, 10][below(7)];
    return USUAL_LIMITS_MS.find((ms) => ms >= askedMs) ?? Math.max(runMs, 48 * HOUR_MS);
  };
  return { random, normal, gapMs, paddedMs };
}

/** Gives each job a round limit of up to ten times its run time. */
export function padded(jobs, seed) {
  const { paddedMs } = draws(seed);
  return jobs.map((job) => ({ ...job, timeLimitMs: paddedMs(job.runMs) }));
}

/** Log-normal run times, widths that are powers of two, a daily rhythm, and 20 users of whom a few submit most. */
export function generated({ seed, count, processors, load, isPadded }) {
  const { random, normal, gapMs, paddedMs } = draws(seed);
  let [submittedAt, user] = [0, "u1"];
  const jobs = Array.from({ length: count }, () => {
    submittedAt += gapMs(submittedAt, 10 * MINUTE_MS);
    if (random() < 0.4) user = `u${Math.floor(21 ** random())}`;
    const runMs = Math.round(
      Math.min(48 * HOUR_MS, 5 * SECOND_MS + 20 * MINUTE_MS * Math.exp(1.8 * normal())),
    );
    const askedMs = paddedMs(runMs);
    const timeLimitMs = isPadded ? askedMs : runMs;
    const cpus = 2 ** Math.floor(Math.min(Math.log2(processors), -1.8 * Math.log(random())));
    return pastJob({ submittedAt, user, runMs, timeLimitMs, cpus });
  });
  return atLoad(jobs, processors, load);
}

/**
 * Each of 40 users now and then submits up to 60 like jobs with one limit, of which a tenth fail at once. Wider
 * jobs run longer, and none takes more than half of the processors.
 */
export function inBatches({ seed, count, processors, load }) {
  const { random, normal, gapMs, paddedMs } = draws(seed);
  const jobs = [];
  for (let at = 0; jobs.length < count; at += gapMs(at, 30 * MINUTE_MS)) {
    const user = `u${Math.floor(41 ** random())}`;
    const breadth = random() < 0.25 ? 0 : Math.min(1, 1.1 * random() * random());
    const cpus = Math.min(processors / 2, 2 ** Math.round(breadth * Math.log2(processors / 2)));
    const usualMs = Math.min(20 * HOUR_MS, 15 * MINUTE_MS * Math.exp(1.5 * normal() + breadth));
    const timeLimitMs = paddedMs(1.5 * usualMs);
    let submittedAt = at;
    for (let left = Math.min(60, Math.floor(random() ** -0.75)); left > 0; left--) {
      const wantedMs = random() < 0.1 ? 100 * SECOND_MS * random() : usualMs * Math.exp(0.4 * normal());
      const runMs = Math.round(Math.min(timeLimitMs, 5 * SECOND_MS + wantedMs));
      jobs.push(pastJob({ submittedAt, user, runMs, timeLimitMs, cpus }));
      submittedAt += gapMs(submittedAt, 2 * MINUTE_MS);
    }
  }
  jobs.sort((a, b) => a.submittedAt - b.submittedAt);
  return atLoad(jobs, processors, load);
}

/**
 * After Lublin and Feitelson's model of supercomputer logs (2003): a job runs for about a minute or for about three
 * hours, wide jobs are more often long, and arrivals come in bursts.
 */
export function shortOrLong({ seed, count, processors, load }) {
  const { random, normal, gapMs } = draws(seed);
  const most = Math.log2(processors);
  let submittedAt = 0;
  const jobs = Array.from({ length: count }, () => {
    submittedAt += gapMs(submittedAt, 150 * SECOND_MS * Math.exp(1.3 * normal()));
    const power = random() < 0.86 ? 0.8 + (most - 3.3) * random() : most - 2.5 * random();
    const cpus = random() < 0.24 ? 1 : Math.round(2 ** (random() < 0.75 ? Math.round(power) : power));
    const isShort = random() < 0.78 - (0.69 * cpus) / processors;
    const seconds = Math.exp(isShort ? 3.95 + 1.9 * normal() : 9.36 + 0.53 * normal());
    const runMs = Math.ceil(Math.min(seconds, 160_000)) * SECOND_MS;
    return pastJob({ submittedAt, runMs, cpus });
  });
  return atLoad(jobs, processors, load);
}
