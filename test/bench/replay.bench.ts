import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execaSync } from "execa";
import { BerthScheduler } from "../../cli/replay/berth-scheduler.ts";
import { readHistory } from "../../cli/replay/read-history.ts";
import { layOut } from "../../cli/replay/replay.ts";
import { play } from "../../cli/replay/timeline.ts";
import { seededRandom } from "../../cli/simulate/random.ts";
import { sum } from "../../shared/lists.ts";
import { estimateStarts } from "../../shared/scheduler/estimate-starts.ts";
import { formatDuration, HOUR_MS, SECOND_MS } from "../../shared/units.ts";
import { dataDir, projectRoot } from "../support/requires.ts";

const TARGET_SECONDS_PER_JOB = 20 / 15_000;
/** Of the jobs that must wait, one in so many has its start estimated. */
const SAMPLE_EVERY = 5;

const jobsOf = (name) => readHistory(readFileSync(join(dataDir, "job-traces", name), "utf8"), name, {}).jobs;

/** The same history over and over, so that the load stays as it was. */
function repeated(jobs, times) {
  const spanMs = jobs.at(-1).submittedAt + HOUR_MS;
  return Array.from({ length: times }, (_, n) =>
    jobs.map((job) => ({ ...job, submittedAt: job.submittedAt + n * spanMs })),
  ).flat();
}

/** Jobs for hosts of 64 CPUs, of whose time they ask for the part `load`. One in twenty takes from 2 to `widest` hosts. */
function madeUp(count, hosts, { users = 60, load = 0.85, widest = 32 } = {}) {
  const random = seededRandom(1);
  const jobs = Array.from({ length: count }, () => {
    const runMs = Math.ceil(Math.exp(3 + random(800) / 100)) * SECOND_MS;
    return {
      user: `u${random(1 + random(users))}`,
      cpus: random(20) > 0 ? 2 ** random(7) : 64 * 2 ** (1 + random(Math.log2(widest))),
      runMs,
      timeLimitMs: Math.ceil((runMs * (1 + random(5))) / HOUR_MS) * HOUR_MS,
    };
  });
  const gapMs = sum(jobs, (job) => job.cpus * job.runMs) / (load * hosts * 64 * count);
  let at = 0;
  return jobs.map((job) => {
    at -= gapMs * Math.log((1 + random(10_000)) / 10_000);
    return { ...job, submittedAt: Math.round(at / SECOND_MS) * SECOND_MS };
  });
}

/** Through the built program, which is what users time. It reports the CPU time of all its threads as it exits. */
function time(directory, what, jobs, hosts, cpus, gpus = 0) {
  const path = join(directory, "trace.csv");
  const rows = jobs.map((job, n) => [
    n,
    job.user,
    job.cpus,
    job.gpus ?? 0,
    job.submittedAt / 1000,
    job.runMs / 1000,
    job.timeLimitMs === null ? "" : job.timeLimitMs / 1000,
  ]);
  writeFileSync(path, ["id,user,cpus,gpus,submit,duration,limit", ...rows].join("\n"));
  const report = "data:text/javascript,process.on('exit',()=>console.error(process.cpuUsage().user))";
  const command = [
    join(projectRoot, "dist/berth.js"),
    "replay",
    path,
    "--hosts",
    `${hosts}`,
    "--cpus",
    `${cpus}`,
    ...(gpus > 0 ? ["--gpus", `${gpus}`] : []),
  ];
  const { stderr, durationMs } = execaSync("node", ["--import", report, ...command]);
  const seconds = Number(stderr.split("\n").at(-1)) / 1e6;
  const target = Math.max(15_000, jobs.length) * TARGET_SECONDS_PER_JOB;
  console.log(
    `${what}, ${jobs.length} jobs on ${hosts} x ${cpus} CPUs${gpus > 0 ? ` and ${gpus} GPUs` : ""}: ${seconds.toFixed(1)} s of CPU, ${(durationMs / 1000).toFixed(1)} s elapsed (${Math.round(target)} s: ${seconds <= target ? "met" : "MISSED"})`,
  );
}

