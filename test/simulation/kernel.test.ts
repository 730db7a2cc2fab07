// The same agent must behave alike on the simulated kernel and on this machine's.
import { memberKey } from "../../events/names.ts";
import { MiB } from "../../shared/units.ts";
import { refOf, runCommand, stopCommand } from "../support/agent-commands.ts";
import { AgentRig, sh } from "../support/agent-rig.ts";
import { cannotConfine } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";
import { VirtualClock } from "./clock.ts";
import { Dice } from "./dice.ts";
import { Host } from "./host.ts";
import { SimulatedQueue } from "./queue.ts";

/** `AgentRig`, over a simulated host. */
class SimulatedRig extends AgentRig {
  clock = new VirtualClock();
  commands = new SimulatedQueue(this.clock, 3000);
  services = { reports: [], enqueue: (body) => this.commands.put({ body }, "") };
  work = "/";

  up() {
    const reports = { put: ({ body }) => this.services.reports.push(...JSON.parse(body)) };
    const checker = new Proxy({}, { get: () => () => {} });
    const world = { clock: this.clock, dice: new Dice(1, { calm: true }), checker, trace() {} };
    this.host = new Host("node1", {}, { commands: this.commands, reports }, world);
    return this.start();
  }

  async start() {
    this.host.start();
    await this.clock.run(100);
  }

  kill() {
    this.host.kill();
  }

  async until(what, look) {
    await this.clock.run(60_000, look);
    if (!look()) throw new Error(`gave up waiting for ${what}`);
    return look();
  }

  shipped() {}

  cgroupsOf(jobId) {
    return [...this.host.kernel.cgroups.keys()].filter((key) => key === memberKey(refOf(jobId)));
  }

  destroy() {}
}

// Each program twice: as a command for the real kernel, and as variables for the simulated one.
const exits = (code, ms = 1) => ({
  command: sh(`sleep ${ms / 1000}; exit ${code}`),
  env: { RUN_MS: `${ms}`, EXIT: `${code}` },
});
const sleeps = { command: ["sleep", "600"] };
const stubborn = { command: ["env", "--ignore-signal=TERM", "sleep", "600"], env: { STUBBORN: "1" } };
const hog = { command: ["tail", "/dev/zero"], env: { USES_BYTES: `${1024 * MiB}` } };

function kernelContract(Rig) {
  const rig = new Rig();
  beforeAll(() => rig.up());
  afterAll(() => rig.destroy());
  const settled = (jobId) => rig.reported(jobId, ({ observedAt, startedAt }) => observedAt - startedAt > 900);

  test("an exit status is kept, and the cgroup goes", async () => {
    expect(await rig.finish("own", exits(137))).toMatchObject({ cause: "exited", exitCode: 137 });
    await rig.until("no cgroup", () => rig.cgroupsOf("own").length === 0);
  });

  test("passing the memory limit is an OOM kill", async () => {
    const allocation = { memoryBytes: 32 * MiB, swapBytes: 0 };
    expect(await rig.finish("hog", hog, { allocation })).toMatchObject({
      cause: "out-of-memory",
      exitCode: 137,
    });
  });

  test.each([
    ["meek", sleeps, 30_000, 143],
    ["stubborn", stubborn, 200, 137],
  ])("a stop ends a %s program", async (jobId, program, graceMs, exitCode) => {
    await rig.run(jobId, program);
    await settled(jobId);
    expect(await rig.stop(jobId, graceMs)).toMatchObject({ cause: "stopped", exitCode });
  });

  test("a time limit ends a program", async () => {
    expect(await rig.finish("slow", { ...sleeps, timeLimitMs: 300 })).toMatchObject({
      cause: "timeout",
      exitCode: 143,
    });
  });

  test("a frozen program is thawed for its TERM", async () => {
    await rig.run("frozen", sleeps);
    expect(await rig.run("frozen", {}, { suspended: true })).toMatchObject({ phase: "suspended" });
    expect(await rig.stop("frozen", 30_000)).toMatchObject({ exitCode: 143 });
  });

  test("a program outlives its agent, and the next one has its status", async () => {
    await rig.run("orphan", exits(5, 1500));
    await rig.kill();
    await rig.start();
    expect(await rig.ended("orphan")).toMatchObject({ cause: "exited", exitCode: 5 });
  });

  test("a run that follows its stop starts nothing", async () => {
    rig.send(stopCommand("late"));
    await rig.ended("late");
    rig.send(runCommand("late", { seq: 10, spec: sleeps }));
    expect(await rig.reported("late", ({ ack }) => ack === 10)).toMatchObject({
      phase: "ended",
      startedAt: null,
    });
  });
}

describe("the simulated kernel", () => kernelContract(SimulatedRig));
describeUnless(cannotConfine)("this machine's kernel", () => kernelContract(AgentRig));
