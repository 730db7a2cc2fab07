import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { MiB } from "../../shared/units.ts";
import { runCommand } from "../support/agent-commands.ts";
import { AgentRig, NOBODY, sh } from "../support/agent-rig.ts";
import { cannotConfine, cgroupsNamed, isAlive } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";

const STUBBORN = sh(`(trap '' TERM; exec setsid sleep 600) &
trap 'echo TERM' TERM; echo $$ $!; while :; do sleep 0.1; done 2>/dev/null`);
const SLEEPER = sh("echo $$; exec sleep 600");
const pidsOf = async (rig, id) => (await rig.said(id)).split(" ").map(Number);

function losesNothingWhileDown(options) {
  const rig = new AgentRig({}, options);
  beforeAll(() => rig.up());
  afterAll(() => rig.destroy());

  test("that is down has its time limits kept, as they last were", async () => {
    const ids = ["late", "raised", "paused"];
    await rig.run("free", { command: SLEEPER });
    expect(fs.readdirSync(join(rig.stateDir, "deadlines"))).toEqual([]);
    await Promise.all(ids.map((id) => rig.run(id, { command: id === "late" ? STUBBORN : SLEEPER })));
    const [late, [raised], [paused]] = await Promise.all(ids.map((id) => pidsOf(rig, id)));

    const dueAt = Date.now() + 3000;
    const limit = (id) => ({ timeLimitMs: dueAt - rig.latest(id).startedAt, graceMs: 1000 });
    await Promise.all(ids.map((id) => rig.run(id, limit(id))));
    await Promise.all([
      rig.run("raised", { timeLimitMs: 3_600_000 }),
      rig.run("paused", {}, { suspended: true }),
    ]);
    await rig.kill();
    expect(late.map(isAlive)).toEqual([true, true]);
    await rig.until("the late job to die", () => !late.some(isAlive));
    await sleep(200);
    expect([raised, paused].map(isAlive)).toEqual([true, true]);

    await rig.start();
    const ended = await rig.ended("late");
    expect(ended).toMatchObject({ cause: "timeout", exitCode: 137, stdout: `${late.join(" ")}\nTERM\n` });
    expect(ended.endedAt).toBeGreaterThan(dueAt + 950);
    expect(ended.stderr).toMatch("hit its time limit");
    for (const id of ["raised", "paused"]) expect((await rig.stop(id)).cause).toBe("stopped");
    await rig.until("no deadline to be left", () =>
      fs.readdirSync(join(rig.stateDir, "deadlines")).every((name) => name.startsWith(".")),
    );
  });

  test("that is down ends a job at its limit, whatever its process is called", async () => {
    const program = '$| = 1; $0 = "a) (b\\nc) d"; print "$$\\n"; sleep 600';
    await rig.run("odd", { command: ["env", "-i", "/usr/bin/perl", "-e", program] });
    const [pid] = await pidsOf(rig, "odd");
    await rig.run("odd", { timeLimitMs: Date.now() + 1000 - rig.latest("odd").startedAt });
    await rig.kill();
    await rig.until("the job to die", () => !isAlive(pid));
    await rig.start();
    expect((await rig.ended("odd")).cause).toBe("timeout");
  });

  test("ends a job that was cut from its journal, and does not start it again", async () => {
    await rig.run("cut", { command: SLEEPER });
    const [pid] = await pidsOf(rig, "cut");
    await rig.kill();
    const journal = join(rig.stateDir, "journal", "journal");
    const lines = fs.readFileSync(journal, "utf8").split("\n");
    fs.writeFileSync(journal, lines.filter((line) => !line.includes("lab.cut.")).join("\n"));
    await rig.start();
    // A cgroup gives the job away at once. Without one, it is found by the command that a roll call brings.
    if (options.uid) rig.send(runCommand("cut", { spec: { command: SLEEPER } }));
    expect(await rig.ended("cut")).toMatchObject({ cause: "lost", exitCode: null, stdout: `${pid}\n` });
    expect([isAlive(pid), rig.cgroupsOf("cut")]).toEqual([false, []]);
  });
}

describeUnless(cannotConfine)("an agent with cgroups", () => losesNothingWhileDown({}));
describeUnless(cannotConfine)("an agent without cgroups", () => losesNothingWhileDown({ uid: NOBODY }));