/** Compares the estimate that a job gets on arrival with when it then starts. */
function estimateError(what, history, site) {
  const [jobs, hosts] = layOut(history, { gpus: 0, memoryBytes: 0, ...site });
  const berth = new BerthScheduler(jobs, hosts);
  const waiting = new Set();
  const arrived = [];
  const estimated = new Map();
  let waits = 0;
  const starts = play(jobs, {
    submit(position) {
      berth.submit(position);
      waiting.add(position);
      arrived.push(position);
    },
    end: (position, now) => berth.end(position, now),
    pass(now) {
      const started = berth.pass(now);
      for (const position of started) waiting.delete(position);
      const sample = arrived
        .splice(0)
        .filter((position) => waiting.has(position) && waits++ % SAMPLE_EVERY === 0);
      if (sample.length === 0) return started;
      const queue = { size: waiting.size, jobOf: (key) => berth.pendingJob(Number(key)) };
      const estimates = estimateStarts(berth.snapshot, queue, now);
      for (const position of sample) estimated.set(position, estimates.get(berth.pendingJob(position).key));
      return started;
    },
  });
  const known = [...estimated].filter(([, at]) => at !== undefined);
  console.log(`${what}: ${known.length} of ${estimated.size} sampled jobs had an estimate`);
  if (known.length === 0) return;
  const at = (part, values) => formatDuration(values.sort((a, b) => a - b)[Math.floor(part * values.length)]);
  const errors = known.map(([position, estimate]) => Math.abs(starts[position] - estimate));
  const inTime = known.filter(([position, estimate]) => starts[position] <= estimate).length / known.length;
  const waited = known.map(([position]) => starts[position] - jobs[position].submittedAt);
  console.log(
    `  median wait ${at(0.5, waited)}; error ${at(0.5, errors)} at the median, ${at(0.9, errors)} at the 90th percentile; ${Math.round(100 * inTime)}% started by their estimate`,
  );
}

function publicTraces(directory) {
  const theta = jobsOf("theta.swf");
  const gpuJobs = jobsOf("gpu-cluster02.csv");
  const exact = (jobs) => jobs.map((job) => ({ ...job, timeLimitMs: job.runMs }));
  const gpuSite = { hosts: 16, cpus: 64, gpus: 8 };
  estimateError("Theta", theta, { hosts: 1, cpus: 4392 });
  estimateError("Theta, with exact limits", exact(theta), { hosts: 1, cpus: 4392 });
  estimateError("the GPU cluster", gpuJobs, gpuSite);
  estimateError("the GPU cluster, with exact limits", exact(gpuJobs), gpuSite);
  time(directory, "Theta", theta, 1, 4392);
  time(directory, "Theta", theta, 4392, 1);
  time(directory, "Theta", theta, 36, 122);
  time(directory, "Theta", theta, 69, 64);
  time(directory, "Theta", theta, 549, 8);
  time(directory, "Theta", theta, 1098, 4);
  for (const hosts of [12, 40]) time(directory, "the GPU cluster", gpuJobs, hosts, 64, 8);
  time(directory, "Theta ten times over", repeated(theta, 10), 1, 4392);
}

export default async function replay() {
  const directory = mkdtempSync(join(tmpdir(), "berth-bench-"));
  try {
    if (existsSync(dataDir)) publicTraces(directory);
    else console.log(`skipping the public traces: no data in ${dataDir}`);
    time(directory, "made up", madeUp(15_000, 48), 48, 64);
    time(directory, "made up", madeUp(15_000, 2000), 2000, 64);
    time(directory, "made up, with wide gangs", madeUp(15_000, 1000, { widest: 512 }), 1000, 64);
    for (const users of [60, 1000])
      time(
        directory,
        `made up, overloaded by ${users} users`,
        madeUp(15_000, 48, { users, load: 1.5 }),
        48,
        64,
      );
  } finally {
    rmSync(directory, { recursive: true });
  }
}
