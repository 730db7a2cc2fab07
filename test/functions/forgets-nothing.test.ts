import { createHandlers } from "../../functions/handlers.ts";
import { MINUTE_MS, SECOND_MS } from "../../shared/units.ts";
import { ControlPlane } from "../support/control-plane.ts";
import { savedUsage } from "../support/saved-state.ts";

let plane;
afterEach(() => expect(plane.errors).toEqual([]));

async function open(hosts) {
  plane = await ControlPlane.with({ hosts });
  await plane.pass(1);
}

function submit(tenant, jobId, cpus, spec = {}) {
  // No two jobs are of the same age, so they queue in the order of the test's lines.
  plane.time += 1;
  const job = { user: tenant, command: ["true"], resources: { cpus }, ...spec };
  return plane.request("Submit Job", { jobId, spec: job }, `berth.tenant.${tenant}`);
}

async function run(tenant, jobId, cpus, spec) {
  await submit(tenant, jobId, cpus, spec);
  await plane.answer(plane.latest(jobId));
}

const on = (host) => ({ constraints: { hosts: [host] } });

/** Rounded to whole CPU-minutes. */
async function usage() {
  const [lab, rival] = [await savedUsage(plane.store, "lab"), await savedUsage(plane.store, "rival")];
  return { lab: Math.round(lab), rival: Math.round(rival) };
}

/** What happens to the function instance before each tick. */
const INSTANCES = [
  ["one warm instance", () => {}],
  ["a fresh instance for each tick", () => plane.restart()],
];

describe("fair-share usage", () => {
  test("is not overwritten by an instance that has been idle while another worked", async () => {
    await open({ a: { cpus: 4 } });
    const idle = plane.handlers;
    plane.handlers = createHandlers(plane.services);
    await run("lab", "long", 4);
    await plane.pass(120);
    await plane.end(plane.latest("long"));
    await run("rival", "short", 4);
    await plane.pass(2);

    plane.handlers = idle;
    await plane.pass(1);
    // Decay takes 2 of lab's 480 CPU-minutes, and rival's job has had a third minute.
    expect(await usage()).toEqual({ lab: 478, rival: 12 });
  });

  test.each(INSTANCES)("counts jobs that start and end between two ticks, on %s", async (_, beforeTick) => {
    await open({ a: { cpus: 4 } });
    for (let n = 0; n < 30; n++) {
      await run("lab", `j${n}`, 4);
      plane.time += 50 * SECOND_MS;
      await plane.end(plane.latest(`j${n}`));
      // `pass` moves the clock a whole minute, of which the job has used 50 seconds.
      plane.time -= 50 * SECOND_MS;
      beforeTick();
      await plane.pass(1);
    }
    expect(await usage()).toEqual({ lab: 100, rival: 0 });
  });
});

describe.each(INSTANCES)("on %s", (_, beforeTick) => {
  /** Only the last of the minutes has a tick, which keeps these tests quick. */
  async function passMinutes(minutes) {
    plane.time += (minutes - 1) * MINUTE_MS;
    beforeTick();
    await plane.pass(1);
  }

  test("a wide job gets another host when the one kept for it runs an endless job", async () => {
    await open({ a: { cpus: 4 }, b: { cpus: 4 } });
    await run("lab", "endless", 1, on("a"));
    const endsAtMinute = new Map([10, 20, 30, 40].map((minute) => [`first${minute}`, minute]));
    for (const jobId of endsAtMinute.keys()) await run("lab", jobId, 1, on("b"));
    await submit("lab", "wide", 4);

    let minute = 0;
    while (!plane.latest("wide") && minute < 240) {
      await submit("lab", `small${minute}`, 1);
      await passMinutes(10);
      minute += 10;
      for (const [jobId, end] of endsAtMinute) if (end === minute) await plane.end(plane.latest(jobId));
      for (const jobId of plane.started().filter((id) => id.startsWith("small") && !endsAtMinute.has(id))) {
        await plane.answer(plane.latest(jobId));
        endsAtMinute.set(jobId, minute + 40);
      }
    }
    // Room is kept on b once the job has waited two hours, and b's last job started at minute 110.
    expect({ minute, host: plane.latest("wide")?.host }).toEqual({ minute: 150, host: "b" });
  });

  test("overdue jobs go first once an hour, and fair share decides the other starts", async () => {
    await open({ a: { cpus: 1 } });
    await run("lab", "blocker", 1);
    for (let n = 0; n < 20; n++) await submit("lab", `lab${n}`, 1);
    await passMinutes(13 * 60);
    for (let n = 0; n < 20; n++) await submit("rival", `rival${n}`, 1);

    for (let starts = 0; starts < 18; starts++) {
      await plane.end(plane.latest(plane.started().at(-1)));
      await plane.answer(plane.latest(plane.started().at(-1)));
      await passMinutes(10);
    }
    const tenants = plane.started().map((jobId) => jobId.replace(/\d+$/, ""));
    const hour = ["lab", "rival", "rival", "rival", "rival", "rival"];
    expect(tenants).toEqual(["blocker", ...hour, ...hour, ...hour]);
  });

  // The tie could be broken by name, so the drained host is tried under both.
  test.each([
    ["a", "b"],
    ["b", "a"],
  ])("host %s stays half drained for a wide job when %s ties with it", async (drained, other) => {
    await open({ a: { cpus: 4 }, b: { cpus: 4 } });
    for (const jobId of ["d1", "d2"]) await run("lab", jobId, 1, on(drained));
    for (const [jobId, cpus] of Object.entries({ o1: 1, o2: 1, o3: 2 }))
      await run("lab", jobId, cpus, on(other));
    await submit("lab", "wide", 4);
    await submit("lab", "small", 2);
    // Each host now has two jobs that must end before the wide one fits.
    await plane.end(plane.latest("o1"));

    await passMinutes(1);
    expect(await plane.status("small")).toMatchObject({
      state: "PENDING",
      reason: expect.stringMatching(/kept for job \S*wide/),
    });
    for (const jobId of ["d1", "d2"]) await plane.end(plane.latest(jobId));
    expect(plane.latest("wide").host).toBe(drained);
  });
});

