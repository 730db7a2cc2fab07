import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { describeReport } from "../../cli/views/report.ts";
import { parseSince } from "../../client/job-input/when.ts";
import { reportCsv } from "../../client/report/csv.ts";
import { readReport } from "../../client/report/report.ts";
import { removeTenant, setTenant } from "../../infra/admin/records.ts";
import { textCell } from "../../shared/csv.ts";
import { DAY_MS, GiB, HOUR_MS, MiB } from "../../shared/units.ts";
import { PoolRecord } from "../../store/pool-records.ts";
import { MAX_STRETCHES } from "../../store/stretches.ts";
import { BurstingPlane, SMALL } from "../functions/burst/bursting-plane.ts";
import { ControlPlane, profileOf } from "../support/control-plane.ts";

const gpus = [0, 1].map((minor) => ({ uuid: `GPU-${minor}`, minor, model: "T4", memoryBytes: GiB }));
const offer = { topology: { ...profileOf({ cpus: 8, memoryBytes: 32 * GiB }).offer.topology, gpus } };

let plane;
let begun;
beforeEach(async () => {
  plane = await ControlPlane.with({ hosts: { a: { offer }, b: { offer } } });
  begun = plane.time;
});
afterEach(() => expect(plane.errors).toEqual([]));

/** Each request and report moves the plane's clock by a millisecond. */
const about = (seconds) => expect.closeTo(seconds, 0);
const at = (seconds) => begun + seconds * 1000;
const wait = (seconds) => {
  plane.time += seconds * 1000;
};
const report = (query = {}, config = { tenant: "lab" }) =>
  readReport({ store: plane.store, config }, { since: 0, ...query }, plane.time);
const only = async (query) => (await report(query))[0];

async function start(jobId, resources = {}, spec = {}) {
  await plane.submit(jobId, { resources: { memoryBytes: GiB, ...resources }, ...spec });
  for (let member = 0; member < (spec.nodes ?? 1); member++) await plane.answer(plane.latest(jobId, member));
}

async function order(type, jobId, more) {
  await plane.request(type, { jobId, ...more });
  await plane.answer(plane.latest(jobId));
}

const end = (jobId, usage = {}, result = {}) => plane.end(plane.latest(jobId), result, { usage });

test("an attempt counts for its part of a period, whether it has ended or still runs", async () => {
  await start("j", { cpus: 4, gpus: 2 });
  wait(100);
  expect(await only()).toMatchObject({ user: "lab", jobs: 1, allocatedCpuSeconds: about(400) });
  wait(100);
  await end("j", { cpuSeconds: 300, peakMemoryBytes: GiB / 4, gpuUtilisationPercent: 25 });
  wait(500);
  const middle = await only({ since: at(50), until: at(150) });
  expect(middle).toMatchObject({
    ...{ jobs: 1, starts: 0, meanWaitSeconds: null, burstCost: 0 },
    ...{ allocatedCpuSeconds: 400, usedCpuSeconds: about(150), allocatedGpuSeconds: 200, usedGpuSeconds: 50 },
    ...{ allocatedMemoryByteSeconds: 100 * GiB, usedMemoryByteSeconds: 25 * GiB },
  });
  expect(await report({ since: at(201) })).toEqual([]);
  expect(await report({ until: at(-1) })).toEqual([]);
});

test("a suspended job keeps its memory and GPUs but not its CPUs, and a resize counts from when it happens", async () => {
  await start("j", { cpus: 2, gpus: 0.5 });
  wait(10);
  await order("Suspend Job", "j");
  wait(100);
  await order("Resume Job", "j");
  wait(10);
  await order("Change Job", "j", { change: { cpus: 4 } });
  wait(10);
  await order("Suspend Job", "j");
  wait(50);
  await plane.request("Cancel Job", { jobId: "j" });
  await end("j", { cpuSeconds: 40 }, { cause: "stopped", exitCode: 143 });
  const whole = await only();
  expect(whole).toMatchObject({ allocatedCpuSeconds: about(80), allocatedGpuSeconds: about(90) });
  expect(whole.allocatedMemoryByteSeconds / GiB).toEqual(about(180));
  expect(await only({ since: at(20), until: at(100) })).toMatchObject({
    ...{ allocatedCpuSeconds: 0, usedCpuSeconds: 0, allocatedGpuSeconds: 40 },
  });

  const cuts = fc.array(fc.integer({ min: at(-1), max: at(181) }), { minLength: 1, maxLength: 4 });
  const addsUp = async (times) => {
    const edges = [0, ...times.sort((a, b) => a - b), at(1000)];
    const parts = await Promise.all(edges.slice(1).map((until, n) => report({ since: edges[n], until })));
    for (const figure of ["starts", "allocatedCpuSeconds", "usedCpuSeconds", "unmeasuredGpuSeconds"])
      expect(parts.flat().reduce((sum, row) => sum + row[figure], 0)).toBeCloseTo(whole[figure], 2);
  };
  await fc.assert(fc.asyncProperty(cuts, addsUp), { seed: 14, numRuns: 20 });
});

