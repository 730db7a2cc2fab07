import { ControlPlane } from "../support/control-plane.ts";

const KEY = "lab.j.1.0";
let plane;
let first;
beforeEach(async () => {
  plane = await ControlPlane.with();
  await plane.submit("j");
  first = plane.latest("j");
});
afterEach(() => expect(plane.errors).toEqual([]));

/** The commands that a heartbeat brings. */
async function beat(rollCall) {
  plane.commands.length = 0;
  await plane.report("a", { type: "heartbeat", incarnation: "first", revision: 1, jobs: 0, rollCall });
  await plane.drain();
  return plane.commands;
}

test("nothing is sent while host and ledger agree, or the first command is still on its way", async () => {
  expect(await beat([])).toEqual([]);
  await plane.answer(first);
  expect(await beat([[KEY, 1]])).toEqual([]);
});

test("a heartbeat with no roll call reads only its host's record", async () => {
  const reads = [];
  plane.before = (name, keys) => /get|query|list/.test(name) && reads.push(...[keys].flat());
  await beat(undefined);
  expect(reads).toHaveLength(1);
});

test("a member that its host has forgotten is asked about, and ends only by the host's answer", async () => {
  await plane.answer(first);
  expect(await beat([])).toMatchObject([{ type: "run", seq: 1, answered: true }]);
  expect(await plane.state("j")).toBe("RUNNING");
  await plane.end(first, { cause: "lost", exitCode: null }, { startedAt: null });
  expect([await plane.state("j"), plane.leftovers()]).toEqual(["NODE_FAIL", []]);
});

test("a stop that its host has forgotten is sent again", async () => {
  await plane.answer(first);
  await plane.request("Cancel Job", { jobId: "j" });
  await plane.answer(plane.latest("j"), { phase: "stopping" });
  expect(await beat([[KEY, 1]])).toMatchObject([{ type: "stop", seq: 2 }]);
});

test("a member that no job has is stopped, and a key that names none is ignored", async () => {
  await plane.answer(first);
  expect(
    await beat([
      [KEY, 1],
      ["lab.gone.1.0", 4],
      ["../x", 1],
    ]),
  ).toMatchObject([{ type: "stop", ref: { jobId: "gone" }, seq: 5 }]);
});

test("a running member that its ledger has lost is entered again", async () => {
  await plane.answer(first);
  await plane.store.ledgers.update("a", (ledger) => ({ ...ledger, entries: [] }));
  plane.restart();
  expect(await beat([[KEY, 1]])).toEqual([]);
  expect(await plane.holds("a")).toMatchObject([{ id: KEY, allocation: first.allocation }]);
});
