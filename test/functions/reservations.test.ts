import { HOUR_MS, MINUTE_MS } from "../../shared/units.ts";
import { ControlPlane } from "../support/control-plane.ts";

let plane;
const minutes = (count) => ({ timeLimitMs: count * MINUTE_MS });
const whole = { resources: { cpus: 2 } };
const reason = async (id) => (await plane.status(id)).reason;
const lastRejection = () => plane.rejections().at(-1)?.reason;

function reserve(name, hostList, inMinutes, forMinutes, users) {
  const times = { startsAt: plane.time + inMinutes * MINUTE_MS, durationMs: forMinutes * MINUTE_MS };
  return plane.operate("Set Reservation", { name, hostList, ...times, users });
}

async function change(jobId, wanted) {
  await plane.request("Change Job", { jobId, change: wanted });
  return plane.lastRequest(jobId);
}

beforeEach(async () => {
  plane = await ControlPlane.with();
});
afterEach(() => expect(plane.errors).toEqual([]));

describe("maintenance", () => {
  test("lets in only the jobs that end before it, and the others once it is over", async () => {
    await reserve("disks", "a", 5, 3);
    await plane.submit("endless");
    await plane.submit("long", minutes(6));
    await plane.submit("short", minutes(4));
    expect(plane.started()).toEqual(["short"]);
    expect(await plane.status("long")).toMatchObject({
      reasonCode: "ReqNodeNotAvail",
      reason: expect.stringContaining(
        "a (maintenance reservation disks, from 2030-01-01T00:05:00Z to 2030-01-01T00:08:00Z)",
      ),
    });
    await plane.end(plane.latest("short"));
    await plane.pass(7);
    plane.restart();
    await plane.submit("tiny", { timeLimitMs: 1000 });
    expect(plane.started()).toEqual(["short"]);
    await plane.pass(1);
    expect(plane.started()).toHaveLength(3);
  });

  test("is known at once to every instance, and so is its removal", async () => {
    const first = plane.handlers;
    plane.restart();
    await reserve("now", "a", 0, 60);
    plane.handlers = first;
    await plane.submit("j");
    expect(plane.started()).toEqual([]);
    await plane.operate("Remove Reservation", { name: "now" });
    expect(plane.started()).toEqual(["j"]);
  });

  test("is not missed by an instance that is just taking the pool over", async () => {
    const first = plane.handlers;
    plane.restart();
    await plane.submit("held", { hold: true });
    plane.handlers = first;
    plane.before = async (name, row) => {
      if (name !== "swap" || row.pk !== "pass#default") return;
      plane.before = async () => {};
      const window = { name: "now", hostList: "a", startsAt: plane.time, durationMs: HOUR_MS };
      await plane.send("Set Reservation", window, "berth.operator");
    };
    await plane.submit("j");
    expect([plane.started(), await reason("j")]).toEqual([[], expect.stringContaining("reservation now")]);
  });

  test("keeps a running job, and an array's tasks, from being given time that runs into it", async () => {
    await plane.submit("j", minutes(5));
    await plane.submit("many", {
      ...minutes(5),
      array: { ranges: [{ first: 1, last: 2, step: 1 }], maxRunning: null },
    });
    await reserve("disks", "a", 10, 5);
    for (const id of ["j", "many"]) {
      for (const timeLimitMs of [11 * MINUTE_MS, null])
        expect(await change(id, { timeLimitMs })).toMatchObject({
          outcome: "refused",
          reason: expect.stringMatching(/disks.*must end by 2030-01-01T00:10:00Z/),
        });
      expect(await change(id, minutes(9))).toMatchObject({ outcome: "done" });
    }
  });
});

describe("a reservation for accounts", () => {
  beforeEach(async () => {
    await reserve("course", "a", 0, 60);
    await plane.operate("Set Reservation", { name: "course", accounts: ["physics"] });
  });

  test("lets in only their jobs, and keeps its accounts through other changes", async () => {
    await plane.operate("Set Reservation", { name: "course", durationMs: 2 * HOUR_MS });
    await plane.submit("other", { reservation: "course", account: "vision" });
    expect(lastRejection()).toBe(
      "user lab in account vision may not use reservation course; it is for account physics",
    );
    await plane.submit("none", { reservation: "course" });
    expect(lastRejection()).toContain("user lab with no --account may not use");
    await plane.submit("own", { reservation: "course", account: "physics" });
    expect(plane.started()).toEqual(["own"]);
  });

  test("that also names users lets in only a job that is on both lists", async () => {
    await plane.operate("Set Reservation", { name: "course", users: ["ada"] });
    await plane.submit("j", { reservation: "course", account: "physics" });
    expect([plane.started(), lastRejection()]).toEqual([
      [],
      expect.stringContaining("is for ada in account physics"),
    ]);
  });

  test("keeps out a waiting job whose account was taken off the list", async () => {
    await plane.submit("first", { ...whole, reservation: "course", account: "physics" });
    await plane.submit("second", { ...whole, reservation: "course", account: "physics" });
    await plane.operate("Set Reservation", { name: "course", accounts: ["vision"] });
    await plane.end(plane.latest("first"));
    expect(plane.started()).toEqual(["first"]);
    expect(await reason("second")).toContain("no longer for this user and account");
  });
});

