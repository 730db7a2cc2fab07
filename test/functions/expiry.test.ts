import { BerthClient } from "../../client/client.ts";
import { removeTenant } from "../../infra/admin/records.ts";
import { setRetention } from "../../infra/admin/retention.ts";
import { DAY_MS, HOUR_MS } from "../../shared/units.ts";
import { blankJob } from "../../store/blank-jobs.ts";
import { ControlPlane } from "../support/control-plane.ts";

async function open(hosts = { a: { cpus: 4 }, b: { cpus: 4 } }) {
  const plane = await ControlPlane.with({ hosts });
  await plane.pass(1);
  return plane;
}

async function later(plane, ms, silent) {
  plane.time += ms;
  await plane.pass(1, silent);
}

async function run(plane, jobId, exitCode = 0, spec = {}) {
  await plane.submit(jobId, spec);
  await plane.end(plane.latest(jobId), { exitCode });
}

const clientOf = ({ store }) => new BerthClient({ store, config: { tenant: "lab" } });

/** Every row that belongs to a job, as `id sort-key`. */
function jobRows(plane) {
  const rows = plane.table.rows().filter(({ pk }) => pk.includes("#job#"));
  return rows.map(({ pk, sk }) => `${pk.split("#job#")[1]} ${sk}`).sort();
}

async function accountsOf(plane, period) {
  const accounts = [];
  for await (const account of clientOf(plane).accounts(period)) accounts.push(account);
  return accounts;
}

test("a job is kept for 90 days, and then only its account and how it ended stay", async () => {
  const plane = await open();
  await plane.submit("j", { name: "align", resources: { cpus: 2 } });
  const command = plane.latest("j");
  await plane.answer(command);
  await plane.end(command, { exitCode: 3 }, { usage: { cpuSeconds: 7 } });
  const { startedAt, endedAt } = await plane.status("j");
  const accounts = await accountsOf(plane);
  expect(accounts).toMatchObject([
    {
      ...{ tenant: "lab", jobId: "j", name: "align", user: "lab", pool: "default", attempt: 1 },
      ...{ state: "FAILED", exitCode: 3, startedAt, endedAt, usage: { cpuSeconds: 7 } },
      allocated: [{ host: command.host, cpus: 2, gpus: 0 }],
    },
  ]);

  await later(plane, 90 * DAY_MS - HOUR_MS);
  expect(await plane.state("j")).toBe("FAILED");
  await later(plane, HOUR_MS);
  expect(jobRows(plane)).toEqual(["j attempt#1", "j job"]);
  expect(plane.removedOutput).toEqual([`lab/host=${command.host}/j/`]);
  expect(await accountsOf(plane)).toEqual(accounts);
  expect(await clientOf(plane).jobs({ stage: "all" })).toEqual([]);
  expect(plane.table.rows().filter(({ listing }) => listing?.pk.includes("ended"))).toEqual([]);
  await expect(clientOf(plane).status("j")).rejects.toMatchObject({
    name: "JobExpired",
    message:
      "job j ended FAILED with exit code 3 on 2030-01-01, and its record and output have since expired",
  });
});

test("accounts are found by the period in which they ended, with no other read", async () => {
  const plane = await open();
  const ends = [];
  for (const jobId of ["one", "two", "three"]) {
    await run(plane, jobId);
    ends.push((await plane.status(jobId)).endedAt);
    plane.time += 1000;
  }
  const { reads } = plane.table;
  expect(await accountsOf(plane, { since: ends[1], until: ends[2] })).toMatchObject([{ jobId: "two" }]);
  expect(plane.table.reads - reads).toBe(1);
  expect((await accountsOf(plane)).map(({ jobId }) => jobId)).toEqual(["three", "two", "one"]);
});

test("an operator can keep jobs for ever, or for less, and a removed tenant's expire too", async () => {
  const plane = await open();
  await setRetention(plane.store, { keepMs: null });
  await run(plane, "j");
  await removeTenant(plane.store, "lab");
  await later(plane, 1000 * DAY_MS);
  expect(await plane.state("j")).toBe("COMPLETED");
  await setRetention(plane.store, { keepMs: DAY_MS });
  await plane.pass(1);
  expect(await plane.status("j")).toBeUndefined();
});

test("an expired id runs nothing, and every request that names it is told why", async () => {
  const plane = await open();
  await run(plane, "j");
  await later(plane, 91 * DAY_MS);
  const [rows, commands] = [jobRows(plane), plane.commands.length];
  await plane.submit("j");
  await plane.submit("j", { command: ["other"] });
  for (const type of ["Cancel Job", "Hold Job"]) await plane.request(type, { jobId: "j" });
  await plane.request("Change Job", { jobId: "j", change: { priority: 1 } });
  expect(plane.rejections().map(({ reason }) => reason)).toEqual(
    Array(5).fill(expect.stringMatching(/^job j ended COMPLETED on .* expired/)),
  );
  expect([jobRows(plane), plane.commands.length, plane.leftovers()]).toEqual([rows, commands, []]);
});