describe("a saved state from a later version of Berth", () => {
  const key = { pk: "pass#default", sk: "memory" };
  const laterText = JSON.stringify({ version: 2, usage: { at: 1, tenants: [["lab", 5e9]] }, mix: [] });

  test.each([
    ["a later format of the item", (row) => ({ ...row, format: row.format + 1 })],
    [
      "a later version inside an item of format 1",
      (row) => ({ ...row, format: 1, data: JSON.stringify(laterText) }),
    ],
  ])("is refused and left as it is: %s", async (_, makeLater) => {
    await open({ a: {} });
    await run("lab", "first", 1);
    await plane.pass(1);
    const later = makeLater({ ...plane.table.peek(key), rev: 1000 });
    plane.table.store({ ...later });
    plane.restart();

    await plane.send("Submit Job", { jobId: "second", spec: { user: "lab", command: ["true"] } });
    await plane.handlers.tick({}, {});
    const batch = plane.batch(plane.facts.splice(0));
    const { batchItemFailures } = await plane.handlers.pass(batch, {});

    expect(batchItemFailures).toEqual(batch.Records.map(({ messageId }) => ({ itemIdentifier: messageId })));
    expect(plane.errors.splice(0).map(({ err }) => err.message)).toEqual([expect.stringMatching(/upgrade/i)]);
    expect(plane.table.peek(key)).toEqual(later);
    expect(plane.started()).toEqual(["first"]);
  });
});

describe.each([
  ["a warm instance", () => {}],
  ["a fresh instance", () => plane.restart()],
])("with no tick, on %s, a job that waits for", (_, handOver) => {
  beforeEach(() => open({ a: { cpus: 4 } }));

  const oneAtATime = { array: { ranges: [{ first: 1, last: 3 }], maxRunning: 1 } };
  const waitFor = (jobId, outcome = "ok") =>
    submit("lab", `after-${outcome}`, 1, { after: [{ jobId, outcome }] });

  async function end(jobId, result) {
    expect(await plane.state("after-ok")).toBe("PENDING");
    handOver();
    await plane.end(plane.latest(jobId), result);
  }

  async function cancel(jobId) {
    handOver();
    await plane.request("Cancel Job", { jobId });
  }

  test("an array task that has not started starts when that task ends", async () => {
    await submit("lab", "array", 1, oneAtATime);
    await waitFor("array_2");
    for (const task of ["array_1", "array_2"]) await end(task);
    expect(await plane.state("after-ok")).toBe("STARTING");
  });

  test("an id that is submitted later starts when that job ends", async () => {
    await waitFor("late");
    await submit("lab", "late", 1);
    await end("late");
    expect(await plane.state("after-ok")).toBe("STARTING");
  });

  test("a task of an array that is submitted later starts when that task ends", async () => {
    await waitFor("array_2");
    await submit("lab", "array", 1, oneAtATime);
    for (const task of ["array_1", "array_2"]) await end(task);
    expect(await plane.state("after-ok")).toBe("STARTING");
  });

  test("a task that is cancelled before its turn learns of it at once", async () => {
    await submit("lab", "array", 1, oneAtATime);
    for (const outcome of ["ok", "any"]) await waitFor("array_3", outcome);
    await cancel("array_3");
    expect([await plane.state("after-ok"), await plane.state("after-any")]).toEqual([
      "CANCELLED",
      "STARTING",
    ]);
  });

  test("a task whose array is cancelled before its turn learns of it when the array ends", async () => {
    await submit("lab", "array", 1, oneAtATime);
    for (const outcome of ["ok", "any"]) await waitFor("array_3", outcome);
    await cancel("array");
    await plane.end(plane.latest("array_1"), { cause: "stopped", exitCode: 143 });
    expect([await plane.state("after-ok"), await plane.state("after-any")]).toEqual([
      "CANCELLED",
      "STARTING",
    ]);
  });
});