describeUnless(cannotConfine)("a host's memory", () => {
  const rig = new AgentRig();
  const settings = (cgroups) => ({
    memory: { offer: "96M" },
    health: { orphanGrace: "100ms", selfHealDelay: "100ms" },
    cgroups: { prefix: rig.prefix, ...cgroups },
  });
  const take = (mebibytes) => ({ command: sh(`head -c ${mebibytes}M /dev/zero | tail | wc -c`) });
  beforeAll(() => {
    rig.settings = settings({ memory: { softLimit: true } });
    return rig.up();
  });
  afterAll(() => rig.destroy());

  test("bounds a job under a soft limit, and all jobs together", async () => {
    const soft = (swapBytes) => ({ allocation: { memoryBytes: 16 * MiB, swapBytes } });
    const named = (mebibytes, more) => ({
      ...take(mebibytes),
      resources: { memoryBytes: 16 * MiB, ...more },
    });
    const causes = [
      await rig.finish("within", named(40), soft(0)),
      await rig.finish("past-vmem", named(40), soft(8 * MiB)),
      await rig.finish("no-swap", named(40, { swapBytes: 0 }), soft(0)),
      await rig.finish("past-host", named(120), soft(0)),
      await rig.finish("unlimited", take(120)),
      await rig.finish("default-memory", take(40), soft(0)),
    ].map(({ cause }) => cause);
    expect(causes).toEqual(["exited", ...Array(5).fill("out-of-memory")]);
  });

  test("runs no further step after a kill for memory, unless the job allows those", async () => {
    const steps = [take(40).command, ["echo", "published"]];
    const finish = (id, more) =>
      rig.finish(
        id,
        { command: undefined, steps, ...more },
        { allocation: { memoryBytes: 16 * MiB, swapBytes: 0 } },
      );
    const stopped = await finish("chain");
    expect(stopped.cause).toBe("out-of-memory");
    expect(stopped.stdout).not.toContain("published");
    expect((await finish("allowed", { allowOomKills: true })).stdout).toContain("published");
  });

  test("leaves CUDA_VISIBLE_DEVICES alone if it does not discover GPUs", async () => {
    const spec = { command: ["printenv", "CUDA_VISIBLE_DEVICES"], env: { CUDA_VISIBLE_DEVICES: "3" } };
    expect((await rig.finish("own-gpus", spec)).stdout).toBe("3\n");
  });

  test("is not given out while the cgroups are missing", async () => {
    const parent = `/${rig.prefix}-absent`;
    await rig.kill("SIGTERM");
    await rig.start(settings({ parent }));
    expect(rig.profile.drain.reason).toMatch(/^jobs cannot be confined: the cgroup .* does not exist/);
    expect(await rig.finish("refused", { command: ["touch", "ran"] })).toMatchObject({ failure: "host" });
    expect([fs.existsSync(join(rig.work, "ran")), cgroupsNamed(rig.prefix)]).toEqual([false, []]);
  });
});

describeUnless(cannotConfine)("an agent whose cgroups break while it runs", () => {
  // Only the agent's own mount namespace is changed.
  const rig = new AgentRig({}, { wrapper: ["unshare", "--mount", "--propagation=private"] });
  const mountPoint = ["/sys/fs/cgroup/memory", "/sys/fs/cgroup"].find((path) => fs.existsSync(path));
  const remount = (mode, path = mountPoint) =>
    execFileSync("nsenter", ["-t", `${rig.process.pid}`, "-m", "mount", "-o", `remount,bind,${mode}`, path]);
  beforeAll(() => {
    const health = { orphanGrace: "100ms", selfHealDelay: "100ms" };
    rig.settings = { health, cgroups: { prefix: rig.prefix, required: true } };
    return rig.up();
  });
  afterAll(() => rig.destroy());

  test("drains its host, and comes back when they work", async () => {
    remount("ro");
    try {
      const { reason } = await rig.until("a drain", () => rig.profile.drain);
      expect(reason).toMatch(/^jobs cannot be confined: .*read-only/);
      expect(await rig.finish("refused", {})).toMatchObject({ cause: "not-started", failure: "host" });
    } finally {
      remount("rw");
    }
    await rig.until("the drain to end", () => rig.profile.drain === null);
    const allocation = { memoryBytes: 64 * MiB };
    expect(await rig.finish("confined", {}, { allocation })).toMatchObject({ exitCode: 0, unenforced: [] });
  });

  test("if it is strict, starts nothing without any one of its controllers", async () => {
    await rig.kill("SIGTERM");
    await rig.start({
      ...rig.settings,
      cgroups: { prefix: rig.prefix, strict: true, hugepages: { enabled: false } },
    });
    expect(await rig.finish("all-there", {})).toMatchObject({ exitCode: 0 });
    const devices = ["/sys/fs/cgroup/devices", "/sys/fs/cgroup"].find((path) => fs.existsSync(path));
    remount("ro", devices);
    try {
      await rig.until("a drain", () => rig.profile.drain);
      expect(await rig.finish("one-lacking", {})).toMatchObject({ cause: "not-started", failure: "host" });
    } finally {
      remount("rw", devices);
    }
  });
});
