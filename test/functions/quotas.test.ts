import { listQuotas } from "../../client/quotas.ts";
import { createHandlers } from "../../functions/handlers.ts";
import { removeTenant, setTenant } from "../../infra/admin/records.ts";
import { GiB, HOUR_MS, MINUTE_MS } from "../../shared/units.ts";
import { ControlPlane } from "../support/control-plane.ts";
import { offer, slice } from "../support/pool.ts";
import { BurstingPlane, SMALL } from "./burst/bursting-plane.ts";

let plane;

async function start(hosts = { a: { cpus: 8 } }, pools = ["default", "other"]) {
  plane = await ControlPlane.with({ hosts, pools });
  await setTenant(plane.store, "lab", { users: ["*"] });
}
const inTwoPools = () => start({ a: { cpus: 8 }, b: { cpus: 8, pool: "other" } });

const operate = (type, detail) => plane.operate(type, { tenant: "lab", ...detail });
const set = (scope, limits) => operate("Set Quota", { scope, limits });
const array = (size) => ({ array: { ranges: [{ first: 1, last: size }] } });
const cpus = (count, more) => ({ resources: { cpus: count }, ...more });
const inOther = { pools: ["other"] };
const end = (jobId) => plane.end(plane.latest(jobId));
const reasonOf = async (jobId) => (await plane.status(jobId)).reason;
const lastRejection = () => plane.rejections().at(-1);
const list = () => listQuotas(plane, "lab");
const sendSubmit = (jobId, spec) =>
  plane.send("Submit Job", { jobId, spec: { user: "lab", command: ["true"], ...spec } });

afterEach(() => expect(plane.errors).toEqual([]));

