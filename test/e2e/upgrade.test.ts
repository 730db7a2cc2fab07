import { execa } from "execa";
import {
  berthProgram,
  cannotConfine,
  eventually,
  isAlive,
  TestCluster,
  untilExists,
} from "../support/cluster.ts";
import { buildRelease, lacksRelease, releaseAgentProgram, releaseBerthProgram } from "../support/release.ts";
import { describeUnless } from "../support/requires.ts";

describeUnless(lacksRelease || cannotConfine)("a local cluster of the release, upgraded in place", () => {
  const cluster = new TestCluster({ command: [process.execPath, releaseBerthProgram] });
  const script = (name, status) =>
    `echo $$ >> ${name}; echo before; ${untilExists(`end-${name}`)}; echo after; exit ${status}`;
  const old = {};
  let oldAgent;

  beforeAll(async () => {
    await buildRelease();
    await cluster.up("--tick", "500ms", "--repair-after", "1s");
    old.failed = await cluster.finish("--", "sh", "-c", "echo out; echo err >&2; exit 3");
    old.array = await cluster.ended(await cluster.submit("--array", "1-2", "--", "echo", "task"));
    old.running = await cluster.submit("--cpus", "1", "--", "sh", "-c", script("running", 42));
    old.unwatched = await cluster.submit("--cpus", "0", "--", "sh", "-c", script("unwatched", 7));
    old.named = await cluster.submit("--cpus", "0", "-o", "named.out", "--", "sh", "-c", script("named", 0));
    old.next = await cluster.submit("--after", `any:${old.running}`, "--", "echo", "next");
    for (const id of [old.running, old.unwatched, old.named]) await cluster.reaches(id, "RUNNING");
    old.pid = Number(await cluster.written("running"));
    const unwatchedPid = Number(await cluster.written("unwatched"));

    await cluster.down();
    cluster.touch("end-unwatched");
    await eventually("a job to end while no agent runs", () => !isAlive(unwatchedPid));
    cluster.options.command = [process.execPath, berthProgram];
    await cluster.up();
  });

  afterAll(async () => {
    try {
      if (oldAgent) await cluster.spawn(["cancel", "--all", "--grace", "0", "--wait"], { timeout: 30_000 });
    } finally {
      oldAgent?.kill();
      await oldAgent;
      await cluster.destroy();
    }
  });

  test("shows ended jobs as before, with their output", async () => {
    const { stdout, stderr, ...status } = old.failed;
    expect(await cluster.status(status.id)).toMatchObject({ ...status, state: "FAILED", exitCode: 3 });
    expect(await cluster.spawn(["logs", status.id])).toMatchObject({ stdout: "out", stderr: "err" });
    expect(await cluster.status(old.array.id)).toMatchObject(old.array);
    expect(await cluster.berth("logs", `${old.array.id}_2`)).toBe("task");
    const listed = (await cluster.json("queue", "--all")).map(({ id }) => id);
    expect(listed).toEqual(expect.arrayContaining([status.id, old.array.id, old.running, old.next]));
  });

  test("has the true end of a job that ended between the two", async () => {
    expect(await cluster.ended(old.unwatched)).toMatchObject({ state: "FAILED", exitCode: 7, attempt: 1 });
    expect(await cluster.berth("logs", old.unwatched)).toBe("before\nafter");
  });

  test("adopts a running job, and then starts the one that waited for it", async () => {
    expect([(await cluster.status(old.running)).state, isAlive(old.pid)]).toEqual(["RUNNING", true]);
    cluster.touch("end-running");
    expect(await cluster.ended(old.running)).toMatchObject({ state: "FAILED", exitCode: 42, attempt: 1 });
    expect(await cluster.written("running")).toBe(String(old.pid));
    expect(await cluster.berth("logs", old.running)).toBe("before\nafter");
    expect((await cluster.ended(old.next)).state).toBe("COMPLETED");
  });

  test("goes on shipping the file that an adopted job writes", async () => {
    cluster.touch("end-named");
    expect((await cluster.ended(old.named)).state).toBe("COMPLETED");
    expect(await cluster.berth("logs", old.named)).toBe("before\nafter");
  });

  describe("with a host that still has the release's agent", () => {
    const there = ["--label", "agent=old"];

    beforeAll(async () => {
      const config = await cluster.join("old", "--no-start", ...there);
      oldAgent = execa(process.execPath, [releaseAgentProgram, "run", "--config", config], { reject: false });
    });

    test("runs a job there", async () => {
      expect(await cluster.finish(...there, "--", "sh", "-c", "echo served; exit 5")).toMatchObject({
        state: "FAILED",
        exitCode: 5,
        stdout: "served",
        placement: [{ host: "old" }],
      });
    });

    test("prints the output of berth run there, and fails if that agent cut it", async () => {
      expect(await cluster.spawn(["run", ...there, "--", "echo", "whole"])).toMatchObject({
        exitCode: 0,
        stdout: "whole",
      });
      const flood = ["run", ...there, "--", "head", "-c", "65M", "/dev/zero"];
      expect(await cluster.spawn(flood, { stdout: "ignore" })).toMatchObject({
        exitCode: 1,
        stderr: expect.stringContaining("passed the cap on what old ships"),
      });
    });

    test("signals a job there, and cancels it", async () => {
      const trapping = `trap "echo USR1 > signalled" USR1; echo $$ > trapping; ${untilExists("never")}`;
      const id = await cluster.submit(...there, "--", "sh", "-c", trapping);
      const pid = Number(await cluster.written("trapping"));
      await cluster.berth("signal", id, "USR1");
      expect(await cluster.written("signalled")).toBe("USR1");
      await cluster.berth("cancel", id);
      expect(await cluster.ended(id)).toMatchObject({ state: "CANCELLED", exitCode: 143 });
      expect(isAlive(pid)).toBe(false);
    });

    test("runs a gang over that host and an upgraded one", async () => {
      const meet = "touch met.$$; until [ $(ls met.* | wc -l) = 2 ]; do sleep 0.05; done; echo met";
      const job = await cluster.finish("--nodes", "2", "--time", "1m", "--", "sh", "-c", meet);
      expect(job.state).toBe("COMPLETED");
      expect(job.placement.map(({ host }) => host)).toContain("old");
      expect(job.stdout.match(/met/g)).toHaveLength(2);
    });
  });
});