test("a dependency that has expired still counts as it ended, and waiters leave no rows", async () => {
  const plane = await open();
  await run(plane, "first");
  await plane.submit("slow", { hold: true });
  await plane.submit("waiter", { after: [{ jobId: "first" }, { jobId: "slow" }] });
  await plane.submit("lost", { after: [{ jobId: "never" }] });
  await later(plane, 91 * DAY_MS);
  expect(await plane.status("first")).toBeUndefined();

  await plane.request("Release Job", { jobId: "slow" });
  await plane.end(plane.latest("slow"));
  await plane.end(plane.latest("waiter"));
  await run(plane, "late", 0, { after: [{ jobId: "first" }] });
  await plane.submit("unmet", { after: [{ jobId: "first", outcome: "not-ok" }] });
  expect([await plane.state("waiter"), await plane.state("late")]).toEqual(["COMPLETED", "COMPLETED"]);
  expect((await plane.status("unmet")).reason).toBe("it waited for job first, which ended COMPLETED");

  await later(plane, 91 * DAY_MS);
  expect(jobRows(plane).filter((row) => !/^\w+ (job|attempt#1)$/.test(row))).toEqual([]);
});

test("an array's tasks expire with it and not before", async () => {
  const plane = await open();
  await plane.submit("arr", { array: { ranges: [{ first: 1, last: 250, step: 1 }], maxRunning: 2 } });
  await plane.end(plane.latest("arr_1"));
  await later(plane, 91 * DAY_MS);
  expect(await plane.state("arr_1")).toBe("COMPLETED");

  await plane.request("Cancel Job", { jobId: "arr" });
  for (const id of ["arr_2", "arr_3"]) await plane.end(plane.latest(id), { cause: "stopped", exitCode: 143 });
  await later(plane, 91 * DAY_MS);
  const tasks = [1, 2, 3].flatMap((index) => [`arr_${index} attempt#1`, `arr_${index} job`]);
  expect(jobRows(plane)).toEqual(["arr job", ...tasks]);
  await expect(clientOf(plane).status("arr_1")).rejects.toMatchObject({ state: "COMPLETED" });
  await expect(clientOf(plane).status("arr_200")).rejects.toMatchObject({ state: "CANCELLED" });
  await expect(clientOf(plane).status("arr_251")).rejects.toMatchObject({ name: "UnknownJob" });
});

test("no part of an array expires while a lost host may still run one of its tasks", async () => {
  const plane = await open({ a: { cpus: 2 } });
  await plane.submit("arr", { array: { ranges: [{ first: 1, last: 2, step: 1 }] } });
  await plane.end(plane.latest("arr_1"));
  await plane.answer(plane.latest("arr_2"));
  await plane.pass(7, ["a"]);
  await plane.request("Cancel Job", { jobId: "arr" });
  const rows = jobRows(plane);
  await later(plane, 91 * DAY_MS, ["a"]);
  expect([await plane.state("arr"), await plane.state("arr_1")]).toEqual(["CANCELLED", "COMPLETED"]);
  expect(jobRows(plane)).toEqual(rows);

  await plane.end(plane.latest("arr_2"), { cause: "stopped", exitCode: 143 });
  await later(plane, HOUR_MS);
  expect(await plane.status("arr")).toBeUndefined();
});

test("the cancel of a task whose array never came does not stand in a later array's way", async () => {
  const plane = await open();
  await plane.request("Cancel Job", { jobId: "arr_1" });
  await later(plane, 91 * DAY_MS);
  await plane.submit("arr", { array: { ranges: [{ first: 1, last: 1, step: 1 }] } });
  expect(plane.started()).toEqual(["arr_1"]);
});

test("a failure at any step of a gang's expiry leaves nothing behind for good", async () => {
  for (let failAt = 0, calls = 1; failAt < calls; failAt++) {
    const plane = await open();
    await plane.submit("gang", { nodes: 2, launch: "all" });
    for (const member of [0, 1]) await plane.answer(plane.latest("gang", member));
    for (const member of [0, 1]) await plane.end(plane.latest("gang", member));
    expect(jobRows(plane)).toContain("gang#member#1.1 member");
    plane.time += 91 * DAY_MS;
    let seen = 0;
    plane.before = async (...call) => {
      if (JSON.stringify(call).includes("gang") && seen++ === failAt) throw new Error("crash");
    };
    await plane.handlers.tick({}, {}).catch(() => {});
    calls = Math.max(calls, seen + (failAt === 0 ? 10 : 0));
    await later(plane, HOUR_MS);
    expect(jobRows(plane)).toEqual(["gang attempt#1", "gang job"]);
    expect(new Set(plane.removedOutput)).toEqual(new Set(["lab/host=a/gang/", "lab/host=b/gang/"]));
  }
});

test("a tick's work is bounded, and the next goes on past the jobs that must stay", async () => {
  const plane = await open();
  for (let at = 0; at < 1200; at++) {
    const job = blankJob({ tenant: "lab", jobId: `j${at}` }, plane.time);
    // The latest are the first that a sweep meets, and these have unfinished work.
    await plane.store.jobs.put(job, {
      ...job,
      state: "CANCELLED",
      endedAt: plane.time + at,
      due: at < 200 ? null : "x",
    });
  }
  plane.time += 91 * DAY_MS;
  let pages = 0;
  plane.before = async (service) => {
    if (service !== "list") return;
    pages++;
    plane.time += 4000;
  };
  await plane.handlers.tick({}, {});
  expect(pages).toBe(4);
  await plane.pass(5);
  expect(await clientOf(plane).jobs({ stage: "ended" })).toHaveLength(1000);
});
