// A job, its attempts and their members are separate items.
import { LIMITS } from "../../shared/limits.ts";
import { KiB } from "../../shared/units.ts";
import { ControlPlane } from "../support/control-plane.ts";

let plane;
afterEach(() => expect(plane.errors).toEqual([]));

const withHosts = async (count) => {
  plane = await ControlPlane.with({
    hosts: Object.fromEntries(Array.from({ length: count }, (_, at) => [`h${at}`, { cpus: 1 }])),
  });
};
const stopped = { cause: "stopped", exitCode: 143 };
const runs = () => plane.commands.filter(({ type }) => type === "run");

/** Counts the writes of the job's own item from here on. */
function countJobWrites() {
  const count = { writes: 0 };
  plane.before = (call, row) => {
    if (call === "swap" && row.sk === "job") count.writes++;
  };
  return count;
}

describe("attempts", () => {
  beforeEach(() => withHosts(2));

  test("each keep their own times, placement, usage and outcome", async () => {
    await plane.submit("j", { requeue: true });
    const first = plane.latest("j");
    const began = plane.time;
    await plane.answer(first);
    await plane.operate("Drain Host", { host: first.host, deadline: plane.time });
    plane.time += 5000;
    const evicted = plane.time;
    await plane.end(plane.latest("j"), stopped, { usage: { cpuSeconds: 5 } });
    const second = plane.latest("j");
    await plane.answer(second, { usage: { cpuSeconds: 1 } });
    const earlier = {
      ...{ number: 1, state: "CANCELLED", exitCode: 143, startedAt: began, endedAt: evicted },
      ...{
        reason: expect.stringContaining("drain"),
        placement: [{ host: first.host }],
        usage: { cpuSeconds: 5 },
      },
    };
    expect((await plane.status("j")).attempts).toMatchObject([
      earlier,
      {
        number: 2,
        state: "RUNNING",
        endedAt: null,
        placement: [{ host: second.host }],
        usage: { cpuSeconds: 1 },
      },
    ]);

    await plane.end(second, { exitCode: 3 }, { usage: { cpuSeconds: 7 } });
    expect(await plane.status("j")).toMatchObject({
      ...{ state: "FAILED", startedAt: began, placement: [{ host: second.host }], usage: { cpuSeconds: 7 } },
      attempts: [earlier, { number: 2, state: "FAILED", exitCode: 3, usage: { cpuSeconds: 7 } }],
    });
    expect(plane.table.rows().filter(({ sk }) => sk.startsWith("attempt#"))).toHaveLength(2);
  });

  test("end NODE_FAIL with no exit status on a lost host, and a job cancelled afterwards is placed nowhere", async () => {
    await plane.submit("j", { requeue: true, constraints: { hosts: ["h0"] } });
    await plane.answer(plane.latest("j"));
    await plane.pass(10, ["h0"]);
    await plane.request("Cancel Job", { jobId: "j" });
    expect(await plane.status("j")).toMatchObject({
      ...{ state: "CANCELLED", placement: [] },
      attempts: [{ state: "NODE_FAIL", exitCode: null, placement: [{ host: "h0" }] }],
    });
  });

  test("are none for a job that has not been placed", async () => {
    await plane.submit("j", { hold: true });
    expect((await plane.status("j")).attempts).toEqual([]);
  });
});

describe("a gang", () => {
  async function costOfRun(nodes, order) {
    await withHosts(nodes);
    await plane.submit("j", { nodes });
    const count = countJobWrites();
    const reads = plane.table.reads;
    for (const command of order(runs())) {
      expect(await plane.store.jobs.get({ tenant: "lab", jobId: "j" })).toMatchObject({
        value: { state: "STARTING" },
      });
      await plane.answer(command);
    }
    const readsEach = (plane.table.reads - reads) / nodes;
    for (const command of runs()) await plane.answer(command, { usage: { cpuSeconds: 1 } });
    expect(await plane.status("j")).toMatchObject({ state: "RUNNING", usage: { cpuSeconds: nodes } });
    for (const command of order(runs())) await plane.end(command);
    expect([await plane.state("j"), plane.leftovers()]).toEqual(["COMPLETED", []]);
    return { writes: count.writes, readsEach };
  }

  test.each([
    ["in order", (list) => list],
    ["in reverse", (list) => list.toReversed()],
  ])("of 64 that reports %s writes its job's item no more often than one of 2", async (_, order) => {
    const [small, large] = [await costOfRun(2, order), await costOfRun(64, order)];
    expect([small.writes, large.writes]).toEqual([4, 4]);
    // Reading every member at each report would take more than 64.
    expect(large.readsEach).toBeLessThan(20);
  });

  test("frees a member that ends early, with no write of the job, even if the fact is lost", async () => {
    await withHosts(3);
    await plane.submit("j", { nodes: 3 });
    const members = runs();
    for (const command of members) await plane.answer(command);
    for (const id of ["next", "last"]) await plane.submit(id);
    const before = await plane.store.jobs.get({ tenant: "lab", jobId: "j" });
    await plane.end(members[1]);
    expect(plane.latest("last").host).toBe(members[1].host);

    const { drain } = plane;
    plane.drain = async () => plane.facts.splice(0);
    await plane.end(members[2]);
    plane.drain = drain;
    expect(plane.latest("next")).toBeUndefined();
    await plane.pass(1);
    expect(plane.latest("next").host).toBe(members[2].host);
    expect(await plane.store.jobs.get({ tenant: "lab", jobId: "j" })).toEqual(before);
  });
});

