import { setTimeout as sleep } from "node:timers/promises";
import { startBerth } from "./peers/berth.ts";
import {
  ARRAY_TASKS,
  arrayRate,
  cancelTimes,
  median,
  residentMiB,
  SLOTS,
  startTimes,
  statusTimes,
  warmUp,
} from "./peers/measures.ts";
import { startNomad, whyNoNomad } from "./peers/nomad.ts";
import { startSlurm, whyNoSlurm } from "./peers/slurm.ts";
import { QUEUED_JOBS, STEPS_IN_A_ROW, squeueTimes, stepFigures } from "./peers/slurm-commands.ts";

const SAMPLES = 11;
const SPREAD_MS = 1000;
const SETTLE_MS = 3000;

const SIDES = {
  berth: { start: startBerth, whyNot: () => false },
  slurm: { start: startSlurm, whyNot: whyNoSlurm },
  nomad: { start: startNomad, whyNot: whyNoNomad },
};

const atMost = (words, limit) => ({
  words: `${words}${limit.toFixed(0)} or less`,
  met: (own) => own <= limit,
});
const atLeast = (words, limit) => ({
  words: `${words}${limit.toFixed(0)} or more`,
  met: (own) => own >= limit,
});

/** A row's label, its figure, and Berth's target given the peers' figures; none if it needs a missing peer. */
const ROWS = [
  [
    "submit to first instruction, library, ms",
    "libraryStart",
    ({ slurm }) => slurm && atMost("a fifth of sbatch: ", slurm.cliStart / 5),
  ],
  [
    "submit to first instruction, CLI, ms",
    "cliStart",
    ({ nomad }) => nomad && atMost("as Nomad: ", nomad.cliStart),
  ],
  [
    `array of ${ARRAY_TASKS} in ${SLOTS} slots, jobs a second`,
    "rate",
    ({ slurm }) => slurm && atLeast("5 times Slurm: ", 5 * slurm.rate),
  ],
  [
    "cancel to process gone, library, ms",
    "libraryCancel",
    ({ slurm }) => slurm && atMost("twice scancel: ", 2 * slurm.cliCancel),
  ],
  [
    "cancel to process gone, CLI, ms",
    "cliCancel",
    ({ nomad }) => nomad && atMost("as Nomad: ", nomad.cliCancel),
  ],
  ["agent resident, idle before jobs, MiB", "residentBefore", () => atMost("", 60)],
  ["agent resident, idle after them, MiB", "residentAfter", () => atMost("", 60)],
  ["status of a job, whole command, ms", "status", () => atMost("", 200)],
  [
    "srun true inside a job, ms",
    "oneStep",
    ({ slurm }) => slurm && atMost("twice Slurm: ", 2 * slurm.oneStep),
  ],
  ["the job's first srun true, ms", "firstStep", () => null],
  ["1 GiB through a step's stdout, s", "stream", ({ slurm }) => slurm && atMost("as Slurm: ", slurm.stream)],
  [`${STEPS_IN_A_ROW} steps in a row, s`, "inARow", () => null],
  ["processes that they left", "leakedProcesses", () => atMost("", 0)],
  ["open descriptors that they left", "leakedDescriptors", () => atMost("", 0)],
  ["cgroups that they left", "leakedCgroups", () => atMost("", 0)],
  [`squeue over ${QUEUED_JOBS} waiting jobs, ms`, "squeue", () => atMost("", 1000)],
];

async function measure(side) {
  const { name, enforced, library, cli, agentPid } = side;
  const idleResident = () => sleep(SETTLE_MS).then(() => residentMiB(agentPid));
  const residentBefore = await idleResident();
  await warmUp(side);
  const figures = {
    name,
    residentBefore,
    libraryStart: library && median(await startTimes(side, library, SAMPLES, SPREAD_MS)),
    cliStart: median(await startTimes(side, cli, SAMPLES, SPREAD_MS)),
    libraryCancel: library && median(await cancelTimes(side, library, SAMPLES)),
    cliCancel: median(await cancelTimes(side, cli, SAMPLES)),
    status: median(await statusTimes(side, SAMPLES)),
  };
  const { completed, rate } = await arrayRate(side);
  console.log(`${name} enforced: ${enforced}`);
  if (completed === ARRAY_TASKS) return { ...figures, rate, residentAfter: await idleResident() };
  console.log(`${name} had completed ${completed} of the array when time was up; its rate is for those`);
  return { ...figures, rate };
}

async function measureSlurmCommands(side) {
  return { ...(await stepFigures(side, SAMPLES)), squeue: median(await squeueTimes(side, SAMPLES)) };
}

function showTable(results) {
  const line = (label, cells, remark = "") =>
    console.log(`${label.padEnd(44)}${cells.map((cell) => cell.padStart(19)).join("")}  ${remark}`.trimEnd());
  const columns = Object.values(results);
  line(
    `\nmedians of ${SAMPLES}`.padEnd(45),
    columns.map(({ name }) => name),
    "Berth's target",
  );
  for (const [label, key, targetOf] of ROWS) {
    const target = targetOf(results);
    const verdict = target ? `${target.words}; ${target.met(results.berth[key]) ? "met" : "MISSED"}` : "";
    line(
      label,
      columns.map((figures) => figures[key]?.toFixed(label.endsWith(", s") ? 1 : 0) ?? "-"),
      verdict,
    );
  }
  console.log("Nomad's library is its HTTP API. All is on loopback: local latency is not AWS latency.");
}

/** Berth, Slurm and Nomad on the same work, one after another so that each has the machine to itself. */
export default async function peers() {
  const results = {};
  for (const [key, { start, whyNot }] of Object.entries(SIDES)) {
    const reason = await whyNot();
    if (reason) {
      console.log(`${key} skipped: ${reason}`);
      continue;
    }
    const side = await start();
    results[key] = await measure(side).finally(side.stop);
    if (!side.slurm) continue;
    // A second start gives these an empty queue, whatever became of the array.
    const fresh = await start();
    Object.assign(results[key], await measureSlurmCommands(fresh).finally(fresh.stop));
  }
  showTable(results);
}
