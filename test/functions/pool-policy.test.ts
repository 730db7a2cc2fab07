import { changePart } from "../../infra/admin/pool-parts.ts";
import { setPool } from "../../infra/admin/records.ts";
import { totalBytes } from "../../shared/allocation.ts";
import { GiB, HOUR_MS, MINUTE_MS } from "../../shared/units.ts";
import { enrolHost } from "../../store/enrolment.ts";
import { ControlPlane } from "../support/control-plane.ts";

let plane;
const set = (pool, policy) => setPool(plane.store, pool, policy);
const hours = (count) => ({ timeLimitMs: count * HOUR_MS });

/** Returns why the job was refused, or undefined if it was not. */
async function refusalOf(spec, id = `j${plane.ids++}`) {
  const before = plane.rejections().length;
  await plane.submit(id, spec);
  return plane.rejections()[before]?.reason;
}

async function change(jobId, wanted) {
  await plane.request("Change Job", { jobId, change: wanted });
  return (await plane.lastRequest(jobId)).reason;
}

beforeEach(async () => {
  plane = await ControlPlane.with({
    hosts: { a: {}, b: { pool: "long", cpus: 4 } },
    pools: ["default", "long", "empty"],
  });
});
afterEach(() => expect(plane.errors).toEqual([]));

describe("defaults", () => {
  test("fill in only what a job leaves open", async () => {
    await set("long", { defaultTimeMs: HOUR_MS, maxTimeMs: 5 * HOUR_MS, defaultMemoryPerCpuBytes: GiB });
    await plane.submit("open", { pools: ["long"], resources: { cpus: 3 } });
    await plane.submit("own", { pools: ["long"], resources: { memoryBytes: 2 * GiB }, ...hours(2) });
    expect(plane.latest("open").spec).toMatchObject({ ...hours(1), resources: { memoryBytes: 3 * GiB } });
    expect(plane.latest("own").spec).toMatchObject({ ...hours(2), resources: { memoryBytes: 2 * GiB } });
  });

  test.each([
    ["chunks", { select: [{ resources: { cpus: 2 } }] }],
    ["tasks", { components: [{ tasks: 2, cpusPerTask: 1 }] }],
  ])("give memory to each CPU of %s, and the longest time where there is no default", async (_, shape) => {
    await set("default", { maxTimeMs: HOUR_MS, defaultMemoryPerCpuBytes: 3 * GiB });
    await plane.submit("j", shape);
    expect(totalBytes(plane.latest("j").allocation.memory)).toBe(6 * GiB);
    expect(plane.latest("j").spec).toMatchObject(hours(1));
  });

  test("never cut short a job that asked for no limit", async () => {
    await set("long", { defaultTimeMs: HOUR_MS });
    await plane.submit("j", { pools: ["long"], longestTime: true });
    expect(plane.latest("j").spec.timeLimitMs).toBeNull();
  });

  test("reach a job that is moved to the pool", async () => {
    await set("long", { defaultTimeMs: HOUR_MS, defaultMemoryPerCpuBytes: GiB });
    await plane.submit("j", { hold: true });
    await change("j", { pools: ["long"] });
    expect(await plane.status("j")).toMatchObject({
      pool: "long",
      ...hours(1),
      resources: { memoryBytes: GiB },
    });
  });
});

describe("the longest time", () => {
  beforeEach(() => set("default", { maxTimeMs: HOUR_MS }));

  test("is what a job gets if the least time that it names is within it", async () => {
    await plane.submit("j", { ...hours(3), minTimeMs: 30 * MINUTE_MS });
    expect(plane.latest("j").spec).toMatchObject(hours(1));
    expect(await refusalOf({ ...hours(3), minTimeMs: 2 * HOUR_MS })).toMatch(/3h is over 1h/);
  });

  test("keeps a pool's defaults from a job that it turns away", async () => {
    await set("default", { defaultMemoryPerCpuBytes: 3 * GiB });
    await set("long", { defaultMemoryPerCpuBytes: GiB });
    await plane.submit("j", { pools: ["default", "long"], ...hours(2) });
    expect(await plane.status("j")).toMatchObject({ pool: "long", resources: { memoryBytes: GiB } });
  });

  test("holds at submit, in updates and in moves", async () => {
    expect(await refusalOf(hours(2))).toBe(
      "a time limit of 2h is over 1h, the longest that pool default allows",
    );
    await plane.submit("runs", { timeLimitMs: MINUTE_MS });
    expect(await change("runs", hours(2))).toMatch(/2h is over 1h/);
    expect(await change("runs", { timeLimitMs: null })).toMatch(/no time limit is over 1h/);
    expect(await change("runs", hours(1))).toBeNull();
    await plane.submit("waits", { pools: ["long"], hold: true, ...hours(2) });
    expect(await change("waits", { pools: ["default"] })).toMatch(/2h is over 1h/);
    expect(await change("waits", { pools: ["default"], ...hours(1) })).toBeNull();
  });

  test("leaves a job with several pools those that allow it", async () => {
    const pools = ["default", "long"];
    await plane.submit("big", { pools, ...hours(2) });
    expect(plane.latest("big").host).toBe("b");
    await plane.submit("grows", { pools, hold: true, ...hours(1) });
    await change("grows", hours(2));
    expect(await plane.status("grows")).toMatchObject({ pool: "long", changed: { pools: ["long"] } });
    await plane.submit("runs", { pools, ...hours(1) });
    expect(await change("runs", hours(2))).toMatch(/pool default allows/);
  });

  test("once lowered, stops no repeated submit and no shortening, but a requeue", async () => {
    await plane.submit("j", hours(1));
    await set("default", { maxTimeMs: MINUTE_MS });
    expect(await refusalOf(hours(1), "j")).toBeUndefined();
    expect(await change("j", hours(0.5))).toBeNull();
    await plane.end(plane.latest("j"));
    await plane.request("Requeue Job", { jobId: "j" });
    expect(plane.rejections().at(-1).reason).toMatch(/30m is over 1m/);
  });
});