describe("a reservation for users", () => {
  test("runs their jobs from its start, on its hosts, past a job that has waited longer", async () => {
    await plane.addHost("b");
    await plane.submit("elsewhere", { ...whole, constraints: { hosts: ["a"] } });
    await reserve("course", "b", 2, 10, ["lab"]);
    await plane.submit("outsider", whole);
    await plane.submit("open", { reservation: "course" });
    await plane.submit("long", { reservation: "course", ...minutes(60) });
    expect(await plane.status("open")).toMatchObject({
      reasonCode: "Reservation",
      reason: "waits for reservation course, which starts at 2030-01-01T00:02:00Z",
    });
    await plane.pass(2);
    expect(plane.started().sort()).toEqual(["elsewhere", "long", "open"]);
    expect(plane.latest("open").host).toBe("b");
    // With no limit of its own, a job gets what is left of the reservation.
    expect(plane.latest("open").spec.timeLimitMs).toBeCloseTo(10 * MINUTE_MS, -2);
    expect(plane.latest("long").spec.timeLimitMs).toBe(HOUR_MS);
  });

  test("yields to maintenance", async () => {
    await reserve("course", "a", 0, 60, ["lab"]);
    await reserve("disks", "a", 10, 5);
    await plane.submit("long", { reservation: "course", ...minutes(20) });
    await plane.submit("short", { reservation: "course", ...minutes(5) });
    expect(plane.started()).toEqual(["short"]);
    expect(await reason("long")).toContain("disks");
  });

  test("leaves a job waiting once it has gone, until the job is taken out of it", async () => {
    await reserve("course", "a", 5, 5, ["lab"]);
    await plane.submit("j", { reservation: "course" });
    await plane.operate("Remove Reservation", { name: "course" });
    expect(await reason("j")).toMatch(/course has ended.*--reservation ""/);
    await change("j", { reservation: "" });
    expect(plane.started()).toEqual(["j"]);
  });

  test.each([
    [{ reservation: "nope" }, /no reservation nope/],
    [{ reservation: "disks" }, /for maintenance/],
    [{ reservation: "theirs" }, /user lab may not use reservation theirs; it is for rival/],
    [{ reservation: "ours", nodes: 2 }, /reservation ours.*needs 2 hosts.*room for 1/],
    [{ reservation: "ours", beginAt: Date.UTC(2031, 0) }, /before the job may begin/],
  ])("refuses %j", async (spec, cause) => {
    await plane.addHost("b");
    await reserve("disks", "a", 100, 5);
    await reserve("theirs", "a", 0, 5, ["rival"]);
    await reserve("ours", "b", 0, 5, ["lab"]);
    await plane.submit("j", spec);
    expect(lastRejection()).toMatch(cause);
    expect(await plane.status("j")).toBeUndefined();
  });
});

