import { readdirSync, readFileSync, rmSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BerthClient } from "../../infra/client/client.ts";
import { TestCluster } from "../support/cluster.ts";

const WARM_UP = 30;
const SAMPLES = 50;
const ARRAY_TASKS = 400;
const SLOTS = 32;
const IDLE_MS = 20_000;

const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
const spread = (ms) =>
  `median ${quantile(ms, 0.5).toFixed(0)} ms, 90th percentile ${quantile(ms, 0.9).toFixed(0)} ms`;
const show = (what, figure, target = "") =>
  console.log(`${what.padEnd(46)}${figure.padEnd(42)}${target && `target: ${target}`}`);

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
  const residentMiB = Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
  show(
    `agent, idle ${when}`,
    `${residentMiB.toFixed(0)} MiB resident, ${percent.toFixed(2)}% of a CPU`,
    "under 70 MiB and 0.5%",
  );
}

export default async function latency() {
  const cluster = new TestCluster();
  let client;
  try {
    await cluster.up({ jobs: { max: SLOTS } });
    const { pid } = await cluster.host();
    await showIdle("after its start", pid);

    client = new BerthClient(cluster.config);
    const user = userInfo().username;
    const output = join(cluster.work, "clock");
    // The job's first act is to read the clock.
    const command = ["date", "+%s%3N"];
    async function sample(count, submit) {
      const times = [];
      for (let i = 0; i < count; i++) {
        rmSync(output, { force: true });
        const sentAt = Date.now();
        const { state, reason } = await client.wait(await submit());
        if (state !== "COMPLETED") throw new Error(`a job ended ${state}: ${reason}`);
        times.push(Number(readFileSync(output, "utf8")) - sentAt);
      }
      return times;
    }
    const byLibrary = () => client.submit({ user, command, output, resources: { cpus: 1 } });
    const byCli = () => cluster.submit("--cpus", "1", "--output", output, "--", ...command);
    await sample(WARM_UP, byLibrary);
    show(
      "submit to first instruction, client library",
      spread(await sample(SAMPLES, byLibrary)),
      "median under 100 ms",
    );
    show("submit to first instruction, berth submit", spread(await sample(SAMPLES / 5, byCli)));

    const startedAt = performance.now();
    const id = await cluster.submit("--array", `1-${ARRAY_TASKS}`, "--cpus", "0", "--", "true");
    const { tasks } = await client.wait(id);
    const rate = (1000 * tasks.ended.COMPLETED) / (performance.now() - startedAt);
    show(`array of ${ARRAY_TASKS} trivial jobs, ${SLOTS} slots`, `${rate.toFixed(0)} jobs a second`);

    await showIdle("after those jobs", pid);
  } finally {
    client?.close();
    await cluster.destroy();
  }
}
