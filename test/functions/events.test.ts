// What a subscriber sees, and what must fit the services' limits.
import { KiB } from "../../shared/units.ts";
import { ControlPlane } from "../support/control-plane.ts";

let plane;
beforeEach(async () => {
  plane = await ControlPlane.with();
});
afterEach(() => expect(plane.errors).toEqual([]));

const lost = { cause: "lost", exitCode: null };
const eventsOf = (jobId) => plane.notices.filter(({ id }) => id === jobId);

describe("an array's events", () => {
  beforeEach(() =>
    plane.submit("j", {
      name: "sweep",
      requeue: true,
      array: { ranges: [{ first: 1, last: 2 }], maxRunning: 1 },
    }),
  );

  test("tell each task's story apart from the array's, through a requeue", async () => {
    await plane.answer(plane.latest("j_1"));
    await plane.end(plane.latest("j_1"), lost);
    expect(plane.started()).toEqual(["j_1"]);
    for (const task of ["j_1", "j_2"]) await plane.end(plane.latest(task));
    expect(["j", "j_1", "j_2"].map((id) => plane.statesOf(id).join(" "))).toEqual([
      "PENDING RUNNING COMPLETED",
      "STARTING RUNNING PENDING STARTING RUNNING COMPLETED",
      "STARTING RUNNING COMPLETED",
    ]);
    expect(eventsOf("j").at(-1).tasks).toEqual({ total: 2, waiting: 0, active: 0, ended: { COMPLETED: 2 } });
  });

  test("give no start time before the start", () => {
    expect(eventsOf("j")).toMatchObject([
      { state: "PENDING", startedAt: null },
      { state: "RUNNING", startedAt: plane.time },
    ]);
  });

  test("name a task that was cancelled before its turn", async () => {
    await plane.request("Cancel Job", { jobId: "j_2" });
    expect(eventsOf("j_2")).toMatchObject([{ state: "CANCELLED", name: "sweep", user: "lab" }]);
  });
});

test("the events of a gang on large hosts fit the bus, with the first members' placement", async () => {
  for (let n = 0; n < 150; n++) await plane.addHost(`h${n}`, { cpus: 512 });
  await plane.submit("j", { nodes: 150, resources: { cpus: 512 } });
  const [{ placement }, event] = [await plane.status("j"), eventsOf("j").at(-1)];
  expect(JSON.stringify(placement).length).toBeGreaterThan(256 * KiB);
  expect(JSON.stringify(event).length).toBeLessThan(250 * KiB);
  expect(event).toMatchObject({ state: "STARTING", members: 150 });
  expect(event.placement.length).toBeGreaterThan(50);
  expect(event.placement).toEqual(placement.slice(0, event.placement.length));
});

test("a gang that runs again does not keep its ended members beside the new ones", async () => {
  await plane.addHost("b");
  await plane.submit("j", { nodes: 2, requeue: true });
  const sizes = [];
  plane.before = (call, row) => {
    if (call !== "swap" || row.sk !== "job") return;
    const { members, completingMembers, endedAttempts } = JSON.parse(row.data);
    sizes.push([...members, ...completingMembers, ...endedAttempts.flatMap(({ members }) => members)].length);
  };
  for (const command of [plane.latest("j", 0), plane.latest("j", 1)]) await plane.end(command, lost);
  expect([plane.latest("j").ref.attempt, Math.max(...sizes)]).toEqual([2, 2]);
});
