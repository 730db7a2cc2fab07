import fc from "fast-check";
import { receipt, runCommand, stopCommand } from "../../support/agent-commands.ts";
import { World } from "./world.ts";

let world;
let machine;
beforeEach(async () => {
  world = await new World().start();
  ({ machine } = world);
});

describe("faults", () => {
  test("a reboot loses a running job, and never starts it again", async () => {
    await world.send(runCommand("a"));
    await world.reboot();
    await world.send(runCommand("a"));
    expect([world.latest("a").result.cause, machine.history]).toEqual(["lost", ["a start"]]);
  });

  test("a member that the host once answered for, and now has no trace of, is lost and not started", async () => {
    await world.send(runCommand("a", { answered: true }));
    expect([world.latest("a").result.cause, machine.history]).toEqual(["lost", []]);
  });

  test("every tenth heartbeat lists the live members", async () => {
    await world.send(runCommand("a"));
    await world.pass(11 * 30_000);
    const listed = [["lab.a.1.0", 1]];
    const beats = world.reports.filter(({ type }) => type === "heartbeat");
    expect(beats.map(({ rollCall }) => rollCall)).toEqual([listed, ...Array(9).fill(undefined), listed]);
  });

  test("broken cgroups drain the host until they have worked for a while", async () => {
    machine.cgroupFault = "no memory controller";
    await world.pass(30_000);
    expect(world.profile.drain).toEqual({ reason: "no memory controller", evict: false });
    machine.cgroupFault = null;
    await world.pass(60_000);
    expect(world.profile.drain).toBeNull();
  });

  test("a full disk starts nothing, still stops jobs and reports results, and drains the host", async () => {
    await world.send(runCommand("ends"), runCommand("stopped"));
    world.disk.full = true;
    await world.send(runCommand("new"), stopCommand("stopped"), stopCommand("unknown"));
    machine.exit("ends", 3);
    await world.pass(10_000);
    expect(["ends", "stopped"].map((id) => world.latest(id).result.exitCode)).toEqual([3, 137]);
    expect([world.latest("new"), world.latest("unknown")]).toEqual([undefined, undefined]);
    expect(world.profile.drain.reason).toMatch(/journal cannot be written: ENOSPC/);

    await world.start();
    world.disk.full = false;
    await world.send(runCommand("ends"), runCommand("new"));
    await world.pass(60_000);
    expect(machine.history.filter((line) => line.endsWith("start"))).toEqual([
      "ends start",
      "stopped start",
      "new start",
    ]);
    expect([world.latest("ends").result.exitCode, world.profile.drain]).toEqual([3, null]);
  });

  test("a full disk drains the host also when only a job's variables have to be written", async () => {
    world.disk.full = true;
    await world.send({ ...runCommand("a"), sealedEnv: "sealed" });
    await world.pass(5000);
    expect([world.latest("a"), world.profile.drain.reason]).toEqual([
      undefined,
      expect.stringMatching(/ENOSPC/),
    ]);
    world.disk.full = false;
    await world.pass(5000);
    expect([machine.history, world.disk.read("variables-lab.a.1.0")]).toEqual([["a start"], "sealed"]);
  });

  test("a suspension that a crash kept out of the journal does not outlast the resume", async () => {
    await world.send(runCommand("a"));
    const { freeze } = machine;
    machine.freeze = (...args) => freeze(...args).then(() => new Promise(() => {}));
    await world.send(runCommand("a", { seq: 2, suspended: true }));
    await world.send(runCommand("a", { seq: 3 }));
    machine.freeze = freeze;
    await world.start();
    expect([world.latest("a").ack, machine.jobs.get("lab.a.1.0").frozen]).toEqual([3, false]);
  });

  test("a refusal waits until the kernel is known to have the old limits", async () => {
    const on = (seq, cpus) => runCommand("a", { seq, allocation: { cpus } });
    await world.send(on(1, [0]));
    machine.reshape = () => new Promise(() => {});
    await world.send(on(2, [0, 1]));
    machine.reshape = async () => ({ refusal: "busy" });
    await world.start();
    await world.pass(5000);
    expect(world.latest("a").ack).toBe(1);
    machine.reshape = async (_, { cpus }) => (cpus.length > 1 ? { refusal: "busy" } : { unenforced: [] });
    await world.pass(1000);
    expect(world.latest("a")).toMatchObject({ ack: 2, refusal: "busy" });
  });

  test("a suspended job that cannot leave its lent CPUs is never thawed on them", async () => {
    machine.reshape = async () => ({ refusal: "busy" });
    await world.send(runCommand("a", { suspended: true }), runCommand("b", { suspended: true }));
    await world.send(stopCommand("a", { seq: 2 }), stopCommand("b", { seq: 2 }));
    await world.pass(2000);
    machine.reshape = async (key) => (key.startsWith("lab.b.") ? { unenforced: [] } : { refusal: "busy" });
    await world.pass(3000);
    expect(machine.history).toEqual(["a start", "b start", "b TERM"]);
    expect(machine.jobs.get("lab.a.1.0").frozen).toBe(true);
    expect(world.latest("a").result).toMatchObject({ cause: "stopped", exitCode: 137 });
  });

  test("an exit status outlasts a result that a full disk cut short anywhere", async () => {
    for (let bytes = 0; bytes < 2000; bytes += 25) {
      world = await new World().start();
      await world.send(runCommand("a"));
      await world.pass(1000);
      Object.assign(world.disk, { full: true, room: bytes });
      await world.send(runCommand("a", { seq: 2 }));
      world.machine.exit("a", 3);
      await world.pass(1500);
      world.disk.full = false;
      await world.start();
      await world.pass(1000);
      expect(world.latest("a").result).toMatchObject({ cause: "exited", exitCode: 3 });
    }
  });

  test("a drain that was never journalled is lifted, though the clock has gone back", async () => {
    world.disk.full = true;
    await world.send(runCommand("a"));
    await world.pass(5000);
    const { revision, drain } = world.profile;
    expect(drain.reason).toMatch(/journal/);
    world.disk.full = false;
    world.now -= 3_600_000;
    await world.start();
    expect(world.profile.revision).toBeLessThan(revision);
    await world.send({ version: 1, type: "describe", revision });
    expect(world.profile).toMatchObject({ revision: revision + 1, drain: null });
  });

  test("a cgroup that a crash left after the result is gone before that result is told", async () => {
    await world.send(runCommand("a"));
    const { remove } = machine;
    machine.remove = () => new Promise(() => {});
    machine.exit("a", 3);
    await world.pass(1000);
    machine.remove = remove;
    await world.start();
    expect([world.latest("a").result.exitCode, machine.list()]).toEqual([3, []]);
  });

  test("reports wait for a cut link", async () => {
    world.linkDown = true;
    await world.send(runCommand("a"));
    machine.exit("a", 0);
    await world.pass(600_000);
    world.linkDown = false;
    await world.pass(5000);
    expect(world.reports.filter(({ type }) => type === "member").map(({ phase }) => phase)).toContain(
      "ended",
    );
  });

  test("whatever the crashes and the order, a job starts at most once and its status is true or unknown", async () => {
    const acts = {
      run: () => world.send(runCommand("a")),
      suspend: () => world.send(runCommand("a", { seq: 2, suspended: true })),
      stop: () => world.send(stopCommand("a")),
      receipt: () => world.latest("a")?.result && world.send(receipt("a")),
      exit: () => world.machine.exit("a", 3),
      wait: () => world.pass(3000),
      restart: () => world.start(),
      reboot: () => world.reboot(),
      disk: () => Object.assign(world.disk, { full: !world.disk.full }),
    };
    const steps = fc.array(fc.tuple(fc.constantFrom(...Object.keys(acts)), fc.nat(20)), {
      minLength: 6,
      maxLength: 16,
    });
    const property = fc.asyncProperty(steps, async (script) => {
      world = await new World().start();
      for (const [act, callsLeft] of script) {
        world.callsLeft = callsLeft;
        await acts[act]();
      }
      Object.assign(world, { callsLeft: Infinity }).disk.full = false;
      await world.start();
      await world.send(runCommand("a"), stopCommand("a"));
      await world.pass(6000);
      const starts = world.machine.history.filter((line) => line === "a start").length;
      expect(starts).toBeLessThanOrEqual(1);
      expect([world.latest("a").phase, world.machine.hasProcesses("lab.a.1.0")]).toEqual(["ended", false]);
      const told = world.reports.filter(({ result }) => result && result.cause !== "lost");
      expect(new Set(told.map(({ result }) => result.exitCode)).size).toBeLessThanOrEqual(1);
      for (const { startedAt } of told) expect(starts).toBe(startedAt === null ? 0 : 1);
    });
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.BERTH_RUNS ?? 300) });
  });
});
