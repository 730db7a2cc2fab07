import { ControlPlane } from "../support/control-plane.ts";

let plane;
let first;
beforeEach(async () => {
  plane = await ControlPlane.with({ hosts: { a: {}, b: {} } });
  await plane.submit("j", { array: { ranges: [{ first: 1, last: 1 }] }, requeue: true, timeLimitMs: 60_000 });
  first = plane.latest("j_1");
  await plane.answer(first);
});
afterEach(() => expect(plane.errors).toEqual([]));

const moreTime = { jobId: "j", change: { timeLimitMs: 600_000 } };

test("an array's new time limit reaches a task that is being stopped to run again", async () => {
  await plane.operate("Drain Host", { host: first.host, deadline: plane.time });
  await plane.request("Change Job", moreTime);
  await plane.end(plane.latest("j_1"), { cause: "stopped", exitCode: 143 });
  expect(plane.latest("j_1")).toMatchObject({ ref: { attempt: 2 }, spec: { timeLimitMs: 600_000 } });
});

test("an array's new time limit reaches a task that is renamed before the pool has passed it on", async () => {
  await plane.send("Change Job", moreTime);
  await plane.request("Change Job", { jobId: "j_1", change: { name: "renamed" } });
  expect(plane.latest("j_1").spec).toMatchObject({ name: "renamed", timeLimitMs: 600_000 });
  expect(await plane.lastRequest("j")).toMatchObject({ outcome: "done" });
});