test("a bad, foreign or late request changes no reservation", async () => {
  await reserve("course", "a", 5, 5, ["lab"]);
  const before = (await plane.store.reservations.get(null)).value.reservations;
  const attempts = [
    [() => reserve("other", "a", 9, 5, ["rival"]), /overlaps a \(reservation course/],
    [() => reserve("other", "a,z", 20, 5), /no host z/],
    [() => reserve("other", "a[", 20, 5), /not a list of hosts/],
    [() => reserve("other", "a", -20, 5), /ended already/],
    [() => plane.operate("Set Reservation", { name: "other", hostList: "a" }), /new reservation/],
    [() => plane.operate("Remove Reservation", { name: "other" }), /no reservation other/],
    [() => plane.request("Remove Reservation", { name: "course" }), /only an operator/],
    [() => plane.operate("Remove Reservation", { name: "course", requestedAt: plane.time - 1000 }), /stands/],
  ];
  for (const [attempt, cause] of attempts) {
    await attempt();
    expect(lastRejection()).toMatch(cause);
  }
  expect((await plane.store.reservations.get(null)).value.reservations).toEqual(before);
  await plane.operate("Set Reservation", { name: "course", durationMs: HOUR_MS });
  expect((await plane.store.reservations.get(null)).value.reservations).toEqual([
    { ...before[0], durationMs: HOUR_MS },
  ]);
});

test("a drain with a deadline takes the jobs that end by then, and no other", async () => {
  await plane.operate("Drain Host", { host: "a", reason: "fans", deadline: plane.time + 5 * MINUTE_MS });
  await plane.submit("long", minutes(6));
  await plane.submit("short", minutes(4));
  expect(plane.started()).toEqual(["short"]);
  expect(await reason("long")).toContain("a (drained: fans; its deadline is 2030-01-01T00:05:00Z)");
  await plane.operate("Drain Host", { host: "a", deadline: null });
  await plane.submit("later", minutes(1));
  expect(plane.started()).toEqual(["short"]);
  await plane.operate("Undrain Host", { host: "a" });
  expect(plane.started()).toHaveLength(2);
});

describe("a deadline", () => {
  const due = (count) => ({ deadlineAt: plane.time + count * MINUTE_MS });

  test.each([
    ["for room", {}],
    ["on hold", { hold: true }],
    ["for another job", { after: [{ jobId: "hog" }] }],
  ])("ends a job that waits %s once it cannot be met", async (_, spec) => {
    await plane.submit("hog", whole);
    await plane.submit("j", { ...spec, ...minutes(8), ...due(10.5) });
    await plane.pass(2);
    expect(await plane.state("j")).not.toBe("CANCELLED");
    await plane.pass(1);
    expect(await plane.status("j")).toMatchObject({
      state: "CANCELLED",
      reasonCode: "DeadLine",
      reason: "it had to start by 2030-01-01T00:02:30Z to end by its deadline, 2030-01-01T00:10:30Z",
    });
    await plane.end(plane.latest("hog"));
    expect(plane.leftovers()).toEqual([]);
  });

  test("keeps a job from starting late between two ticks", async () => {
    await plane.submit("hog", whole);
    await plane.submit("j", { ...minutes(8), ...due(8.5) });
    plane.time += MINUTE_MS;
    await plane.end(plane.latest("hog"));
    expect(plane.started()).toEqual(["hog"]);
    expect(await plane.state("j")).toBe("CANCELLED");
  });

  test("cuts the time limit of a job that named none, or a least one", async () => {
    await plane.submit("hog", whole);
    await plane.submit("open", due(10));
    await plane.submit("least", { ...minutes(60), minTimeMs: MINUTE_MS, ...due(10) });
    await plane.pass(4);
    await plane.end(plane.latest("hog"));
    for (const id of ["open", "least"])
      expect(plane.latest(id).spec.timeLimitMs).toBeCloseTo(6 * MINUTE_MS, -2);
  });

  test("cancels an array's waiting tasks, and lets the running ones finish", async () => {
    const array = { ranges: [{ first: 1, last: 5, step: 1 }], maxRunning: null };
    await plane.submit("j", { array, ...minutes(5), ...due(5.5) });
    await plane.pass(1);
    expect((await plane.status("j")).tasks).toMatchObject({ active: 2, waiting: 0, ended: { CANCELLED: 3 } });
    expect(await reason("j_5")).toContain("deadline");
    for (const id of plane.started()) await plane.end(plane.latest(id));
    expect((await plane.status("j")).tasks.ended).toEqual({ COMPLETED: 2, CANCELLED: 3 });
    expect(plane.leftovers()).toEqual([]);
  });

  test("that cannot be met is refused, at submit and in an update", async () => {
    await plane.submit("never", { ...minutes(8), ...due(10), beginAt: plane.time + 5 * MINUTE_MS });
    expect(lastRejection()).toMatch(/cannot end by its deadline.*needs 8m/);
    await plane.submit("j", { hold: true, ...minutes(8), ...due(10) });
    expect((await change("j", minutes(11))).reason).toContain("cannot end by its deadline");
    expect((await change("j", { ...minutes(11), ...due(30) })).outcome).toBe("done");
    await plane.pass(3);
    expect(await plane.state("j")).toBe("HELD");
  });
});

describe("a suspended job", () => {
  async function suspended(spec) {
    await plane.submit("j", spec);
    await plane.answer(plane.latest("j"));
    await plane.request("Suspend Job", { jobId: "j" });
    await plane.answer(plane.latest("j"));
  }

  async function resumes() {
    await plane.request("Resume Job", { jobId: "j" });
    return !plane.latest("j").suspended;
  }

  test("does not resume in another's reservation, and leaves the host open to it", async () => {
    await suspended();
    await reserve("course", "a", 0, 3, ["lab"]);
    expect(await resumes()).toBe(false);
    expect((await plane.lastRequest("j")).outcome).toBe("refused");
    expect(await reason("j")).toMatch(/^not resumed: .*reservation course/);
    await plane.submit("own", { reservation: "course" });
    expect(await plane.state("own")).toBe("STARTING");
    await plane.end(plane.latest("own"));
    await plane.pass(3);
    expect(await resumes()).toBe(true);
  });

  test("does not resume if its pause has pushed its end into maintenance", async () => {
    await reserve("disks", "a", 5, 60);
    await suspended(minutes(4));
    await plane.pass(2);
    expect(await resumes()).toBe(false);
    await change("j", minutes(2));
    expect(await resumes()).toBe(true);
  });

  test("resumes before a reservation that it was in the way of anyhow", async () => {
    await suspended();
    await reserve("disks", "a", 5, 60);
    expect(await resumes()).toBe(true);
  });
});

test("a job whose deadline is removed goes on waiting, and keeps its time limit", async () => {
  await reserve("disks", "a", 0, 6);
  await plane.submit("j", { ...minutes(2), minTimeMs: MINUTE_MS, deadlineAt: plane.time + 3 * MINUTE_MS });
  await change("j", { deadlineAt: null });
  await plane.pass(4);
  expect((await change("j", minutes(10))).outcome).toBe("done");
  await plane.pass(2);
  expect(await plane.status("j")).toMatchObject({ state: "STARTING", ...minutes(10) });
});