test("a job that is suspended very often keeps a record of bounded size, with its true total", async () => {
  await start("j", { cpus: 2 });
  for (let round = 0; round < 40; round++) {
    wait(1000);
    await order("Suspend Job", "j");
    wait(3000);
    await order("Resume Job", "j");
  }
  const { current } = (await plane.store.jobs.get({ tenant: "lab", jobId: "j" })).value;
  expect(current.stretches).toHaveLength(MAX_STRETCHES);
  expect((await only()).allocatedCpuSeconds).toEqual(about(80_000));
});

test("a gang's member stops counting when it ends, and a repeated end adds nothing", async () => {
  await start("j", { cpus: 2 }, { nodes: 2 });
  wait(10);
  await plane.end(plane.latest("j", 1));
  wait(20);
  for (let repeat = 0; repeat < 3; repeat++) {
    await plane.end(plane.latest("j", 0));
    wait(60);
  }
  expect(await only()).toMatchObject({ jobs: 1, starts: 1, allocatedCpuSeconds: about(80) });
});

test("a change to a gang leaves each second with the members that were there in it", async () => {
  await start("j", { cpus: 2 }, { nodes: 2 });
  wait(10);
  await plane.end(plane.latest("j", 1));
  wait(90);
  await order("Suspend Job", "j");
  expect(await only({ until: at(10) })).toMatchObject({ allocatedCpuSeconds: about(40) });
  expect(await only()).toMatchObject({ allocatedCpuSeconds: about(220) });
});

test("each attempt counts with its own wait, and one on a lost host ends when it is given up", async () => {
  await plane.submit("j", { hold: true, requeue: true });
  wait(30);
  await order("Release Job", "j");
  const lost = plane.latest("j");
  await plane.pass(30, [lost.host]);
  const { attempts } = await plane.status("j");
  expect(attempts.map(({ state }) => state)).toEqual(["NODE_FAIL", "STARTING"]);
  await end("j");
  wait(600);
  await plane.end(lost);
  await plane.request("Requeue Job", { jobId: "j", hold: true });
  wait(60);
  await plane.request("Release Job", { jobId: "j" });
  expect(await only()).toMatchObject({
    ...{ jobs: 1, starts: 3, allocatedCpuSeconds: about(1800) },
    ...{ waitSeconds: about(90), meanWaitSeconds: about(30), longestWaitSeconds: about(60) },
  });
});

test("a job counts as soon as it has ended, before its account has been written", async () => {
  await start("j");
  wait(10);
  const result = {
    cause: "exited",
    failure: null,
    exitCode: 0,
    reason: null,
    endedAt: plane.time,
    output: null,
  };
  const command = plane.latest("j");
  await plane.report(command.host, plane.answerTo(command, { phase: "ended", result }));
  expect(await plane.store.attempts.get({ tenant: "lab", jobId: "j", attempt: 1 })).toBeUndefined();
  const before = await report();
  expect(before).toMatchObject([{ allocatedCpuSeconds: about(10) }]);
  await plane.drain();
  expect(await report()).toEqual(before);
});

