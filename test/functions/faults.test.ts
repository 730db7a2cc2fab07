import { ControlPlane } from "../support/control-plane.ts";

const hosts = { a: { cpus: 1 }, b: { cpus: 1 } };
const JOBS = {
  gang: { nodes: 2 },
  array: { array: { ranges: [{ first: 1, last: 3 }] } },
  last: { after: [{ jobId: "gang" }] },
};

/** Plays agents that run each member to its end, and senders that try again, until nothing moves. */
async function runToTheEnd(plane) {
  const tolerating = (promise) => promise.catch(() => {});
  const ended = new Set();
  for (let minute = 0; minute < 10 && (ended.size < 6 || plane.leftovers().length > 0); minute++) {
    for (const [jobId, spec] of Object.entries(JOBS)) await tolerating(plane.submit(jobId, spec));
    const busy = new Map();
    for (const command of plane.commands.splice(0).filter(({ type }) => type === "run")) {
      const id = JSON.stringify(command.ref);
      if (!ended.has(id)) {
        expect(busy.get(command.host) ?? id).toBe(id);
        busy.set(command.host, id);
      }
      expect(command.ref.attempt).toBe(1);
      ended.add(id);
      await tolerating(plane.end(command));
    }
    await tolerating(plane.pass(1));
  }
  expect(ended.size).toBe(6);
  for (const jobId of ["gang", "last"])
    expect(plane.statesOf(jobId)).toEqual(["PENDING", "STARTING", "RUNNING", "COMPLETED"]);
  expect(await plane.state("array")).toBe("COMPLETED");
  expect(plane.leftovers()).toEqual([]);
}

test("whichever write or send fails, every job runs once and every event is published", async () => {
  for (let failing = 1, calls = Infinity; failing <= calls; failing++) {
    const plane = await ControlPlane.with({ hosts });
    calls = 0;
    plane.before = async (name, first, second) => {
      const isChange =
        name === "swap" ||
        (["write", "send", "publish"].includes(name) &&
          [first, second].some((list) => Array.isArray(list) && list.length > 0));
      if (isChange && ++calls === failing) throw new Error("injected");
    };
    await runToTheEnd(plane);
  }
});

test("with every fact and first command lost, the tick alone finishes the work", async () => {
  const plane = await ControlPlane.with({ hosts });
  await plane.send("Submit Job", { jobId: "j", spec: { user: "lab", command: ["true"] } });
  plane.facts.length = 0;
  await plane.pass(1);
  plane.commands.length = 0;
  await plane.pass(1);
  await plane.end(plane.latest("j"));
  expect([await plane.state("j"), plane.leftovers()]).toEqual(["COMPLETED", []]);
});

test.each(["ledger", "job"])(
  "a pass that stalls before its %s write cannot give away its successor's CPU",
  async (sk) => {
    const plane = await ControlPlane.with({ hosts: { a: { cpus: 1 } } });
    const submit = (jobId, priority) =>
      plane.send("Submit Job", { jobId, spec: { user: "lab", command: ["true"], priority } });
    await submit("old", 0);
    const wake = await new Promise((stalled) => {
      plane.before = async (name, row) => {
        if (name !== "swap" || row.sk !== sk) return;
        plane.before = async () => {};
        await new Promise((resume) => stalled(resume));
      };
      plane.stalledPass = plane.drain();
    });
    plane.restart();
    await submit("new", 5);
    await plane.drain();
    wake();
    await plane.stalledPass;
    expect(plane.started()).toEqual(["new"]);
    await plane.end(plane.latest("new"));
    await plane.end(plane.latest("old"));
    expect([plane.latest("old").ref.attempt, plane.leftovers()]).toEqual([1, []]);
  },
);

test("a batch fails only the messages that a retry could help", async () => {
  const plane = await ControlPlane.with({ hosts });
  const facts = (pool) => JSON.stringify({ version: 1, pool, facts: [{ type: "more" }] });
  const event = plane.batch(["not json", facts("broken"), facts("default"), facts("broken")]);
  plane.before = async (_, key) => {
    if (key.pk === "pass#broken") throw new Error("throttled");
  };
  const { batchItemFailures } = await plane.handlers.pass(event, {});
  expect(batchItemFailures).toEqual(
    [1, 3].map((index) => ({ itemIdentifier: event.Records[index].messageId })),
  );
});

test("an item from a later format is refused, not misread", async () => {
  const plane = await ControlPlane.with({ hosts });
  await plane.submit("j");
  plane.table.peek(plane.store.jobs.key({ tenant: "lab", jobId: "j" })).format = plane.store.jobs.format + 1;
  await expect(plane.status("j")).rejects.toThrow("upgrade");
});

