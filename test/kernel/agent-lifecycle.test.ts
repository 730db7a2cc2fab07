import { spawn } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { execa } from "execa";
import { listProcesses, readProcFile, readStat } from "../../shared/system/proc.ts";
import { MiB } from "../../shared/units.ts";
import { runCommand } from "../support/agent-commands.ts";
import { AgentRig, NOBODY, sh } from "../support/agent-rig.ts";
import { agentProgram, cannotConfine, cgroupsNamed, isAlive } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";

const hold = (megabytes) =>
  `perl -e '$|=1; $x .= "x" x 1e6 for 1..${megabytes}; print "full\\n"; sleep shift'`;
const untilFile = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;
const allowedCpus = (pid) =>
  /Cpus_allowed_list:\s+(\S+)/.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))[1];
const spareOf = (server) =>
  listProcesses().find(
    ({ pid, parentPid }) =>
      parentPid === server && readProcFile(pid, "cmdline")?.includes("berth-fork-server"),
  )?.pid;

describeUnless(cannotConfine)("a running job", () => {
  const rig = new AgentRig({ usage: { interval: "200ms" } });
  beforeAll(() => rig.up());
  afterAll(() => rig.destroy());

  test.each(["server", "spare"])("and the next one are unharmed if the fork %s is killed", async (victim) => {
    await rig.run(victim, { command: sh(`echo $PPID; ${untilFile(victim)}; exit 3`) });
    const server = readStat(Number(await rig.said(victim))).parentPid;
    const spare = await rig.until("a spare", () => spareOf(server));
    process.kill({ server, spare }[victim], "SIGKILL");
    await rig.until("both to end", () => !isAlive(server) && !isAlive(spare));
    expect(await rig.finish(`after-${victim}`, { command: ["echo", "ran"] })).toMatchObject({
      stdout: "ran\n",
    });
    fs.writeFileSync(join(rig.work, victim), "");
    expect(await rig.ended(victim)).toMatchObject({ cause: "exited", exitCode: 3 });
  });

  test("is out of memory only if the kernel killed it", async () => {
    const allocation = { memoryBytes: 32 * MiB, swapBytes: 0 };
    const [killed, own, cached, child] = await Promise.all(
      [
        `exec ${hold(200)} 0`,
        "exit 137",
        "head -c 80M /dev/zero >big; rm big; exit 1",
        `${hold(200)} 0; true`,
      ].map((script, index) => rig.finish(`memory-${index}`, { command: sh(script) }, { allocation })),
    );
    expect(killed).toMatchObject({ cause: "out-of-memory", exitCode: 137 });
    expect(killed.stderr).toMatch(/^berth: job memory-0 ran out of memory \(limit 32 ?M.*peak .*\n$/);
    expect(own).toMatchObject({ cause: "exited", exitCode: 137, stderr: "" });
    expect(cached).toMatchObject({ cause: "exited", exitCode: 1, stderr: "" });
    const reason = expect.stringMatching(/killed 1 process/);
    expect(child).toMatchObject({ cause: "out-of-memory", exitCode: 0, reason });

    const pipe = sh("head -c 200M /dev/zero | tail | wc -c");
    const ends = await Promise.all(
      [
        { steps: [pipe, ["true"]] },
        { script: { text: pipe[2] } },
        { command: pipe, allowOomKills: true },
      ].map((spec, index) => rig.finish(`pipe-${index}`, spec, { allocation })),
    );
    expect(ends.map(({ cause, exitCode }) => `${cause} ${exitCode}`)).toEqual([
      "out-of-memory 137",
      "out-of-memory 0",
      "exited 0",
    ]);
  });

  test("ends at its time limit with no network, and says so in the file it named", async () => {
    await rig.run("late", { command: sh("echo $$; exec sleep 600"), output: "late.out" });
    const pid = await rig.said("late");
    await rig.run("late", { timeLimitMs: Date.now() - rig.latest("late").startedAt + 1500 });
    rig.services.cut.add("sqs");
    await rig.until("the job to die", () => !isAlive(Number(pid)));
    rig.services.cut.clear();
    expect(await rig.ended("late")).toMatchObject({ cause: "timeout", exitCode: 143 });
    expect(fs.readFileSync(join(rig.work, "late.out"), "utf8")).toMatch(/berth: job late hit its time limit/);
  });

  test("leaves nothing when stopped, though it forks, calls setsid and ignores TERM", async () => {
    const script = "trap '' TERM; (setsid sleep 600 & echo $!); while :; do (sleep 600 &); sleep 0.01; done";
    await rig.run("stubborn", { command: sh(script) });
    const daemon = Number(await rig.said("stubborn"));
    expect(await rig.stop("stubborn", 200)).toMatchObject({ cause: "stopped", exitCode: 137 });
    expect([isAlive(daemon), rig.cgroupsOf("stubborn")]).toEqual([false, []]);
  });

  test("is held to its process limit, and told so", async () => {
    const { stderr } = await rig.finish("forks", { command: sh("while :; do sleep 600 & done"), pids: 20 });
    expect(stderr).toMatch(/berth: job forks hit its process limit of 20/);
  });

  test("keeps its exit status though it signals its whole group", async () => {
    expect(await rig.finish("group", { command: sh("kill -KILL 0") })).toMatchObject({
      cause: "exited",
      exitCode: 137,
    });
  });

  test("gets a signal, INT included", async () => {
    await rig.run("signalled", { command: sh("trap 'exit 5' INT; echo up; while :; do sleep 1; done") });
    await rig.said("signalled");
    await rig.run("signalled", {}, { signals: [{ seq: 2, signal: "INT" }] });
    expect(await rig.ended("signalled")).toMatchObject({ cause: "exited", exitCode: 5 });
  });

  test("lends its CPU while suspended, resumes on another, and gets its grace if stopped frozen", async () => {
    const [first, second] = rig.cpus.map((id) => ({ cpus: [id] }));
    const script = "trap 'echo bye; exit 7' TERM; echo $$; while :; do sleep 0.05; done";
    await rig.run("shares", { command: sh("echo $$; exec sleep 600") });
    await rig.run("lender", { command: sh(script) }, { allocation: first });
    const [pid, sharer] = [await rig.said("lender"), await rig.said("shares")];
    expect(allowedCpus(sharer).split(/[-,]/)[0]).toBe(String(second.cpus));
    expect(await rig.finish("clash", {}, { allocation: first })).toMatchObject({ failure: "host" });

    expect((await rig.run("lender", {}, { suspended: true })).phase).toBe("suspended");
    expect(allowedCpus(sharer).split(/[-,]/)[0]).toBe(String(first.cpus));
    await rig.run("borrower", { command: ["sleep", "600"] }, { allocation: first });
    expect(await rig.run("lender", {}, { suspended: false })).toMatchObject({
      phase: "suspended",
      refusal: expect.stringMatching(/holds CPU/),
    });
    expect(await rig.run("lender", {}, { allocation: second })).toMatchObject({
      phase: "running",
      refusal: null,
    });
    expect(allowedCpus(pid)).toBe(String(second.cpus));

    await rig.run("lender", {}, { suspended: true });
    expect(await rig.stop("lender", 30_000)).toMatchObject({ exitCode: 7, stdout: `${pid}\nbye\n` });
    await rig.stop("borrower");
  });

  test("reports live usage, and is not shrunk below it", async () => {
    const sized = (mebibytes) => ({ allocation: { memoryBytes: mebibytes * MiB, swapBytes: 0 } });
    await rig.run("resized", { command: sh(`${hold(40)} 600`) }, sized(200));
    await rig.said("resized");
    const { usage } = await rig.reported("resized", (report) => report.usage.memoryBytes > 38 * MiB);
    expect(usage.cpuSeconds).toBeGreaterThan(0);
    expect(await rig.run("resized", {}, sized(16))).toMatchObject({
      phase: "running",
      refusal: expect.any(String),
    });
    expect((await rig.run("resized", {}, sized(128))).refusal).toBeNull();
    expect(fs.readFileSync(rig.jobFile("resized", "env"), "utf8")).toContain(`MEMORY_BYTES='${128 * MiB}'`);
    expect(await rig.stop("resized", 5000)).toMatchObject({ usage: { oomKills: 0 } });
  });

  test("takes in its user's part of a session with attach, and nothing else", async () => {
    await rig.run("login", { command: ["sleep", "600"], rlimits: { nofile: { soft: 77, hard: 77 } } });
    const as = (uid, more = "") =>
      `${more} setpriv --reuid ${uid} --regid ${uid} --clear-groups sleep 600 & echo $!`;
    const script = [as(NOBODY), as(NOBODY), as(1), as(NOBODY, "setsid"), "wait"].join("; ");
    const leader = spawn("sh", ["-c", script], { detached: true, stdio: ["ignore", "pipe", "ignore"] });
    const pids = [];
    for await (const line of createInterface(leader.stdout)) if (pids.push(Number(line)) === 4) break;
    await rig.until("all to sleep", () => pids.every((pid) => readStat(pid).name === "sleep"));
    const [own, sibling, other] = pids.map((pid) => ({ pid }));
    const attach = (job, { pid }) =>
      execa(process.execPath, [agentProgram, "attach", job, String(pid), "-c", rig.config], {
        reject: false,
      });
    try {
      expect(await attach("login", other)).toMatchObject({
        exitCode: 2,
        stderr: expect.stringMatching(/belongs to uid 1,/),
      });
      expect((await attach("absent", own)).stderr).toMatch(/"absent" is not running on this host/);
      expect(await attach("login", own)).toMatchObject({
        exitCode: 0,
        stdout: expect.stringContaining("with 1 more"),
      });
      for (const { pid } of [own, sibling])
        expect(fs.readFileSync(`/proc/${pid}/limits`, "utf8")).toMatch(/open files\s+77\s+77/);
      await rig.stop("login");
      expect([...pids, leader.pid].map(isAlive)).toEqual([false, false, true, true, true]);
    } finally {
      for (const pid of pids.filter(isAlive)) process.kill(pid, "SIGKILL");
    }
  });
});

describeUnless(cannotConfine)("an agent that is killed", () => {
  const rig = new AgentRig();
  const touch = (name) => fs.writeFileSync(join(rig.work, name), "");
  beforeAll(() => rig.up());
  afterAll(() => rig.destroy());

  test("adopts its jobs, with their exit statuses and all their output", async () => {
    const job = (name, code) => ({ command: sh(`echo $PPID; ${untilFile(name)}; echo end; exit ${code}`) });
    await Promise.all([
      rig.run("meanwhile", job("a", 3)),
      rig.run("after", { ...job("b", 4), output: "after.out" }),
    ]);
    const launchers = [await rig.said("meanwhile"), await rig.said("after")];
    await rig.kill();
    touch("a");
    await rig.until("the launcher to end", () => !isAlive(Number(launchers[0])));
    await rig.start();
    rig.send(runCommand("meanwhile", { spec: job("a", 3) }));
    touch("b");
    expect(await rig.ended("meanwhile")).toMatchObject({ exitCode: 3, stdout: `${launchers[0]}\nend\n` });
    expect(await rig.ended("after")).toMatchObject({ exitCode: 4, stdout: `${launchers[1]}\nend\n` });
  });

  test("leaves no fork server or spare launcher behind", async () => {
    await rig.run("served", { command: sh(`echo $PPID; ${untilFile("served")}`) });
    const launcher = Number(await rig.said("served"));
    const server = readStat(launcher).parentPid;
    const spare = await rig.until("a spare", () => spareOf(server));
    await rig.kill();
    await rig.until("both to end", () => !isAlive(server) && !isAlive(spare));
    await rig.start();
    touch("served");
    expect(await rig.ended("served")).toMatchObject({ exitCode: 0 });
  });

  test("in the middle of many starts runs each job once", async () => {
    const ids = Array.from({ length: 30 }, (_, index) => `burst-${index}`);
    const spec = { chdir: rig.work, command: sh("echo $BERTH_JOB_ID >>ran") };
    const sendAll = () => rig.send(...ids.map((id) => runCommand(id, { spec })));
    sendAll();
    while (!fs.existsSync(join(rig.work, "ran"))) await new Promise(setImmediate);
    await rig.kill();
    await rig.start();
    sendAll();
    for (const id of ids) expect(await rig.ended(id)).toMatchObject({ cause: "exited", exitCode: 0 });
    expect(fs.readFileSync(join(rig.work, "ran"), "utf8").trim().split("\n").sort()).toEqual(ids.toSorted());
  });

  test("never takes a stranger with a reused pid for its job", async () => {
    await rig.run("reused", { command: sh("echo $$ $PPID; exec sleep 600") });
    const [main, launcher] = (await rig.said("reused")).split(" ").map(Number);
    await rig.kill();
    for (const pid of [launcher, main]) process.kill(pid, "SIGKILL");
    const stranger = spawn("sleep", ["600"], { uid: NOBODY, stdio: "ignore" });
    try {
      const record = fs.readFileSync(rig.jobFile("reused", "launch"), "utf8");
      const pids = /(?<=^@(launcher|started) )\d+/gm;
      fs.writeFileSync(rig.jobFile("reused", "launch"), record.replace(pids, stranger.pid));
      await rig.start();
      expect(await rig.ended("reused")).toMatchObject({ cause: "lost", exitCode: null });
      expect(readStat(stranger.pid).state).toBe("S");
    } finally {
      stranger.kill("SIGKILL");
    }
  });

  test("ships output that the bucket could not take before", async () => {
    rig.services.cut.add("s3");
    expect(await rig.finish("unshipped", { command: ["echo", "kept"] })).toMatchObject({
      exitCode: 0,
      output: null,
    });
    await rig.kill();
    rig.services.cut.clear();
    await rig.start();
    expect(await rig.said("unshipped")).toBe("kept");
  });

  test("and loses its journal kills the orphans, and says that they are lost", async () => {
    await rig.run("orphan", { command: sh("echo $$; exec sleep 600") });
    const [pid, { incarnation }] = [Number(await rig.said("orphan")), rig.profile];
    await rig.kill();
    fs.rmSync(join(rig.stateDir, "journal"), { recursive: true });
    await rig.start();
    rig.send(runCommand("orphan", { incarnation }));
    expect(await rig.ended("orphan")).toMatchObject({ cause: "lost", exitCode: null });
    expect([isAlive(pid), rig.cgroupsOf("orphan")]).toEqual([false, []]);
  });

  test("is the only one on its state directory, and leaves no cgroup when it stops", async () => {
    const second = await execa(process.execPath, [agentProgram, "run", "-c", rig.config], { reject: false });
    expect(second).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("another agent is using") });
    await rig.kill("SIGTERM");
    expect([rig.process.exitCode, cgroupsNamed(rig.prefix)]).toEqual([0, []]);
  });
});
