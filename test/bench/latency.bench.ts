import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { startBerth } from "./peers/berth.ts";
import { median, quantile, residentMiB, startTimes } from "./peers/measures.ts";

const WARM_UP = 30;
const SAMPLES = 50;
const IDLE_MS = 20_000;

const show = (what, figure, target) => console.log(`${what.padEnd(46)}${figure.padEnd(42)}target: ${target}`);

/** CPU time of all a process's threads, from the scheduler's own count. */
function cpuMs(pid) {
  const threads = readdirSync(`/proc/${pid}/task`);
  return threads.reduce(
    (sum, tid) => sum + Number.parseInt(readFileSync(`/proc/${pid}/task/${tid}/schedstat`, "utf8"), 10) / 1e6,
    0,
  );
}

async function showIdle(when, pid) {
  const before = cpuMs(pid);
  await sleep(IDLE_MS);
  const percent = (100 * (cpuMs(pid) - before)) / IDLE_MS;
  show(
    `agent, idle ${when}`,
    `${residentMiB(pid).toFixed(0)} MiB resident, ${percent.toFixed(2)}% of a CPU`,
    "under 70 MiB and 0.5%",
  );
}

/** Jobs with a CPU of their own, one after another, on a warm local cluster. */
export default async function latency() {
  const berth = await startBerth({ cpus: 1 });
  try {
    await showIdle("after its start", berth.agentPid);
    await startTimes(berth, berth.library, WARM_UP);
    const ms = await startTimes(berth, berth.library, SAMPLES);
    show(
      "submit to first instruction, client library",
      `median ${median(ms).toFixed(0)} ms, 90th percentile ${quantile(ms, 0.9).toFixed(0)} ms`,
      "median under 100 ms",
    );
    await showIdle("after those jobs", berth.agentPid);
  } finally {
    await berth.stop();
  }
}
