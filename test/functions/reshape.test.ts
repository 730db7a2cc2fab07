import { GiB } from "../../shared/units.ts";
import { ControlPlane } from "../support/control-plane.ts";

const topology = {
  cpus: [0, 1, 2, 3].map((id) => ({ id, core: id, socket: id >> 1, node: id >> 1 })),
  nodes: [0, 1].map((id) => ({ id, memoryBytes: 8 * GiB })),
};

let plane;
beforeEach(async () => {
  plane = await ControlPlane.with({ hosts: { a: { offer: { topology } } } });
});
afterEach(() => expect(plane.errors).toEqual([]));

async function run(jobId, cpus, gib, numa = "strict") {
  await plane.submit(jobId, { resources: { cpus, memoryBytes: gib * GiB }, constraints: { numa } });
  await plane.answer(plane.latest(jobId));
  return plane.latest(jobId).allocation;
}

async function pause(type, jobId) {
  await plane.request(type, { jobId });
  await plane.answer(plane.latest(jobId));
}

test("a strict job resumes on the node that has its memory, so no other job is given that memory", async () => {
  const before = await run("j", 2, 6);
  await run("neighbour", 2, 1);
  await pause("Suspend Job", "j");
  expect((await run("borrower", 1, 1)).mems).toEqual(before.mems);
  await plane.end(plane.latest("neighbour"));

  await plane.request("Resume Job", { jobId: "j" });
  const [hold] = (await plane.holds("a")).filter(({ id }) => id.startsWith("lab.j."));
  expect(hold.allocation.memory).toEqual(before.memory);
  expect((await plane.status("j")).reason).toBe(
    `waits to resume: needs CPUs on NUMA node ${before.mems} of a, which has its memory`,
  );
  await plane.end(plane.latest("borrower"));
  expect(plane.latest("j")).toMatchObject({ suspended: false, allocation: before });
});

test("a job whose memory is on two nodes keeps both when it resumes, though one would now do", async () => {
  await run("left", 1, 6);
  await run("right", 1, 6);
  const before = await run("j", 1, 4, "preferred");
  expect(before.memory).toHaveLength(2);
  await pause("Suspend Job", "j");
  await plane.end(plane.latest("left"));
  await plane.request("Resume Job", { jobId: "j" });
  expect(plane.latest("j")).toMatchObject({
    suspended: false,
    allocation: { memory: before.memory, mems: [0, 1] },
  });
});

test("a resize that comes just after a refused suspend is carried out", async () => {
  await run("j", 1, 1);
  await plane.request("Suspend Job", { jobId: "j" });
  const refused = plane.answerTo(plane.latest("j"), { phase: "running", refusal: "no freezer" });
  await plane.report("a", refused);
  await plane.request("Change Job", { jobId: "j", change: { cpus: 2 } });
  await plane.answer(plane.latest("j"));
  expect(await plane.lastRequest("j")).toMatchObject({ kind: "change", outcome: "done" });
  expect((await plane.status("j")).resources.cpus).toBe(2);
});
