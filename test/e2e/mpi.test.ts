import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseIdList } from "../../shared/id-list.ts";
import { findProgram } from "../../shared/system/find-program.ts";
import { cannotConfine, eventually, isAlive, TestCluster, untilExists } from "../support/cluster.ts";
import { describeUnless, projectRoot } from "../support/requires.ts";

const cpus = parseIdList(/Cpus_allowed_list:\s*(.*)/.exec(readFileSync("/proc/self/status", "utf8"))[1]);
const missing =
  cannotConfine ||
  (cpus.length < 2 && "two agents need two CPUs") ||
  (spawnSync("mpicc", ["--version"]).status !== 0 &&
    "Open MPI is not installed; run .ci/install.d/drivers.sh");

describeUnless(missing)("MPI across two agents", () => {
  const cluster = new TestCluster();
  const gang = ["--mpi", "--nodes", "2", "--cpus", "1"];
  const lines = (text) => text.split("\n").filter(Boolean).sort();

  beforeAll(async () => {
    execFileSync("mpicc", [
      join(projectRoot, "test/edge-agent/drivers/fixtures/allreduce.c"),
      "-o",
      join(cluster.work, "allreduce"),
    ]);
    // It stands between the agent and the real mpirun, to count the TERMs that it passes on.
    const mpirun = join(cluster.root, "mpirun");
    const script = [
      "#!/bin/sh",
      `[ -n "$COUNT_TERMS" ] || exec ${findProgram("mpirun")} "$@"`,
      `${findProgram("mpirun")} "$@" & real=$!`,
      `trap 'echo TERM >>"$COUNT_TERMS"; kill $real' TERM`,
      "while kill -0 $real 2>/dev/null; do wait $real; done",
      untilExists('"$COUNT_TERMS.end"'),
    ];
    writeFileSync(mpirun, script.join("\n"), { mode: 0o755 });
    const settings = { host: { address: "127.0.0.1" }, mpi: { mpirun } };
    await cluster.up("--cpus", `${cpus[0]}`, "--mem", "2G", settings);
    await cluster.join("second", "--cpus", `${cpus[1]}`, "--mem", "2G", settings);
  }, 120_000);
  afterAll(() => cluster.destroy());

  test("an all-reduce runs with each rank on its member's CPU, and the job's variables", async () => {
    const { state, stdout, placement } = await cluster.finish(
      ...gang,
      "--env",
      "GREETING=a b",
      "--",
      "./allreduce",
    );
    expect(state).toBe("COMPLETED");
    expect(lines(stdout)).toEqual(
      placement.map(({ cpus }, rank) => `rank=${rank} size=2 sum=3 cpu=${cpus[0]} arg= greeting=a b`),
    );
  });

  test("two programs, each with its count, share memory within each member", async () => {
    const programs = [
      "--ranks",
      "1",
      "--mpi-program",
      "3:./allreduce worker",
      "--mpi-option",
      "--oversubscribe",
    ];
    const { state, stdout } = await cluster.finish(...gang, ...programs, "--", "./allreduce", "leader");
    expect(lines(stdout).map((line) => /sum=(\d+).*arg=(\w+)/.exec(line).slice(1).join(" "))).toEqual([
      "10 leader",
      ...Array(3).fill("10 worker"),
    ]);
    expect(state).toBe("COMPLETED");
  });

  test("on one host, arguments that mpirun would act on arrive as typed", async () => {
    const words = [":", "-np", "9", "--mca", "a", "b", "-am", "x", "", "$(id) 'q\"", "x\ny"];
    const { stdout, stderr } = await cluster.finish("--mpi", "--", "printf", "[%s]", ...words);
    expect([stdout, stderr]).toEqual([words.map((word) => `[${word}]`).join(""), ""]);
  });

  test("every rank has the variables that a shell cannot export", async () => {
    const { stdout } = await cluster.finish(
      ...gang,
      "--env",
      "my.setting=a b",
      "--",
      "printenv",
      "my.setting",
    );
    expect(lines(stdout)).toEqual(["a b", "a b"]);
  });

  test("ranks that open their streams again lose nothing", async () => {
    const script = "echo a; echo b >/dev/stderr; echo c >/dev/stdout";
    const { stdout } = await cluster.finish(...gang, "--output", "ranks.out", "--", "sh", "-c", script);
    expect(lines(stdout).join("")).toBe("aabbcc");
    expect(lines(readFileSync(join(cluster.work, "ranks.out"), "utf8").trim()).join("")).toBe("aabbcc");
  });

  test("a remote rank's exit status is the job's", async () => {
    const job = await cluster.finish(...gang, "--", "sh", "-c", "exit $((OMPI_COMM_WORLD_RANK * 7))");
    expect(job).toMatchObject({ state: "FAILED", exitCode: 7 });
  });

  test("a kill for memory beneath a remote rank fails the job, though every rank exits 0", async () => {
    const rank = "head -c $((OMPI_COMM_WORLD_RANK * 300))M /dev/zero | tail | wc -c";
    const job = await cluster.finish(...gang, "--mem", "150M", "--", "sh", "-c", rank);
    expect(job).toMatchObject({ state: "OUT_OF_MEMORY", exitCode: 0 });
  });

  test("with --grace, every host's ranks get longer than mpirun would give them", async () => {
    const rank = `trap 'sleep 4; echo yes >saved$OMPI_COMM_WORLD_RANK; exit 0' TERM; echo yes >up$OMPI_COMM_WORLD_RANK; ${untilExists("never")}`;
    const id = await cluster.submit(...gang, "--grace", "10m", "--", "sh", "-c", rank);
    await Promise.all([cluster.written("up0"), cluster.written("up1")]);
    await cluster.berth("cancel", id);
    expect((await cluster.ended(id)).state).toBe("CANCELLED");
    expect(["saved0", "saved1"].map((name) => existsSync(join(cluster.work, name)))).toEqual([true, true]);
  });

  test("a remote daemon that cannot start fails the job", async () => {
    const job = await cluster.finish(
      ...gang,
      "--env",
      "OMPI_MCA_orte_launch_agent=no-such-orted",
      "--",
      "true",
    );
    expect(job.state).toBe("FAILED");
  });

  test("each host reports its mpirun's version", async () => {
    expect((await cluster.berth("hosts")).match(/mpi \(mpirun \(Open MPI\) \d/g)).toHaveLength(2);
  });

  test("an option that fights the placement is refused before anything is sent", async () => {
    const { exitCode, stderr } = await cluster.spawn([
      "submit",
      "--mpi",
      "--mpi-option",
      "-np 4",
      "--",
      "true",
    ]);
    expect([exitCode, stderr]).toEqual([2, expect.stringContaining("--ranks")]);
  });

  test("ranks have their grace period at a time limit that passes while an agent is down", async () => {
    const file = (name) => `${name}$OMPI_COMM_WORLD_RANK`;
    const rank = `trap 'sleep 3; echo saved >${file("graced")}; exit' TERM; echo up >${file("timed")}; ${untilExists("never")}`;
    const id = await cluster.submit(...gang, "--time", "6s", "--", "sh", "-c", rank);
    await Promise.all(["timed0", "timed1"].map((name) => cluster.written(name)));
    const { placement } = await cluster.reaches(id, "RUNNING");
    await cluster.killAgent(placement[0].host);
    expect(await Promise.all(["graced0", "graced1"].map((name) => cluster.written(name)))).toEqual([
      "saved",
      "saved",
    ]);
    await cluster.up();
    expect((await cluster.ended(id)).state).toBe("TIMEOUT");
  }, 120_000);

  test("mpirun gets one TERM though its agent restarts, and the ranks and their shared memory go", async () => {
    const rank = `echo $$ $BERTH_MPI_SCRATCH >rank$OMPI_COMM_WORLD_RANK; trap 'echo TERM >>term$OMPI_COMM_WORLD_RANK; exit' TERM; ${untilExists("never")}`;
    const id = await cluster.submit(...gang, "--env", "COUNT_TERMS=terms", "--", "sh", "-c", rank);
    const ranks = [(await cluster.written("rank0")).split(" "), (await cluster.written("rank1")).split(" ")];
    const { placement } = await cluster.reaches(id, "RUNNING");
    await cluster.berth("cancel", "--grace", "10m", id);
    await cluster.written("terms");
    await cluster.killAgent(placement[0].host);
    await cluster.up();
    await eventually("the ranks to end", () => ranks.every(([pid]) => !isAlive(Number(pid))));
    // The restarted agent has acted on its journal by the time it answers this.
    await cluster.finish("--cpus", "0", "--host", placement[0].host, "--", "true");
    cluster.touch("terms.end");
    expect((await cluster.ended(id)).state).toBe("CANCELLED");
    expect(await Promise.all(["terms", "term0", "term1"].map((name) => cluster.written(name)))).toEqual([
      "TERM",
      "TERM",
      "TERM",
    ]);
    await eventually("shared memory to be removed", () => ranks.every(([, scratch]) => !existsSync(scratch)));
  }, 120_000);
});