test("a repair that fails makes its tick fail, and the next tick does it", async () => {
  const plane = await ControlPlane.with({ hosts });
  await plane.submit("j");
  plane.commands.length = 0;
  plane.before = async (name, keys) => {
    if (name === "getMany" && keys[0]?.pk.endsWith("#job#j")) throw new Error("injected");
  };
  await expect(plane.pass(1)).rejects.toThrow("injected");
  plane.before = async () => {};
  await plane.pass(1);
  expect(plane.latest("j").type).toBe("run");
});

test("a stalled pass that saw a job waiting cannot strand it once it is ready", async () => {
  const plane = await ControlPlane.with({ hosts });
  await plane.submit("first");
  await plane.send("Submit Job", {
    jobId: "j",
    spec: { user: "lab", command: ["true"], after: [{ jobId: "first" }] },
  });
  const facts = plane.facts.splice(0);
  const isOfJob = (name, row) => name === "swap" && row.pk.endsWith("#job#j");

  // The first pass stalls as it is about to mark the job as seen.
  let wake;
  const reached = new Promise((resolve) => {
    plane.before = async (...call) => {
      if (!isOfJob(...call)) return;
      plane.before = async () => {};
      await new Promise((woken) => {
        wake = woken;
        resolve();
      });
    };
  });
  const stalled = plane.handlers.pass(plane.batch(facts), {});
  await reached;
  const result = {
    cause: "exited",
    failure: null,
    exitCode: 0,
    reason: null,
    endedAt: plane.time,
    output: null,
  };
  await plane.report(
    plane.latest("first").host,
    plane.answerTo(plane.latest("first"), { phase: "ended", result }),
  );

  // The second finds it ready, and dies before it has placed it.
  plane.before = async (name, row) => {
    if (name === "swap" && row.pk.startsWith("ledger#")) throw new Error("injected");
  };
  await plane.handlers.pass(plane.batch(facts), {});
  plane.before = async () => {};
  wake();
  await stalled;
  await plane.pass(2);
  expect(plane.started()).toEqual(["first", "j"]);
});

/** The next write of such an item succeeds, a rival writes over it, and the SDK's retry then reports a conflict. */
function loseAnswerTo(plane, sk, rival) {
  const { swap } = plane.table;
  plane.table.swap = async (row) => {
    if (row.sk !== sk) return swap.call(plane.table, row);
    plane.table.swap = swap;
    await swap.call(plane.table, row);
    await rival();
    return false;
  };
}

test("a cancel that was written, though its write seemed to fail, still stops the job", async () => {
  const plane = await ControlPlane.with({ hosts });
  await plane.submit("j");
  await plane.answer(plane.latest("j"));
  loseAnswerTo(plane, "job", () => plane.send("Signal Job", { jobId: "j", signal: "USR1" }));
  await plane.request("Cancel Job", { jobId: "j" });
  await plane.pass(1);
  expect(plane.latest("j").type).toBe("stop");
  await plane.end(plane.latest("j"), { cause: "stopped", exitCode: 143 });
  expect([await plane.state("j"), plane.leftovers()]).toEqual(["CANCELLED", []]);
});

test("a request for a process that was written, though its write seemed to fail, reaches its host", async () => {
  const plane = await ControlPlane.with({ hosts });
  await plane.submit("j", { nodes: 2, launch: "first" });
  const [first, second] = [plane.latest("j", 0), plane.latest("j", 1)];
  for (const command of [first, second]) await plane.answer(command);
  const { startedAt } = (await plane.store.members.get(second.ref)).value;
  loseAnswerTo(plane, "member", () => plane.answer(second, { startedAt, usage: { cpuSeconds: 1 } }));
  const spawn = { id: "p", argv: ["daemon"] };
  await plane.report(first.host, { type: "spawn", ref: first.ref, target: 1, spawn });
  await plane.pass(1);
  expect(plane.latest("j", 1).spawns).toEqual([spawn]);
});

test("while the bus is down, two pools that have run a job do not call each other for ever", async () => {
  const plane = await ControlPlane.with({
    hosts: { a: {}, b: { pool: "spare" } },
    pools: ["default", "spare"],
  });
  let factsSent = 0;
  plane.before = async (name, url) => {
    if (name === "publish") throw new Error("injected");
    if (name === "send" && url === "facts" && ++factsSent > 50) throw new Error("the passes do not end");
  };
  await plane.submit("j", { pools: ["default", "spare"] });
  await plane.end(plane.latest("j"), { cause: "not-started", failure: "host" }, { startedAt: null });
  await plane.end(plane.latest("j"));
  expect([plane.latest("j").host, plane.errors]).toEqual(["b", []]);

  plane.before = async () => {};
  await plane.pass(1);
  expect(plane.notices.findLast(({ id }) => id === "j")).toMatchObject({
    state: "COMPLETED",
    placement: [{ host: "b" }],
  });
  expect([(await plane.status("j")).attempts.length, plane.leftovers()]).toEqual([2, []]);
});