test("the time since a running job's CPU use was read is unmeasured, and not idle", async () => {
  await start("j", { cpus: 2 });
  wait(300);
  await plane.answer(plane.latest("j"), { usage: { cpuSeconds: 600, readAt: plane.time } });
  wait(700);
  const cpu = (allocated, used, unmeasured) => ({
    allocatedCpuSeconds: about(allocated),
    usedCpuSeconds: about(used),
    unmeasuredCpuSeconds: about(unmeasured),
  });
  expect(await only()).toMatchObject(cpu(2000, 600, 1400));
  expect(await only({ since: at(200), until: at(400) })).toMatchObject(cpu(400, 200, 200));
});

test("use that no host measured is unknown, and never 0", async () => {
  await start("blind", { gpus: 1 }, { account: "blind" });
  await start("seen", { gpus: 1 }, { account: "seen" });
  await start("plain");
  wait(3600);
  await end("blind");
  await end("seen", { gpuUtilisationPercent: 50 });
  const rows = await report({ by: "account" });
  expect(rows).toMatchObject([
    { account: "", usedGpuSeconds: 0, usedCpuSeconds: null },
    { account: "blind", usedGpuSeconds: null, unmeasuredGpuSeconds: about(3600) },
    { account: "seen", usedGpuSeconds: about(1800), unmeasuredGpuSeconds: 0 },
  ]);
  expect(describeReport(rows, ["account"]).join("\n")).toMatch(
    /^blind .* 1\.00 +\? .*\?: no host measured/ms,
  );
  expect(describeReport(await report(), ["user"]).join("\n")).toMatch(/ 2\.00 +0\.50\+ .*\+: some jobs'/s);
});

test("a filter finds jobs by the names that quotas use, and one that can match nothing is refused", async () => {
  await start("plain");
  await start("named", {}, { account: "grant" });
  wait(10);
  expect(await report({ by: "account", account: "lab" })).toMatchObject([{ account: "", jobs: 1 }]);
  await expect(report({ user: "lab,ada" })).rejects.toThrow("Unix user name");
  await plane.store.pools.put(
    "debug",
    PoolRecord.parse({ pool: "debug", partOf: { name: "debug", pool: "default" } }),
  );
  await expect(report({ pool: "debug" })).rejects.toThrow("counted under default");
});

test("an operator sees every tenant, even one that is gone with all its jobs, and a tenant sees itself", async () => {
  await plane.pass(1);
  await start("j", {}, { account: "grant" });
  const theirs = { jobId: "k", spec: { user: "rival", command: ["true"], resources: { cpus: 3 } } };
  await plane.request("Submit Job", theirs, "berth.tenant.rival");
  wait(10);
  await end("j");
  await end("k");
  await removeTenant(plane.store, "rival");
  plane.time += 91 * DAY_MS;
  await plane.pass(2);
  expect([await plane.status("j"), await plane.status("k", "rival")]).toEqual([undefined, undefined]);

  const operator = { tenant: "lab", operator: true };
  expect(await report({ by: ["tenant", "account"] }, operator)).toMatchObject([
    { tenant: "lab", account: "grant", allocatedCpuSeconds: about(10) },
    { tenant: "rival", account: "", allocatedCpuSeconds: about(30) },
  ]);
  expect(await report({ user: "rival" }, operator)).toMatchObject([{ user: "rival" }]);
  expect(await report({ by: "tenant" })).toMatchObject([{ tenant: "lab" }]);
  await expect(report({ tenant: "rival" })).rejects.toThrow("only an operator may see the accounts of rival");
  await expect(report({ by: "host" })).rejects.toThrow(/by/);
  await expect(report({ since: 5, until: 4 })).rejects.toThrow("ends before it begins");
});

test("a job pays for its share of an instance, and its pool for the instance's whole life, at the price of the time", async () => {
  plane = await BurstingPlane.bursting({ types: [{ ...SMALL, hourlyCost: 6 }] });
  plane.overheadBytes = 0;
  await setTenant(plane.store, "lab", { users: ["lab"] });
  await plane.submit("j", { resources: { cpus: 1, memoryBytes: 2 * GiB } });
  await plane.minutes(4);
  await plane.answer(plane.latest("j"));
  await plane.configure({ types: [{ ...SMALL, hourlyCost: 600 }] });
  const since = plane.time;
  await plane.minutes(10);
  await end("j");
  const operator = { tenant: "lab", operator: true };
  const tenMinutes = { by: "pool", since, until: since + 600_000 };
  const expected = [{ pool: "cloud", burstCost: 0.375, instanceSeconds: 600, instanceCost: 1 }];
  expect(await report(tenMinutes, operator)).toMatchObject(expected);
  expect(await only(tenMinutes)).not.toHaveProperty("instanceCost");

  await plane.minutes(15);
  expect(plane.instances.size).toBe(0);
  const [whole] = await report({ by: "pool" }, operator);
  expect(whole.instanceSeconds).toBeGreaterThan(20 * 60);
  wait(3600);
  expect(await report({ by: "pool" }, operator)).toEqual([whole]);
  expect(await report(tenMinutes, operator)).toMatchObject(expected);
});

test.each([
  [{ cpus: 8 }, { cpuSeconds: 7200, peakMemoryBytes: 100 * MiB }, "--cpus 3"],
  [{ cpus: 2, memoryBytes: 30 * GiB }, { cpuSeconds: 10, peakMemoryBytes: 3 * GiB }, "--mem 4G"],
  [{ cpus: 4, gpus: 2 }, { cpuSeconds: 10, gpuUtilisationPercent: 20 }, "--gpus 1"],
  [{ cpus: 2 }, { cpuSeconds: 7000, peakMemoryBytes: 900 * MiB }, "--time 2h"],
  [{ cpus: 8 }, {}, "--time 2h"],
])("a job that had %j and used %j is told %s", async (resources, usage, flag) => {
  await start("j", resources, { timeLimitMs: 24 * HOUR_MS });
  wait(3599);
  expect((await plane.status("j")).suggestion).toBeUndefined();
  await end("j", usage);
  expect((await plane.status("j")).suggestion.text).toContain(flag);
});

test("nothing is suggested for a job that used what it asked for, or that failed", async () => {
  await start("fit", { cpus: 2 });
  await start("failed", { cpus: 4 });
  wait(100);
  await end("fit", { cpuSeconds: 150, peakMemoryBytes: 700 * MiB });
  await end("failed", { cpuSeconds: 1, peakMemoryBytes: MiB }, { exitCode: 1 });
  for (const id of ["fit", "failed"]) expect(await plane.status(id)).not.toHaveProperty("suggestion");
});

test("names stay text in a spreadsheet", () => {
  const risky = ["=1+1", "+a", "-a", "@SUM(A1)", " =1", "007", "1e5", "1-2", "12:30", "MARCH1", "true", "'a"];
  const plain = ["ada", "grant 7", "e5", 'a,"b"', "a;=1+1", "zoë", "r01-2020", ""];
  const rows = [...risky, ...plain].map((account) => ({ account, jobs: 1, usedGpuSeconds: null }));
  expect(parse(reportCsv(rows, ["account", "jobs", "usedGpuSeconds"]))).toEqual([
    ["account", "jobs", "usedGpuSeconds"],
    ...[...risky.map((name) => `'${name}`), ...plain].map((name) => [name, "1", ""]),
  ]);
  expect(textCell("a;=1+1")).toBe('"a;=1+1"');
});

test("a period may begin at a time, or a duration ago", () => {
  const now = new Date(2030, 5, 10, 12).getTime();
  const since = ["7d", "1h30m", "now-1h", "9am", "2030-01-01"].map((text) => parseSince(text, now));
  const ago = [7 * DAY_MS, 1.5 * HOUR_MS, HOUR_MS, 3 * HOUR_MS].map((ms) => now - ms);
  expect(since).toEqual([...ago, new Date(2030, 0, 1).getTime()]);
  expect(() => parseSince("7 fortnights", now)).toThrow("is not a duration");
  const days = ["yesterday", "today"].map((text) => parseSince(text, new Date(2030, 0, 1, 12).getTime()));
  expect(days).toEqual([new Date(2029, 11, 31).getTime(), new Date(2030, 0, 1).getTime()]);
  // These are what `date` and Python print.
  for (const text of ["2030-01-01 01:00:00+01:00", "2030-01-01T01:00:00+0100"])
    expect(parseSince(text, now)).toBe(Date.UTC(2030, 0, 1));
  expect(parseSince("2030-01-01T08:30:00.123456", now)).toBe(new Date(2030, 0, 1, 8, 30).getTime());
  expect(() => parseSince("last week", now)).toThrow("such as now-2h");
});
