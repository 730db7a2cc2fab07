import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { agentProgram, eventually, isAlive, TestCluster, untilExists } from "../support/cluster.ts";

let cluster;
beforeEach(() => {
  cluster = new TestCluster();
});
afterEach(() => cluster.destroy());

const localStatus = () => cluster.json("local", "status");
const processesOf = ({ pid, hosts }) => [pid, ...hosts.map((host) => host.pid)];

describe("berth local", () => {
  test("two ups at once give one ready cluster, private to its owner, and down ends it", async () => {
    const ups = await Promise.all([1, 2].map(() => cluster.spawn(["local", "up", "--detach"])));
    expect(ups.map(({ exitCode }) => exitCode)).toEqual([0, 0]);
    expect(ups.filter(({ stderr }) => stderr.includes("already up"))).toHaveLength(1);
    const status = await localStatus();
    expect(status).toMatchObject({ running: true, deadLetters: 0, hosts: [{ state: "READY", jobs: 0 }] });

    const keyFiles = readdirSync(cluster.home, { recursive: true }).filter((path) =>
      /(cluster|state)\.json$/.test(path),
    );
    expect(keyFiles).toHaveLength(3);
    for (const path of ["", "local", ...keyFiles])
      expect(statSync(join(cluster.home, path)).mode & 0o077).toBe(0);

    await cluster.down();
    expect(processesOf(status).filter(isAlive)).toEqual([]);
    expect(await cluster.spawn(["local", "status"])).toMatchObject({
      exitCode: 1,
      stdout: expect.stringMatching(/^stopped/),
    });
    await cluster.down();
  });

  test("up without --detach stops at Ctrl-C", async () => {
    const up = cluster.spawn(["local", "up"]);
    const status = await eventually("the host", async () => {
      const found = await localStatus();
      return found.hosts[0]?.state === "READY" && found;
    });
    up.kill("SIGINT");
    expect((await up).exitCode).toBe(0);
    expect(processesOf(status).filter(isAlive)).toEqual([]);
  });

  test("join --no-start gives a config that an agent started by hand runs jobs with", async () => {
    await cluster.up("--no-host");
    const config = await cluster.berth("local", "join", "by-hand", "--pool", "spare", "--no-start");
    const agent = execa(process.execPath, [agentProgram, "run", "--config", config], { reject: false });
    try {
      const job = await cluster.finish("--pool", "spare", "--", "echo", "hi");
      expect(job).toMatchObject({ stdout: "hi", pool: "spare", placement: [{ host: "by-hand" }] });
    } finally {
      agent.kill();
      await agent;
    }
  });

  test("a cluster whose files are deleted stops", async () => {
    await cluster.up();
    const [status, cgroups] = [await localStatus(), cluster.cgroups()];
    await cluster.finish("--", "sleep", "2");
    rmSync(cluster.home, { recursive: true, maxRetries: 5 });
    await eventually("the cluster to stop", () => !processesOf(status).some(isAlive));
    expect(cgroups.filter(existsSync)).toEqual([]);
  });

  test.each([
    [["up", "-d", "--tick", "5"], /--tick: .*no unit/],
    [["up", "-d", "--cpus", "x"], /--cpus: /],
    [["up", "-d", "--label", "gpu"], /NAME=VALUE/],
    [["join", "../x"], /must be 1 to 128 letters/],
    [["join", "second"], /berth local up --detach/],
  ])("%j is a usage error that starts nothing", async (args, message) => {
    expect(await cluster.spawn(["local", ...args])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(message),
    });
    expect(existsSync(cluster.home)).toBe(false);
  });

  test("a home that cannot be made is a usage error", async () => {
    const options = { env: { BERTH_HOME: "/proc/no/home" }, timeout: 45_000, killSignal: "SIGKILL" };
    const { exitCode, stderr } = await cluster.spawn(["run", "--", "true"], options);
    expect([exitCode, stderr]).toEqual([2, expect.stringContaining("set BERTH_HOME")]);
  });

  test("leaves alone a home that names another cluster, or a newer format", async () => {
    const up = () => cluster.spawn(["local", "up", "--detach"]);
    const queues = "http://127.0.0.1:9/1/q";
    const other = { version: 1, region: "r", bus: "b", table: "t", logBucket: "l", tenant: "t" };
    const text = JSON.stringify({ ...other, reportsQueueUrl: queues, hostQueueUrlPrefix: queues });
    mkdirSync(cluster.home);
    writeFileSync(join(cluster.home, "cluster.json"), text);
    expect(await up()).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("names another cluster"),
    });
    writeFileSync(join(cluster.home, "local/state.json"), '{"version": 2}');
    expect(await up()).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("upgrade Berth") });
    expect(readFileSync(join(cluster.home, "cluster.json"), "utf8")).toBe(text);
  });
});

describe("berth run with no cluster", () => {
  const run = (name) =>
    cluster.spawn([
      "run",
      "--cpus",
      "0",
      "--",
      "sh",
      "-c",
      `echo > ${name}; ${untilExists(`end-${name}`)}; echo ${name}`,
    ]);

  test("starts one, which the last of two overlapping runs stops", async () => {
    const [first, second] = [run("a"), run("b")];
    await eventually("both jobs", () => ["a", "b"].every((name) => existsSync(join(cluster.work, name))));
    const status = await localStatus();
    cluster.touch("end-a");
    expect(await first).toMatchObject({ exitCode: 0, stdout: "a" });
    expect((await localStatus()).running).toBe(true);
    cluster.touch("end-b");
    expect(await second).toMatchObject({ exitCode: 0, stdout: "b" });
    expect(processesOf(status).filter(isAlive)).toEqual([]);
    expect(cluster.cgroups()).toEqual([]);
  });

  test("takes no notice of the user's AWS settings and proxies", async () => {
    const closed = "http://127.0.0.1:9";
    const env = {
      HTTP_PROXY: closed,
      HTTPS_PROXY: closed,
      AWS_PROFILE: "none",
      AWS_USE_FIPS_ENDPOINT: "true",
    };
    expect(await cluster.spawn(["run", "--", "echo", "hi"], { env })).toMatchObject({
      exitCode: 0,
      stdout: "hi",
      stderr: expect.stringContaining("a private one was started on this machine"),
    });
  });

  test("that is killed leaves a cluster that stops once the job has ended", async () => {
    const killed = run("a");
    await eventually("the job", () => existsSync(join(cluster.work, "a")));
    const status = await localStatus();
    killed.kill("SIGKILL");
    await killed;
    cluster.touch("end-a");
    await eventually("the cluster to stop", () => !processesOf(status).some(isAlive));
    expect(cluster.cgroups()).toEqual([]);
  });
});
