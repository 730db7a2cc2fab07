import { spawn } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { refusalOf, reuseOf } from "../../../edge-agent/operations/terminate-rules.ts";
import { ancestorsOf, isRunning, parseStat, readStat } from "../../../shared/system/proc.ts";
import { eventually } from "../../support/cluster.ts";
import { commandFor, operate, outcomes } from "./operate.ts";

let directory, settings, started;
const read = (name) => (existsSync(join(directory, name)) ? readFileSync(join(directory, name), "utf8") : "");
/** Ends by itself once the test's directory has gone. */
const IDLE = 'while [ -d "$PWD" ]; do sleep 0.05 & wait $!; done';

async function processIn(name) {
  const stat = readStat(Number(await eventually(name, () => /^\d+\n/.exec(read(name))?.[0])));
  started.push(stat);
  return stat;
}

/** Orphaned, so that it is no part of this process, which stands in for the agent. */
async function stranger(name, setup = ":") {
  const script = `${setup}; echo $$ >${name}; ${IDLE}`;
  spawn("setsid", ["--fork", "sh", "-c", script], { cwd: directory, stdio: "ignore" });
  const stat = await processIn(name);
  await eventually("it to be orphaned", () => !ancestorsOf(stat.pid).includes(process.pid));
  return stat;
}

const terminating = (processes, more = {}, fields = {}) =>
  commandFor(
    { kind: "terminate", processes: processes.map(({ pid }) => ({ pid })), waitMs: 20_000, ...more },
    fields,
  );

beforeEach(() => {
  directory = mkdtempSync(join(tmpdir(), "berth-terminate-"));
  settings = { stateDir: directory, terminate: { users: ["no-such-user", userInfo().username] } };
  started = [];
});
afterEach(() => {
  for (const { pid } of started.filter(isRunning)) process.kill(pid, "SIGKILL");
  rmSync(directory, { recursive: true });
});

test("TERM, TERM, then KILL, with a result for each pid", async () => {
  const polite = await stranger("polite");
  const slow = await stranger("slow", "trap 'trap - TERM' TERM");
  const stubborn = await stranger("stubborn", "trap 'echo TERM >>terms' TERM");
  const result = await operate(terminating([polite, slow, stubborn], { waitMs: 2500 }), settings);
  expect(result.items).toEqual([
    { id: `${polite.pid}`, ok: true, outcome: "terminated", detail: null },
    { id: `${slow.pid}`, ok: true, outcome: "terminated", detail: "after a second TERM" },
    { id: `${stubborn.pid}`, ok: true, outcome: "killed", detail: null },
  ]);
  expect(read("terms")).toBe("TERM\nTERM\n");
  expect(started.filter(isRunning)).toEqual([]);
  expect(outcomes(await operate(terminating([polite]), settings))).toEqual({ [polite.pid]: "gone" });
});

test("a tree's children are ended though their parent dies first; without `tree` they are left", async () => {
  const child = (name) => `sh -c 'trap "" TERM; echo $$ >${name}; ${IDLE}' & :`;
  const [parent, other] = [
    await stranger("parent", child("child")),
    await stranger("other", child("spared")),
  ];
  const [orphan, spared] = [await processIn("child"), await processIn("spared")];
  const result = await operate(terminating([parent], { tree: true, waitMs: 200 }), settings);
  expect(outcomes(result)).toMatchObject({ [orphan.pid]: "killed" });
  await operate(terminating([other]), settings);
  expect([parent, orphan, other, spared].map(isRunning)).toEqual([false, false, false, true]);
});

test("a run repeated after a crash still knows the children of the dead parent", async () => {
  const parent = await stranger("parent", `sh -c 'trap "" TERM; echo $$ >child; ${IDLE}' & :`);
  const child = await processIn("child");
  const command = terminating([parent], { tree: true });
  const cutShort = operate(command, settings);
  await eventually("the parent to end", () => !isRunning(parent));
  const repeated = await operate({ ...command, operation: { ...command.operation, waitMs: 0 } }, settings);
  expect(outcomes(repeated)).toMatchObject({ [parent.pid]: "terminated", [child.pid]: "killed" });
  await cutShort;
});

test("a stopped process is woken to handle its TERM", async () => {
  const target = await stranger("target", "trap 'exit 0' TERM");
  process.kill(target.pid, "SIGSTOP");
  await eventually("it to stop", () => readStat(target.pid).state === "T");
  expect(outcomes(await operate(terminating([target]), settings))).toEqual({ [target.pid]: "terminated" });
});

test("a reused pid, an unlisted user, a job's process and a tenant's request are all left alone", async () => {
  const target = await stranger("target");
  const { pid, startTicks } = target;
  const detail = async (...args) => (await operate(...args)).items[0].detail;
  expect(
    await detail(terminating([], { processes: [{ pid, startTicks: startTicks - 1 }] }), settings),
  ).toContain("now belongs");
  expect(await detail(terminating([target], {}, { requestedAt: Date.now() - 600_000 }), settings)).toContain(
    "after the request",
  );
  expect(await detail(terminating([target]), { stateDir: directory })).toContain("terminate.users");
  expect(await detail(terminating([target]), settings, { jobOf: () => "j1" })).toContain(
    "job j1; use berth cancel",
  );
  expect((await operate(terminating([target], {}, { byOperator: false }), settings)).error).toContain(
    "only an operator",
  );
  expect(isRunning(target)).toBe(true);
});

test("the agent's own child is left alone", async () => {
  const child = readStat(spawn("sleep", ["60"]).pid);
  started.push(child);
  expect((await operate(terminating([child]), settings)).items[0].detail).toContain("the agent");
  expect(isRunning(child)).toBe(true);
});

test("pid 1 and kernel threads are refused whatever the config allows", () => {
  const candidate = { pid: 7, kernelThread: false, uid: 0, allowed: true, partOfAgent: false, jobId: null };
  expect(refusalOf(candidate)).toBeNull();
  expect(refusalOf({ ...candidate, pid: 1 })).toContain("pid 1");
  expect(refusalOf({ ...candidate, kernelThread: true })).toContain("kernel thread");
});

test("start ticks outweigh a slow clock, but not a reboot", () => {
  const found = { startTicks: 500, bootedAt: 1000, startedAt: 6000 };
  expect(reuseOf({ startTicks: 500, requestedAt: 3000 }, found)).toBeNull();
  expect(reuseOf({ startTicks: 500, requestedAt: 100 }, found)).toContain("after the request");
});

test("a process's name may hold anything", () => {
  const line = readFileSync("/proc/self/stat", "utf8");
  const own = parseStat(line);
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom("(", ")", " ", "\n", "1", "Z") }), (name) => {
      expect(parseStat(`${own.pid} (${name}${line.slice(line.lastIndexOf(")"))}`)).toEqual({ ...own, name });
    }),
    { seed: 1, examples: [["a) (b c"]] },
  );
});