test("a part has its own policy, which the default pool has if it stands for that part", async () => {
  await changePart(plane.store, "debug", { partOf: "long" });
  await set("debug", { maxTimeMs: HOUR_MS });
  await plane.operate("Remove Host", { host: "a" });
  await changePart(plane.store, "debug", { isDefault: true });
  for (const pool of ["debug", "default"])
    expect(await refusalOf({ pools: [pool], ...hours(2) })).toMatch(/pool debug allows/);
  await plane.submit("j", { pools: ["debug", "long"], ...hours(2) });
  expect(await plane.status("j")).toMatchObject({ pool: "long", state: "STARTING" });
  await expect(set("default", { maxTimeMs: HOUR_MS })).rejects.toThrow(/stands for debug/);
  await expect(set("debug", { defaultTimeMs: 2 * HOUR_MS })).rejects.toThrow(
    /2h, would be over its longest, 1h/,
  );
});

test("a pool takes jobs only from those on each of its lists", async () => {
  await set("long", { users: ["rival"] });
  expect(await refusalOf({ pools: ["long"] })).toBe("user lab may not use pool long; it is for rival");
  await set("long", { users: null, tenants: ["rival"] });
  expect(await refusalOf({ pools: ["long"] })).toBe("tenant lab may not use pool long");
  await set("long", { tenants: ["lab"], accounts: ["physics"] });
  expect(await refusalOf({ pools: ["long"] })).toMatch(
    /no --account may not use pool long; it is for physics/,
  );
  await plane.submit("either", { pools: ["long", "default"], hold: true });
  expect((await plane.status("either")).pool).toBe("default");
  expect(await change("either", { pools: ["long"] })).toMatch(/may not use pool long/);
  expect(await change("either", { pools: ["long"], account: "physics" })).toBeNull();
  expect(await change("either", { account: "art" })).toMatch(/account art may not use/);
});

describe("a job that can never fit", () => {
  const big = { resources: { cpus: 3 } };

  test("is refused with the numbers, at submit and in an update", async () => {
    await plane.operate("Drain Host", { host: "a" });
    expect(await refusalOf(big)).toMatch(
      /pool default.*needs 3 CPUs; the most on any host is 2, on a.*--wait-for-hosts/,
    );
    expect(await refusalOf({ components: [{ tasks: 3, cpusPerTask: 1 }] })).toMatch(
      /needs 3 tasks.* room for 2/,
    );
    expect(await refusalOf({ pools: ["empty"] })).toMatch(/pool empty.*no hosts/);
    expect(await refusalOf({ resources: { cpus: 2 } }, "j")).toBeUndefined();
    expect(await change("j", { cpus: 3 })).toMatch(/needs 3 CPUs/);
    expect(await change("j", { pools: ["empty"] })).toMatch(/no hosts/);
  });

  test("is told if the memory that it lacks is its pool's default", async () => {
    await set("default", { defaultMemoryPerCpuBytes: 5 * GiB });
    expect(await refusalOf({ resources: { cpus: 2 } })).toMatch(/10 GiB of memory.*pool's default/);
  });

  test("is taken if another of its pools fits it, the pool bursts, or it asks to wait", async () => {
    expect(await refusalOf({ ...big, pools: ["default", "long"] })).toBeUndefined();
    expect(await refusalOf({ ...big, waitForHosts: true })).toBeUndefined();
    await set("empty", { burst: { provider: "test", sender: "role", types: [], maxInstances: 2 } });
    expect(await refusalOf({ ...big, pools: ["empty"] })).toBeUndefined();
  });

  test("is judged by the hosts as they are, one that is yet to report included", async () => {
    expect(await refusalOf(big)).toBeDefined();
    await enrolHost(plane.store, { host: "c", pool: "default", sender: "role:c" }, plane.time);
    expect(await refusalOf(big)).toBeUndefined();
    await plane.hello("c", { cpus: 1 });
    expect(await refusalOf(big)).toBeDefined();
    await plane.hello("c", { cpus: 8, revision: 2 });
    expect(await refusalOf(big)).toBeUndefined();
    await plane.operate("Remove Host", { host: "c" });
    expect(await refusalOf(big)).toBeDefined();
  });

  test("costs an ordinary submit no read of the hosts, and a first one a host of each kind", async () => {
    for (let host = 0; host < 20; host++) await plane.addHost(`n${host}`);
    let reads = [];
    plane.before = async (_, keys) => {
      reads.push(...(JSON.stringify(keys ?? "").match(/(hosts|profile)#/g) ?? []));
    };
    const submit = (jobId) => plane.send("Submit Job", { jobId, spec: { user: "lab", command: ["true"] } });
    await Promise.all(["x", "y", "z"].map(submit));
    expect(reads).toEqual(["hosts#", "profile#"]);
    reads = [];
    await submit("later");
    expect(reads).toEqual([]);
  });
});
