import { once } from "node:events";
import { createServer } from "node:net";
import { cannotConfine, eventually, isAlive, TestCluster, untilExists } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";

describeUnless(cannotConfine)("jobs outlive", () => {
  const cluster = new TestCluster();
  beforeAll(() => cluster.up("--tick", "500ms", "--repair-after", "1s"));
  afterAll(() => cluster.destroy());

  /** A job that notes each of its starts, and exits 42 when told to. */
  async function startJob(name) {
    const script = `echo $$ >> ${name}; echo before; ${untilExists(`end-${name}`)}; echo after; exit 42`;
    const id = await cluster.submit("--", "sh", "-c", script);
    await cluster.reaches(id, "RUNNING");
    const pid = Number(await cluster.written(name));
    return {
      pid,
      async end() {
        cluster.touch(`end-${name}`);
        await eventually("the job's process to end", () => !isAlive(pid));
      },
      async expectOneWholeRun() {
        expect(await cluster.ended(id)).toMatchObject({ state: "FAILED", exitCode: 42, attempt: 1 });
        expect(await cluster.written(name)).toBe(String(pid));
        expect(await cluster.berth("logs", id)).toBe("before\nafter");
      },
    };
  }

  test("kill -9 of their agent, whether they end before it returns or after", async () => {
    const [early, late] = [await startJob("early"), await startJob("late")];
    await cluster.killAgent();
    await early.end();
    await cluster.up();
    await early.expectOneWholeRun();
    expect(isAlive(late.pid)).toBe(true);
    await late.end();
    await late.expectOneWholeRun();
  });

  test("kill -9 of the control plane, which their agent finds again", async () => {
    const job = await startJob("plane");
    const { pid } = await cluster.host();
    await cluster.killControlPlane();
    await job.end();
    await cluster.up();
    await job.expectOneWholeRun();
    expect((await cluster.host()).pid).toBe(pid);
  });

  test("down, which says so; history and waiting jobs are kept too", async () => {
    const old = await cluster.finish("--", "echo", "history");
    const job = await startJob("down");
    const held = await cluster.submit("--hold", "--", "true");

    const { stderr } = await cluster.spawn(["local", "down"]);
    expect(stderr).toMatch(/1 job .*outlive/);
    expect(isAlive(job.pid)).toBe(true);

    await cluster.up();
    expect(await cluster.berth("logs", old.id)).toBe("history");
    await job.end();
    await job.expectOneWholeRun();
    await cluster.berth("release", held);
    expect((await cluster.ended(held)).state).toBe("COMPLETED");
  });

  test("a restart at which another program has taken the port", async () => {
    const job = await startJob("port");
    const { endpoint } = cluster.config;
    await cluster.killControlPlane();
    const other = createServer((socket) => socket.destroy()).listen(
      Number(new URL(endpoint).port),
      "127.0.0.1",
    );
    try {
      await once(other, "listening");
      await cluster.up();
    } finally {
      other.close();
    }
    expect(cluster.config.endpoint).not.toBe(endpoint);
    await job.end();
    await job.expectOneWholeRun();
  });

  test("kills of both in the middle of an array, each of whose tasks runs once", async () => {
    const script = "echo $BERTH_ARRAY_INDEX >> tasks";
    const id = await cluster.submit("--array", "1-60%6", "--cpus", "0", "--", "sh", "-c", script);
    const ran = async () => (await cluster.written("tasks")).split("\n").map(Number);
    const { pid, hosts } = await cluster.json("local", "status");
    await eventually("some tasks", async () => (await ran()).length >= 10);
    for (const each of [pid, hosts[0].pid]) process.kill(each, "SIGKILL");
    await eventually("both to end", () => ![pid, hosts[0].pid].some(isAlive));
    await cluster.up();

    const { tasks } = await cluster.ended(id);
    expect((await ran()).sort((a, b) => a - b)).toEqual(Array.from({ length: 60 }, (_, index) => index + 1));
    expect(tasks.ended).toEqual({ COMPLETED: 60 });
    await eventually("an empty ledger", async () => (await cluster.host()).jobs === 0);
  }, 120_000);

  test("and once they have ended, down leaves no cgroup", async () => {
    await cluster.down();
    expect(cluster.cgroups()).toEqual([]);
  });
});