describe("in one pool", () => {
  beforeEach(() => start());

  test.each([
    [{ cpus: 3 }, "AssocGrpCpuLimit", "is 3 CPUs, with 2 CPUs in use, and this job needs 2 CPUs"],
    [{ memoryBytes: GiB }, "AssocGrpMemLimit", "is 1 GiB of memory, with 1 GiB of memory in use"],
    [{ running: 1 }, "AssocGrpJobsLimit", "is 1 running job, with 1 running"],
  ])("a job waits for %j, and starts once it is free", async (limits, reasonCode, numbers) => {
    await set({}, limits);
    for (const jobId of ["first", "second"])
      await plane.submit(jobId, { resources: { cpus: 2, memoryBytes: GiB } });
    const reason = expect.stringContaining(`the quota of tenant lab ${numbers}`);
    expect(await plane.status("second")).toMatchObject({ state: "PENDING", reasonCode, reason });
    plane.restart();
    await plane.pass(1);
    expect(plane.started()).toEqual(["first"]);
    await end("first");
    expect(plane.started()).toEqual(["first", "second"]);
  });

  test("each user has the quota for *, but for the limits that their own names", async () => {
    await set({ user: "*" }, { cpus: 2, running: 1 });
    await set({ user: "ana" }, { running: null });
    for (const user of ["ana", "ben"]) await plane.submit(user, { user, ...array(3) });
    expect(plane.started()).toEqual(["ana_1", "ana_2", "ben_1"]);
    expect(await reasonOf("ana")).toContain("user ana is 2 CPUs");
    expect(await plane.status("ben_3")).toMatchObject({
      reason: expect.stringContaining("user ben is 1 running job"),
      reasonCode: "AssocGrpJobsLimit",
    });
    expect(await list()).toMatchObject([
      { user: "*", used: null },
      { user: "ana", isInherited: false, limits: { cpus: 2, running: null }, used: { cpus: 2, queued: 1 } },
      { user: "ben", isInherited: true, limits: { cpus: 2, running: 1 }, used: { running: 1, queued: 2 } },
    ]);
  });

  test("an account's quota counts all its users, and no other tenant's", async () => {
    await set({ account: "physics" }, { cpus: 1 });
    await plane.submit("ana", { user: "ana", account: "physics" });
    await plane.submit("ben", { user: "ben", account: "physics" });
    await plane.submit("none", { user: "ben" });
    const spec = { user: "rival", command: ["true"], account: "physics" };
    await plane.request("Submit Job", { jobId: "theirs", spec }, "berth.tenant.rival");
    expect(plane.started()).toEqual(["ana", "none", "theirs"]);
    await plane.request("Change Job", { jobId: "ben", change: { account: "biology" } });
    expect(plane.started()).toContain("ben");
  });

  test("raising or removing a quota starts jobs at once, and a late copy of a request undoes nothing", async () => {
    const first = { tenant: "lab", requestId: "first", scope: {}, limits: { running: 1 } };
    await plane.operate("Set Quota", first);
    await plane.submit("j", array(4));
    await set({}, { running: 2 });
    expect(plane.started()).toHaveLength(2);
    await operate("Remove Quota", { scope: {} });
    await plane.operate("Set Quota", first);
    expect(plane.started()).toHaveLength(4);
    expect(await list()).toEqual([]);
  });

  test("no room is kept for a job that waits for a quota", async () => {
    await set({ user: "ana" }, { cpus: 8 });
    await plane.submit("small", cpus(1, { user: "ana" }));
    await plane.submit("large", cpus(8, { user: "ana", priority: 5 }));
    await plane.submit("colleague", cpus(7, { user: "ben" }));
    expect(plane.started()).toEqual(["small", "colleague"]);
  });

  test("small jobs pass a large one for an hour, and after that only if they end in time", async () => {
    await set({}, { cpus: 4 });
    await plane.submit("running", cpus(1, { timeLimitMs: 3 * HOUR_MS }));
    await plane.submit("large", cpus(4, { priority: 5 }));
    await plane.submit("early", cpus(1, { timeLimitMs: 2 * HOUR_MS }));
    plane.time += HOUR_MS;
    await plane.submit("long", cpus(1, { timeLimitMs: 5 * HOUR_MS }));
    await plane.submit("short", cpus(1, { timeLimitMs: HOUR_MS }));
    expect(plane.started()).toEqual(["running", "early", "short"]);
    expect(await reasonOf("long")).toMatch(/the rest is kept for job large, .* at most (2h|1h ?59)/);
    for (const jobId of plane.started()) await end(jobId);
    expect(plane.started().slice(3)).toEqual(["large"]);
  });

  test("a job is expected to start when its quota will be free", async () => {
    await set({}, { running: 1 });
    await plane.submit("first", { timeLimitMs: HOUR_MS });
    await plane.submit("second", { timeLimitMs: HOUR_MS });
    await plane.submit("third");
    expect((await plane.status("third")).estimatedStartAt).toBe(plane.time + 2 * HOUR_MS);
  });

  test("a gang is one running job, and each of its members counts until it ends", async () => {
    await set({}, { running: 2, cpus: 4 });
    await plane.submit("gang", { select: [{ count: 3, resources: { cpus: 1 } }] });
    await plane.submit("next", cpus(2));
    expect(await reasonOf("next")).toContain("with 3 CPUs in use");
    for (const member of [0, 1, 2]) await plane.answer(plane.latest("gang", member));
    await plane.end(plane.latest("gang", 2));
    expect(plane.started()).toEqual(["gang", "next"]);
  });

  test("a suspended job keeps its part, so it can resume", async () => {
    await set({}, { cpus: 2 });
    await plane.submit("j", cpus(2));
    await plane.answer(plane.latest("j"));
    await plane.request("Suspend Job", { jobId: "j" });
    await plane.answer(plane.latest("j"));
    expect((await plane.holds("a"))[0].allocation.cpus).toEqual([]);
    await plane.submit("next");
    await plane.request("Resume Job", { jobId: "j" });
    await plane.answer(plane.latest("j"));
    expect([await plane.state("j"), await plane.state("next")]).toEqual(["RUNNING", "PENDING"]);
    expect((await list())[0].used.cpus).toBe(2);
  });

  test("a running job grows only within its quota", async () => {
    await set({}, { cpus: 3 });
    await plane.submit("j", { resources: { cpus: 1, memoryBytes: GiB } });
    await plane.answer(plane.latest("j"));
    await plane.request("Change Job", { jobId: "j", change: { cpus: 4 } });
    expect(await plane.lastRequest("j")).toMatchObject({
      outcome: "refused",
      reason: "the quota of tenant lab is 3 CPUs, with 1 CPU in use; the change needs 3 CPUs more",
    });
    await plane.request("Change Job", { jobId: "j", change: { cpus: 3 } });
    await plane.submit("next");
    expect(plane.latest("j").allocation.cpus).toHaveLength(3);
    expect(await plane.state("next")).toBe("PENDING");
  });

  test("a requeued job waits for its quota again", async () => {
    await plane.submit("again");
    await end("again");
    await set({}, { running: 1 });
    await plane.submit("j");
    await plane.request("Requeue Job", { jobId: "again" });
    expect(await plane.status("again")).toMatchObject({ attempt: 1, reasonCode: "AssocGrpJobsLimit" });
  });

  test("cancelling a job on a lost host frees its quota", async () => {
    await set({}, { running: 1 });
    await plane.submit("lost");
    await plane.answer(plane.latest("lost"));
    await plane.addHost("b");
    await plane.submit("next");
    await plane.pass(20, ["a"]);
    expect(await plane.state("next")).toBe("PENDING");
    await plane.request("Cancel Job", { jobId: "lost" });
    expect(plane.latest("next").host).toBe("b");
  });

  test("a preemptible job borrows what is idle once all others have had their turn", async () => {
    await set({ user: "ana" }, { cpus: 2 });
    await sendSubmit("p", { user: "ana", preemptible: true, priority: 5, ...array(9) });
    await sendSubmit("ben", cpus(3, { user: "ben" }));
    await plane.drain();
    expect(plane.started().sort()).toEqual(["ben", "p_1", "p_2", "p_3", "p_4", "p_5"]);
    expect(await reasonOf("p")).toMatch(/quota of user ana .* may only borrow idle room: needs 1 CPU/);
    expect((await list())[0]).toMatchObject({ used: { cpus: 5 }, borrowed: { cpus: 3 } });
  });

  test("borrowed room goes back to a job within its quota, whatever their priorities", async () => {
    await set({ user: "*" }, { cpus: 4 });
    for (const jobId of ["within", "borrows"]) {
      await plane.submit(jobId, cpus(4, { user: "ana", preemptible: true, priority: 5 }));
      await plane.answer(plane.latest(jobId));
    }
    await plane.submit("owner", cpus(4, { user: "ben" }));
    expect([plane.latest("within").type, plane.latest("borrows").type]).toEqual(["run", "stop"]);
    await plane.end(plane.latest("borrows"), { cause: "stopped", exitCode: 143 });
    await plane.pass(2);
    expect([await plane.state("owner"), await plane.state("borrows")]).toEqual(["STARTING", "PENDING"]);
    expect(plane.latest("owner").type).toBe("run");
  });

  test("other jobs fill a quota before preemptible ones do", async () => {
    await set({}, { cpus: 2 });
    await plane.submit("p", cpus(2, { preemptible: true }));
    await plane.submit("firm", cpus(2));
    await plane.pass(1);
    expect(plane.started()).toEqual(["p", "firm"]);
    expect((await list())[0].borrowed.cpus).toBe(2);
  });

  test.each([
    ["a tenant", { scope: {}, limits: { cpus: 1 } }, "berth.tenant.lab", "only an operator"],
    ["no such pool", { scope: { pool: "gone" }, limits: {} }, "berth.operator", "there is no pool gone"],
    ["both", { scope: { user: "a", account: "b" }, limits: {} }, "berth.operator", "not both"],
    ["no such tenant", { tenant: "gone", scope: {}, limits: {} }, "berth.operator", "no tenant gone"],
  ])("setting a quota is refused: %s", async (_, detail, source, reason) => {
    await plane.request("Set Quota", { tenant: "lab", ...detail }, source);
    expect(lastRejection().reason).toContain(reason);
    expect(await list()).toEqual([]);
  });

  test("a tenant is not removed while it has quotas, which a new one of its name would not be held to", async () => {
    await set({}, { cpus: 1 });
    await expect(removeTenant(plane.store, "lab")).rejects.toThrow("berth quotas remove");
  });

  test("a tenant with no quota has none of their items read or written", async () => {
    await plane.operate("Set Quota", { tenant: "rival", scope: {}, limits: { cpus: 1 } });
    const calls = [];
    plane.before = async (...call) => calls.push(JSON.stringify(call));
    await plane.submit("j");
    await end("j");
    expect(calls.filter((call) => /#(quotas|queued)"/.test(call))).toEqual([]);
  });
});

describe("what a job takes", () => {
  const onHost = (sketch) => start({ a: { offer: offer(sketch) } });

  test("a share of a GPU is its fraction, and a MIG device is one", async () => {
    const mig = ["MIG-0", "MIG-1"].map((uuid) => slice(uuid, "1g.5gb", 5));
    await onHost({ nodes: [{ cores: 8 }], gpus: [{}, {}, { mig }] });
    await set({}, { gpus: 1.9 });
    await plane.submit("mig", { resources: { mig: { count: 1 } }, ...array(2) });
    await plane.submit("share", { resources: { gpus: 0.3 }, ...array(4) });
    await plane.submit("none");
    expect(plane.started()).toEqual(["mig_1", "share_1", "share_2", "share_3", "none"]);
    expect(await reasonOf("share")).toContain("is 1.9 GPUs, with 1.9 GPUs in use");
  });

  test.each([
    ["the host's default", { defaultMemoryBytes: 3 * GiB }, 2],
    ["its CPUs' part of a host that has no default", {}, 1],
  ])("a job that names no memory takes %s", async (_, policy, starts) => {
    await onHost({ policy });
    await set({}, { memoryBytes: 7 * GiB });
    await plane.submit("j", array(4));
    expect(plane.started()).toHaveLength(starts);
  });

  test("a core is all its threads, and a whole host all its CPUs", async () => {
    await onHost({ smt: 2 });
    await set({}, { cpus: 5 });
    await plane.submit("whole", { constraints: { wholeHost: true } });
    await plane.submit("cores", { resources: { cpus: 1, cpuUnit: "core" }, ...array(3) });
    expect(plane.started()).toEqual(["cores_1", "cores_2"]);
    expect(await reasonOf("whole")).toContain("is 5 CPUs, and this job alone needs 8 CPUs");
  });

  test.each(["default", "pack", "spread"])(
    "the %s policy passes over a host on which a job would take too much",
    async (policy) => {
      const withDefault = (gib, cores) => ({
        offer: offer({ nodes: [{ cores, gib: 64 }], policy: { defaultMemoryBytes: gib * GiB } }),
      });
      await start({ a: withDefault(8, 2), b: withDefault(2, 8), c: withDefault(8, 32) });
      await set({}, { memoryBytes: 4 * GiB });
      await plane.submit("j", { constraints: { policy }, ...array(3) });
      expect(plane.commands.map(({ host }) => host)).toEqual(["b", "b"]);
    },
  );

  test("a job that wants as many hosts as have room gets as many as its quota allows", async () => {
    await start({ a: {}, b: {}, c: {}, d: {} });
    await set({}, { cpus: 3 });
    await plane.submit("j", { components: [{ minHosts: 1, maxHosts: 4, mostHosts: true }] });
    expect((await plane.status("j")).placement).toHaveLength(3);
  });

  test("tasks that spread over hosts take only what they add up to", async () => {
    await start({ a: {}, b: {} });
    await set({}, { cpus: 3 });
    await plane.submit("j", { components: [{ minHosts: 2, tasks: 3, cpusPerTask: 1 }] });
    expect(plane.started()).toEqual(["j"]);
  });
});

describe("at submit", () => {
  beforeEach(inTwoPools);

  test("a job that alone exceeds a quota is refused, unless it can borrow or go elsewhere", async () => {
    await set({ user: "*", pool: "default" }, { cpus: 2 });
    await plane.submit("large", { nodes: 1, ...cpus(3) });
    expect(lastRejection()).toMatchObject({
      field: "quota.cpus",
      reason: expect.stringContaining("user lab in pool default is 2 CPUs, and this job alone needs 3 CPUs"),
    });
    expect(await plane.status("large")).toBeUndefined();
    await plane.submit("borrows", cpus(3, { preemptible: true }));
    await plane.submit("moves", cpus(3, { pools: ["default", "other"] }));
    await plane.pass(2);
    expect(plane.started()).toEqual(["borrows", "moves"]);
  });

  test("a waiting job cannot be changed into one that would be refused", async () => {
    await set({ user: "*", pool: "default" }, { cpus: 2 });
    await set({ account: "course" }, { cpus: 1 });
    const refusalOf = async (jobId, change) => {
      await plane.request("Change Job", { jobId, change });
      return (await plane.lastRequest(jobId)).reason;
    };
    await plane.submit("j", cpus(2, { hold: true }));
    await plane.submit("borrows", cpus(2, { hold: true, preemptible: true }));
    expect(await refusalOf("j", { cpus: 3 })).toContain("is 2 CPUs, and this job alone needs 3 CPUs");
    expect(await refusalOf("j", { account: "course" })).toContain("account course is 1 CPU");
    expect(await refusalOf("j", { cpus: 3, pools: ["other"] })).toBeNull();
    expect(await refusalOf("j", { pools: ["default"] })).toContain("this job alone needs 3 CPUs");
    expect(await refusalOf("borrows", { cpus: 3 })).toBeNull();
  });

  test("queued jobs count with their tasks, from before the quota too, until they start or end", async () => {
    await plane.submit("before", { hold: true });
    await set({ user: "*" }, { queued: 4 });
    await plane.submit("array", { hold: true, ...array(4) });
    expect(lastRejection().reason).toContain("is 4 queued jobs, with 1 queued, and this array has 4 tasks");
    await plane.submit("array", { hold: true, ...array(3) });
    await plane.submit("array", { hold: true, ...array(3) });
    await plane.submit("colleague", { user: "ben", hold: true });
    expect(plane.rejections()).toHaveLength(1);
    await plane.submit("refused", { preemptible: true, ...inOther });
    expect(lastRejection()).toMatchObject({ requestId: "refused", field: "quota.queued" });
    await plane.request("Release Job", { jobId: "array" });
    await plane.request("Cancel Job", { jobId: "before" });
    await plane.submit("last", { hold: true, ...array(4) });
    expect(await plane.state("last")).toBe("HELD");
  });

  test("racing submits take no more places than there are, though the listing lags", async () => {
    await set({}, { queued: 5 });
    plane.table.list = async () => [];
    await Promise.all(Array.from({ length: 30 }, (_, n) => sendSubmit(`j${n}`, { hold: true })));
    expect(plane.rejections()).toHaveLength(25);
  });

  test("a late copy of a refused submit is refused again", async () => {
    await set({}, { queued: 0 });
    const request = { requestId: "once", jobId: "j", spec: { user: "lab", command: ["true"] } };
    await plane.request("Submit Job", request);
    await set({}, { queued: 1 });
    await plane.request("Submit Job", request);
    expect(await plane.status("j")).toBeUndefined();
  });
});

describe("over several pools", () => {
  beforeEach(inTwoPools);

  test("a new quota counts what other pools hold already, and waits until they have said", async () => {
    await plane.submit("there", cpus(2, inOther));
    await plane.send("Set Quota", { tenant: "lab", scope: {}, limits: { cpus: 3 } }, "berth.operator");
    const late = plane.facts.splice(0).filter((body) => JSON.parse(body).pool === "other");
    await plane.submit("j", array(2));
    expect(await reasonOf("j")).toContain("pool other has yet to say");
    plane.facts.push(...late);
    await plane.drain();
    expect(plane.started()).toEqual(["there", "j_1"]);
  });

  test("passes that race share one quota", async () => {
    await set({}, { cpus: 3 });
    await sendSubmit("here", array(3));
    await sendSubmit("there", { ...inOther, ...array(3) });
    const instances = plane.facts.splice(0).map((body) => [createHandlers(plane.services), body]);
    await Promise.all(instances.map(([handlers, body]) => handlers.pass(plane.batch([body]), {})));
    await plane.drain();
    expect(plane.started()).toHaveLength(3);
  });

  test("pools take turns at a quota, with no tick, however long one's queue is", async () => {
    await set({}, { running: 1 });
    await plane.submit("here", array(50));
    await plane.submit("there", { ...inOther, ...array(2) });
    for (let turn = 0; turn < 6; turn++) await end(plane.started().at(-1));
    expect(plane.started().join(" ")).toBe("here_1 here_2 there_1 here_3 there_2 here_4 here_5");
  });

  test("a job for which another was preempted does not lose its turn to another pool", async () => {
    await set({ user: "lab" }, { running: 1 });
    await plane.submit("victim", cpus(8, { user: "ben", preemptible: true }));
    await plane.answer(plane.latest("victim"));
    await plane.submit("urgent", { priority: 5 });
    await plane.submit("there", inOther);
    await plane.end(plane.latest("victim"), { cause: "stopped", exitCode: 143 });
    expect(plane.started()).toEqual(["victim", "urgent"]);
  });

  test("a pool that has no room for its job does not keep the quota from another", async () => {
    await plane.submit("full", cpus(8, { user: "ben", ...inOther }));
    await set({ user: "lab" }, { running: 1 });
    await plane.submit("first");
    await plane.submit("there", inOther);
    await plane.submit("second");
    await end("first");
    expect(plane.started()).toEqual(["full", "first", "second"]);
  });

  test("a large job in one pool is not passed for ever by another's small ones", async () => {
    await set({}, { cpus: 4 });
    await plane.submit("small", array(100));
    await plane.submit("large", cpus(4, inOther));
    for (let ended = 1; ended <= 10 && !plane.latest("large"); ended++) {
      plane.time += 20 * MINUTE_MS;
      await end(`small_${ended}`);
    }
    expect(plane.started().at(-1)).toBe("large");
  });

  /** Runs the waiting facts in an instance that stops before the first call that `isIt`. Returns how to let it go on. */
  async function stallBefore(isIt) {
    let release;
    const stalled = new Promise((reached) => {
      plane.before = async (name, row) => {
        if (release || !isIt(name, row)) return;
        await new Promise((resolve) => {
          release = resolve;
          reached();
        });
      };
    });
    const pass = plane.handlers.pass(plane.batch(plane.facts.splice(0)), {});
    await stalled;
    plane.restart();
    return async () => {
      release();
      await pass;
      await plane.drain();
    };
  }

  test("a pass that stalls before its ledger does not start a job on quota that has since been used", async () => {
    await plane.addHost("c");
    await set({}, { running: 1 });
    await sendSubmit("stalled", { constraints: { hosts: ["a"] } });
    const goOn = await stallBefore((name, row) => name === "swap" && row.sk === "ledger");
    await plane.submit("overtakes", { constraints: { hosts: ["c"] } });
    await goOn();
    expect(plane.started()).toEqual(["overtakes"]);
  });

  test("a pass that stalls does not give back a slice that a later one has used", async () => {
    await set({}, { running: 1 });
    await plane.submit("first");
    const ended = {
      phase: "ended",
      result: {
        cause: "exited",
        failure: null,
        exitCode: 0,
        reason: null,
        endedAt: plane.time,
        output: null,
      },
    };
    await plane.report("a", plane.answerTo(plane.latest("first"), ended));
    const facts = [...plane.facts];
    const goOn = await stallBefore((name, row) => name === "swap" && row.sk === "quotas");
    plane.facts.push(...facts);
    await sendSubmit("second");
    await plane.drain();
    const { table } = plane;
    const store = table.store.bind(table);
    const slicesWritten = [];
    table.store = (row) => {
      if (row.sk === "quotas") slicesWritten.push(JSON.parse(row.data).slices);
      return store(row);
    };
    await goOn();
    expect(plane.started()).toEqual(["first", "second"]);
    expect(slicesWritten).not.toContainEqual([]);
  });
});

test("no instance is started for jobs that wait for a quota", async () => {
  plane = await BurstingPlane.bursting({ types: [SMALL] });
  await set({}, { cpus: 4 });
  await plane.submit("j", cpus(2, array(5)));
  await plane.minutes(5);
  expect(plane.launched).toEqual(["small", "small"]);
  expect(await reasonOf("j")).toMatch(/^the quota of tenant lab is 4 CPUs/);
});
