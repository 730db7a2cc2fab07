import { BerthClient } from "../../client/index.ts";
import { LIMITS } from "../../shared/limits.ts";
import { ControlPlane } from "../support/control-plane.ts";

let plane;
beforeEach(async () => {
  plane = await ControlPlane.with();
});
afterEach(() => expect(plane.errors).toEqual([]));

const array = (last, step = 1) => ({ array: { ranges: [{ first: 1, last, step }] } });
const from = (first, last, step = 1) =>
  Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, at) => first + at * step);
const stopped = { cause: "stopped", exitCode: 143 };

test.each([
  [{ by: "ana", reason: "wrong data" }, "berth.tenant.lab", "cancelled by ana: wrong data"],
  [{}, "berth.tenant.lab", "cancelled by tenant lab"],
  [{ tenant: "lab" }, "berth.operator", "cancelled by an operator"],
])("a cancel with %j from %s leaves the reason %j", async (fields, source, reason) => {
  await plane.submit("running");
  await plane.submit("held", { hold: true });
  await plane.submit("array", array(5));
  for (const jobId of ["array", "held", "running", "unsubmitted"])
    await plane.request("Cancel Job", { jobId, ...fields }, source);
  for (const id of ["running", "array_1"]) await plane.end(plane.latest(id), stopped);
  for (const id of ["running", "held", "array", "array_5", "unsubmitted"])
    expect(await plane.status(id)).toMatchObject({ state: "CANCELLED", reason });
  expect((await plane.status("array_1")).reason).toBe(`its array was ${reason}`);
});

describe("tasks cancelled before their turn", () => {
  test("count as cancelled at once, take no items, and never start", async () => {
    await plane.submit("j", array(2010));
    const rows = plane.table.rows().length;
    await plane.request("Cancel Job", { jobId: "j", tasks: from(2, 2008), by: "ana" });
    expect(plane.table.rows().length - rows).toBeLessThan(5);
    expect((await plane.status("j")).tasks).toEqual({
      total: 2010,
      waiting: 2,
      active: 2,
      ended: { CANCELLED: 2006 },
    });
    expect(await plane.status("j_700")).toMatchObject({
      state: "CANCELLED",
      reason: "cancelled by ana",
      endedAt: plane.time,
    });

    plane.restart();
    await plane.end(plane.latest("j_2"), stopped);
    for (const id of ["j_1", "j_2009", "j_2010"]) await plane.end(plane.latest(id));
    expect(plane.started()).toEqual(["j_1", "j_2", "j_2009", "j_2010"]);
    expect((await plane.status("j")).tasks.ended).toEqual({ CANCELLED: 2007, COMPLETED: 3 });
    expect(plane.leftovers()).toEqual([]);
  });

  test("are counted once, however the cancels overlap", async () => {
    await plane.submit("j", { ...array(19, 2), hold: true });
    for (const detail of [{ tasks: [3, 4, 5] }, { tasks: [5, 7, 7] }, { jobId: "j_3" }, { jobId: "j_9" }])
      await plane.request("Cancel Job", { jobId: "j", ...detail });
    expect((await plane.status("j")).tasks).toMatchObject({ waiting: 6, ended: { CANCELLED: 4 } });
    await plane.request("Cancel Job", { jobId: "j", tasks: from(1, 19) });
    expect(await plane.status("j")).toMatchObject({
      state: "CANCELLED",
      tasks: { ended: { CANCELLED: 10 } },
    });
    expect([plane.started(), plane.leftovers()]).toEqual([[], []]);
  });

  test("count as cancelled while their cancelled array's tasks are still stopping", async () => {
    await plane.submit("j", array(10));
    await plane.request("Cancel Job", { jobId: "j" });
    expect((await plane.status("j")).tasks).toMatchObject({ waiting: 0, active: 2, ended: { CANCELLED: 8 } });
    expect(await plane.state("j_9")).toBe("CANCELLED");
  });

  test("let go the jobs that wait for them", async () => {
    await plane.submit("j", { ...array(500), hold: true });
    await plane.submit("next", { after: [{ jobId: "j_300", outcome: "any" }] });
    await plane.request("Cancel Job", { jobId: "j", tasks: from(100, 400) });
    expect(plane.started()).toEqual(["next"]);
  });

  test("stay cancelled through many separate cancels, and too many are refused whole", async () => {
    await plane.submit("j", { ...array(100_000), hold: true });
    for (const index of from(1, 99, 2)) await plane.request("Cancel Job", { jobId: "j", tasks: [index] });
    for (const first of [101, 30_001])
      await plane.request("Cancel Job", { jobId: "j", tasks: from(first, first + 2 * 5999, 2) });
    expect(plane.rejections().map(({ reason }) => reason)).toEqual([
      expect.stringContaining(String(LIMITS.skippedRanges)),
    ]);
    expect((await plane.status("j")).tasks.ended).toEqual({ CANCELLED: 6050 });
    await plane.request("Release Job", { jobId: "j" });
    expect(plane.started()).toEqual(["j_2", "j_4"]);
  });

  test("of a job that is no array are refused, and it runs on", async () => {
    await plane.submit("j");
    await plane.request("Cancel Job", { jobId: "j", tasks: [1] });
    expect([plane.rejections()[0].field, await plane.state("j")]).toEqual(["tasks", "STARTING"]);
  });
});

describe("through the library", () => {
  let client;
  let sent;
  beforeEach(() => {
    sent = [];
    const put = async (events) => {
      sent.push(...events);
      for (const { type, detail } of events) await plane.request(type, detail);
    };
    client = new BerthClient({ config: { tenant: "lab" }, store: plane.store, put });
  });

  test("2,000 tasks take one request", async () => {
    await plane.submit("j", array(3000));
    const ids = from(1, 2000).map((index) => `j_${index}`);
    const statuses = await client.cancelAll([...ids, "other"], { by: "ana", reason: "typo" });
    expect(statuses.map(({ id, reason }) => [id, reason])).toEqual(
      [...ids, "other"].map((id) => [id, "cancelled by ana: typo"]),
    );
    expect(sent).toHaveLength(2);
  });
});
