// What is measured, in the same way for every scheduler. A scheduler, here called a side, has:
//   name, enforced     what to call it, and what it enforced on its jobs
//   root               the folder that holds all its files
//   work               a folder that its jobs may write to
//   agentPid           its daemon on the host
//   library, cli       each {submit(script), cancel(id)}; a side may lack the library
//   ended(id)          waits for a job to end
//   array(count)       submits that many jobs of `true`, and gives a function that counts those completed
//   status(id)         runs its command for one job's status
//   slurm              Slurm's commands, as slurm-commands.ts describes; a side may lack them
//   stop()
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, isAlive } from "../../support/cluster.ts";

export const SLOTS = 32;
export const ARRAY_TASKS = 400;
const ARRAY_WITHIN_MS = 45_000;
const WARM_UP_MS = 4000;
const GOLDEN_RATIO = 1.618034;

export const quantile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * share)];
export const median = (values) => quantile(values, 0.5);

export const residentMiB = (pid) =>
  Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;

const lineIn = (path) =>
  eventually(path, () => existsSync(path) && /^.+(?=\n)/.exec(readFileSync(path, "utf8"))?.[0]);

/**
 * From the call to the job's first act, which is to read the clock. Submits are spread evenly over
 * `spreadMs`, or they would fall in step with a scheduler that looks at its queue once a second.
 */
export async function startTimes(side, { submit }, count, spreadMs = 0) {
  const clock = join(side.work, "clock");
  const times = [];
  for (let sample = 0; sample < count; sample++) {
    rmSync(clock, { force: true });
    await sleep(((sample * GOLDEN_RATIO) % 1) * spreadMs);
    const sentAt = Date.now();
    const id = await submit(`exec date +%s%3N >${clock}`);
    times.push(Number(await lineIn(clock)) - sentAt);
    await side.ended(id);
  }
  return times;
}

/** Every side gets the same time to warm up, however many jobs it runs in it. */
export async function warmUp(side) {
  for (const until = performance.now() + WARM_UP_MS; performance.now() < until; )
    await startTimes(side, side.library ?? side.cli, 1);
}

export async function cancelTimes(side, { submit, cancel }, count) {
  const times = [];
  const sleepers = await Promise.all(
    Array.from({ length: count }, async (_, sample) => {
      const file = join(side.work, `pid-${sample}`);
      rmSync(file, { force: true });
      const id = await submit(`echo $$ >${file}; exec sleep 120`);
      return { id, pid: Number(await lineIn(file)) };
    }),
  );
  // So that the starts have been reported, and no cancel waits behind one.
  await sleep(1500);
  for (const { id, pid } of sleepers) {
    if (!isAlive(pid)) throw new Error(`${side.name}'s job ${id} ended before its cancel`);
    const sentAt = performance.now();
    const gone = async () => {
      while (isAlive(pid)) await sleep(1);
      times.push(performance.now() - sentAt);
    };
    await Promise.all([cancel(id), gone()]);
    await side.ended(id);
    await sleep(100);
  }
  return times;
}

/** From the submit until the scheduler itself counts all as completed, or until time is up. */
export async function arrayRate(side) {
  const startedAt = performance.now();
  const countCompleted = await side.array(ARRAY_TASKS);
  for (;;) {
    const completed = await countCompleted();
    const ms = performance.now() - startedAt;
    if (completed === ARRAY_TASKS || ms > ARRAY_WITHIN_MS)
      return { completed, rate: (1000 * completed) / ms };
    // Asking costs the scheduler time too. This sees the end at most 3% late.
    await sleep(Math.max(50, 0.03 * ms));
  }
}

export async function statusTimes(side, count) {
  const id = await side.cli.submit("true");
  await side.ended(id);
  const times = [];
  for (let sample = 0; sample < count; sample++) {
    const startedAt = performance.now();
    await side.status(id);
    times.push(performance.now() - startedAt);
  }
  return times;
}