describe("remote processes", () => {
  let ask;
  beforeEach(async () => {
    await withHosts(2);
    await plane.submit("j", { nodes: 2, launch: "first" });
    for (const command of runs()) await plane.answer(command);
    const { host, ref } = plane.latest("j");
    ask = (id, argv = ["daemon"]) =>
      plane.report(host, { type: "spawn", ref, target: 1, spawn: { id, argv } });
  });

  test("all reach their host, however many, and are sent only until it acknowledges them", async () => {
    const count = countJobWrites();
    const ids = Array.from({ length: 200 }, (_, at) => `p${at}`);
    for (const id of ids.slice(0, 100)) await ask(id);
    const early = plane.latest("j", 1);
    for (const id of ids.slice(100, -1)) await ask(id);
    await plane.answer(early);
    await ask(ids.at(-1));
    const late = plane.latest("j", 1);
    expect([...early.spawns, ...late.spawns].map(({ id }) => id)).toEqual(ids);
    await plane.answer(late);
    expect([count.writes, plane.leftovers().filter(({ pk }) => pk.startsWith("due#"))]).toEqual([0, []]);
  });

  test("are sent again by the tick, with whatever else the job has been asked since", async () => {
    await ask("p");
    await plane.request("Signal Job", { jobId: "j", signal: "USR1" });
    await plane.answer(plane.latest("j", 0));
    plane.commands.length = 0;
    await plane.pass(1);
    expect(plane.latest("j", 1)).toMatchObject({
      seq: 3,
      spawns: [{ id: "p" }],
      signals: [{ signal: "USR1" }],
    });
  });

  test("past the limit fail the job, with the cause", async () => {
    for (let at = 0; at <= LIMITS.waitingSpawnBytes / (64 * KiB); at++)
      await ask(`p${at}`, ["x".repeat(64 * KiB)]);
    for (const member of [0, 1]) await plane.end(plane.latest("j", member), stopped);
    expect(await plane.status("j")).toMatchObject({
      state: "FAILED",
      reason: expect.stringContaining("256 KiB"),
    });
    expect(plane.leftovers()).toEqual([]);
  });

  test("cannot be asked for by a host outside the job", async () => {
    await plane.addHost("stranger");
    await plane.report("stranger", {
      type: "spawn",
      ref: runs()[0].ref,
      target: 1,
      spawn: { id: "p", argv: ["sh"] },
    });
    expect(runs().flatMap(({ spawns }) => spawns)).toEqual([]);
  });
});

test("an array's item does not grow with its running tasks", async () => {
  plane = await ControlPlane.with({ hosts: { a: { cpus: 400 } } });
  await plane.submit("j", { array: { ranges: [{ first: 1, last: 9999, step: 2 }] } });
  const { tasks } = (await plane.store.jobs.get({ tenant: "lab", jobId: "j" })).value;
  expect([plane.started().length, plane.started().at(-1), tasks.active]).toEqual([400, "j_799", [[0, 399]]]);
});

test("a rewrite keeps the fields that a later Berth has added, at any depth", async () => {
  await withHosts(1);
  await plane.submit("j");
  await plane.answer(plane.latest("j"));
  const ref = { tenant: "lab", jobId: "j", attempt: 1, member: 0 };
  const { jobs, members, ledgers, hosts, profiles, poolStates } = plane.store;
  const places = [
    [jobs.key(ref), (job) => job],
    [jobs.key(ref), (job) => job.members[0]],
    [members.key(ref), (member) => member],
    [ledgers.key("h0"), (ledger) => ledger],
    [ledgers.key("h0"), (ledger) => ledger.entries.find(({ id }) => id.startsWith("lab.j."))],
    [hosts.key("h0"), (host) => host],
    [profiles.key("h0"), (profile) => profile],
    [poolStates.key("default"), (state) => state],
    [poolStates.key("default"), (state) => state.scheduler.usage],
  ];
  const revs = places.map(([key, partOf]) => {
    const row = plane.table.peek(key);
    const data = JSON.parse(row.data);
    partOf(data).later = { list: [1] };
    row.data = JSON.stringify(data);
    return row.rev;
  });

  plane.restart();
  await plane.request("Change Job", { jobId: "j", change: { timeLimitMs: 60_000 } });
  await plane.answer(plane.latest("j"));
  await plane.hello("h0", { cpus: 1, revision: 2 });
  await plane.drain();
  for (const [at, [key, partOf]] of places.entries()) {
    const { rev, data } = plane.table.peek(key);
    expect([key, rev > revs[at], partOf(JSON.parse(data)).later]).toEqual([key, true, { list: [1] }]);
  }
});
