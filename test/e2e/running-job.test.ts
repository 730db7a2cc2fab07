import { readFileSync } from "node:fs";
import { join } from "node:path";
import { MiB } from "../../shared/units.ts";
import { cannotConfine, eventually, isAlive, TestCluster } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";

const cpusOf = (pid) => /Cpus_allowed_list:\s+(\S+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1];

describeUnless(cannotConfine)("a running job, through the CLI", () => {
  const cluster = new TestCluster();
  const prologue = {
    command: ["sh", "-c", '[ "$BERTH_JOB_NAME" != refused ] || { echo no scratch >&2; exit 1; }'],
  };
  /** Submits a script, and waits until it has written its pid. */
  async function begin(name, flags, script = "exec sleep 600") {
    const id = await cluster.submit(
      ...flags,
      "--",
      "sh",
      "-c",
      `trap 'exit 9' USR1; echo $$ >${name}; ${script}`,
    );
    return { id, pid: Number(await cluster.written(name)) };
  }
  const cancel = async (...ids) => {
    await cluster.berth("cancel", ...ids);
    await cluster.spawn(["wait", ...ids]);
  };
  beforeAll(() => cluster.up({ cpus: { offer: "0-1" }, jobs: { prologue }, usage: { interval: "500ms" } }));
  afterAll(() => cluster.destroy());

  test("lends its CPUs while suspended; resume waits for them, and pins it again", async () => {
    const lender = await begin("lender", ["--cpus", "1"]);
    const own = cpusOf(lender.pid);
    const neighbour = await begin("neighbour", ["--cpus", "1"]);
    const other = cpusOf(neighbour.pid);
    await cluster.berth("suspend", lender.id);
    const borrower = await begin("borrower", ["--cpus", "1"]);
    expect(cpusOf(borrower.pid)).toBe(own);
    await cluster.spawn(["resume", lender.id]);
    expect((await cluster.status(lender.id)).state).toBe("SUSPENDED");
    await cancel(neighbour.id);
    const { placement } = await cluster.reaches(lender.id, "RUNNING");
    expect([cpusOf(lender.pid), String(placement[0].cpus)]).toEqual([other, other]);
    await cancel(lender.id, borrower.id);
  });

  test("shows its usage, grows, and is not shrunk below what it uses", async () => {
    const hold = `exec perl -e '$x .= "x" x 1e6 for 1..40; sleep 600'`;
    const { id, pid } = await begin("resized", ["--cpus", "1", "--mem", "128M"], hold);
    await eventually("live usage", async () => (await cluster.status(id)).usage.memoryBytes > 38 * MiB);
    await cluster.berth("resize", id, "--cpus", "2", "--mem", "256M");
    await eventually("both CPUs", () => cpusOf(pid) === "0-1");
    const refused = await cluster.spawn(["resize", id, "--mem", "16M"]);
    expect(refused.exitCode).not.toBe(0);
    expect(refused.stderr).toMatch(/16 ?M/);
    expect(await cluster.status(id)).toMatchObject({
      state: "RUNNING",
      placement: [{ memoryBytes: 256 * MiB }],
    });
    await cancel(id);
  });

  test("takes a signal", async () => {
    const { id } = await begin("signalled", ["--cpus", "0"], "while :; do sleep 1; done");
    await cluster.berth("signal", id, "USR1");
    expect(await cluster.ended(id)).toMatchObject({ state: "FAILED", exitCode: 9 });
  });

  test("runs steps under its rlimits until one fails, into the file it named and the logs alike", async () => {
    const steps = ["ulimit -n", "exit 3", "echo never"].flatMap((line) => ["--step", line]);
    const job = await cluster.finish(
      "--shell",
      ...steps,
      "--rlimit",
      "nofile=99",
      "--output",
      "steps-%j.out",
    );
    expect(job).toMatchObject({
      state: "FAILED",
      exitCode: 3,
      stdout: "99",
      reason: expect.stringMatching(/step 2 of 3/),
    });
    expect(readFileSync(join(cluster.work, `steps-${job.id}.out`), "utf8")).toBe("99\n");
  });

  test("is held, with the cause, when the host's prologue keeps failing", async () => {
    const id = await cluster.submit("--name", "refused", "--", "true");
    expect((await cluster.reaches(id, "HELD")).reason).toMatch(/prologue.*no scratch/);
    await cancel(id);
  });

  test("that ignores TERM is killed after its grace, with all the tasks of its array", async () => {
    const script = "trap '' TERM; echo $$ >task-$BERTH_ARRAY_INDEX; exec sleep 600";
    const id = await cluster.submit(
      "--array",
      "0-19",
      "--cpus",
      "0",
      "--grace",
      "1s",
      "--",
      "sh",
      "-c",
      script,
    );
    const pids = await Promise.all(
      Array.from({ length: 20 }, (_, index) => cluster.written(`task-${index}`)),
    );
    await cancel(id);
    expect(await cluster.status(`${id}_19`)).toMatchObject({ state: "CANCELLED", exitCode: 137 });
    expect(pids.map(Number).filter(isAlive)).toEqual([]);
  });
});
