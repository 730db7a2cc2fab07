import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { BerthClient } from "../../client/client.ts";
import { readStat } from "../../shared/system/proc.ts";
import { MiB } from "../../shared/units.ts";
import { cannotConfine, eventually, isAlive, untilExists } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";
import { SlurmCluster } from "../support/slurm-cluster.ts";

describeUnless(cannotConfine)("steps on two hosts", () => {
  const cluster = new SlurmCluster();
  let client;
  let jobs = 0;

  beforeAll(async () => {
    await cluster.start();
    client = BerthClient.connect({ home: cluster.home });
  }, 120_000);
  afterAll(async () => {
    client?.close();
    await cluster.destroy();
  });

  /** Submits a bash script. Gives the job's number, and a function that waits for its end and gives its output. */
  async function submit(flags, script) {
    const name = `job-${++jobs}`;
    writeFileSync(join(cluster.work, name), `#!/bin/bash\n${script}\n`);
    const { stdout: id, stderr } = await cluster.sh(`sbatch --parsable -o ${name}.out ${flags} ${name}`);
    expect(stderr).toBe("");
    const ended = async () => {
      const { state } = await client.wait(id);
      return {
        state,
        lines: readFileSync(join(cluster.work, `${name}.out`), "utf8")
          .trimEnd()
          .split("\n"),
      };
    };
    return { id, ended };
  }
  async function run(flags, script) {
    const { id, ended } = await submit(flags, script);
    return { id, ...(await ended()) };
  }
  const pidIn = async (name) => Number(await cluster.written(name));
  const untilGone = (pid) => eventually(`process ${pid} to end`, () => !isAlive(pid));
  /** A task's parent is its shepherd, then comes the starter, and then the helper. */
  const helperOf = (task) => readStat(readStat(readStat(task).parentPid).parentPid).parentPid;
  const summaries = async (id) =>
    (await client.steps(id)).map(({ state, exitCode }) => `${state} ${exitCode}`);

  test("tasks run in their member's cgroup, and each step is recorded though another has failed", async () => {
    const { id, state, lines } = await run(
      "-N2 -n2",
      `srun -l sh -c 'echo $BERTH_HOST $(grep -o "job[.].*[.]1[.][01]$" /proc/self/cgroup | uniq | sed "s/.*[.]//") >/dev/stderr' 2>&1 | sort
      srun -Q -N1 -n1 -w right sh -c 'exit 3' 2>/dev/null; echo $?
      srun -N1 -n1 -w right echo still there`,
    );
    expect({ state, lines }).toEqual({
      state: "COMPLETED",
      lines: ["0: left 0", "1: right 1", "3", "still there"],
    });
    expect(await client.steps(id)).toMatchObject([
      { number: 0, name: "sh", state: "COMPLETED", hosts: ["left", "right"], tasks: 2 },
      { number: 1, state: "FAILED", exitCode: 3, hosts: ["right"] },
      { number: 2, name: "echo", state: "COMPLETED", usage: { cpuSeconds: expect.any(Number) } },
    ]);
  });

  test("a job of another user runs its tasks as that user, who cannot trace the helper", async () => {
    const directory = join(cluster.root, "open");
    mkdirSync(directory);
    chmodSync(cluster.root, 0o711);
    chmodSync(directory, 0o777);
    const script = `umask 027; ulimit -Sn 99
      srun -N2 -o 'out.%t' sh -c 'echo $(id -un) $(umask) $(ulimit -Sn) $(ulimit -Hn)'; cat out.0 out.1; stat -c '%U %a' out.1
      helper=$(srun -N1 -n1 sh -c 'cut -d" " -f4 /proc/$(cut -d" " -f4 /proc/$PPID/stat)/stat')
      ps -o user= $helper; cat /proc/$helper/environ 2>&1 | grep -o "Permission denied"`;
    writeFileSync(join(directory, "script"), `#!/bin/sh\n${script}\n`);
    const flags = ["--user", "nobody", "--nodes", "2", "--rlimit", "nofile=500", "--chdir", directory];
    const { stdout, stderr } = await cluster.finish(...flags, join(directory, "script"));
    expect([stderr, ...stdout.split("\n")]).toEqual([
      ...["", "nobody 0027 99 500", "nobody 0027 99 500", "nobody 640", "nobody", "Permission denied"],
    ]);
  });

  test("any bytes reach a task unchanged, whatever the caller's variables tell Perl", async () => {
    const { lines } = await run(
      "-N2 -n2",
      `greet() { echo hello; }; export -f greet
      export ODD=$'\\xff"\\\\\\n\\xc3\\xa9' PERL5OPT=-Mmissing PERL_UNICODE=SDA LANG=xx_XX.none
      srun -N1 -n1 -w right bash -c 'greet; printf "%s|%s|%s" "$ODD" "$0" "$1" | od -An -tx1; echo $PERL5OPT \${PERL_BADLANG-unset}' $'\\xfe' ''
      head -c 40M /dev/urandom >random
      srun -N1 -n1 -w right cat <random | cmp - random && echo same`,
    );
    expect(lines).toEqual(["hello", " ff 22 5c 0a c3 a9 7c fe 7c", "-Mmissing unset", "same"]);
  });

  test("a step fails if a program in its pipe is killed for memory, but not for a task of another step", async () => {
    const { state, lines } = await run(
      "-N1 -n2 --mem 100",
      `srun -Q --exact -n1 sh -c 'until [ -e done ]; do sleep 0.1; done' & beside=$!
      srun -Q --exact -n1 tail /dev/zero 2>/dev/null; touch done; wait $beside; echo $?
      srun -Q -n1 sh -c 'tail /dev/zero | cat' 2>/dev/null; echo $?`,
    );
    expect({ state, lines: lines.slice(0, 2) }).toEqual({ state: "OUT_OF_MEMORY", lines: ["0", "1"] });
  });

  test("srun outside a job fails if its job times out, though the task exits 0", async () => {
    const { exitCode, stderr } = await cluster.sh(`srun -t 0:02 sh -c 'trap "exit 0" TERM; sleep 20 & wait'`);
    expect({ exitCode, stderr }).toEqual({ exitCode: 1, stderr: expect.stringContaining("ended TIMEOUT") });
  });

  test("outside a job, srun refuses an argument that is not UTF-8, and keeps such a variable", async () => {
    const refused = await cluster.sh("srun touch $'caf\\xe9'");
    expect([refused.exitCode, refused.stderr]).toEqual([1, expect.stringContaining("is not valid UTF-8")]);
    const { id, ended } = await submit("-n1", `echo yes >odd; ${untilExists("even")}`);
    await cluster.written("odd");
    const kept = await cluster.sh(`X=$'\\xe9' srun --jobid ${id} --overlap printenv X | od -An -tx1`);
    cluster.touch("even");
    expect([kept.stdout.trim(), (await ended()).state]).toEqual(["e9 0a", "COMPLETED"]);
  });

  test("the commands leave --env-file to the program, and work through a symbolic link", async () => {
    expect((await cluster.sh("srun -Q echo --env-file missing")).stdout).toBe("--env-file missing");
    const script =
      'ln -s "$BERTH_COMMANDS/squeue" sq; ./sq -h -j $SLURM_JOB_ID -o %j%t -n --env-file=x; echo $?';
    expect((await run("", script)).lines).toEqual(["0"]);
  });

  test("steps share the allocation, and one that finds it busy waits", async () => {
    const task = (name) => `sh -c 'taskset -cp $$ | sed "s/.*: //" >${name}; ${untilExists("release")}'`;
    const { ended } = await submit(
      "-N1 -n2",
      `srun -n1 --exact ${task("a")} & srun -n1 --exact ${task("b")} &
      until [ -s a -a -s b ]; do sleep 0.05; done
      srun -n1 --overlap echo overlaps
      srun -n1 --exact echo waited 2>waiting &
      wait`,
    );
    expect([await cluster.written("a"), await cluster.written("b")].sort()).toEqual(["0", "1"]);
    expect(await cluster.written("waiting")).toMatch(/step creation temporarily disabled/);
    cluster.touch("release");
    expect(await ended()).toEqual({ state: "COMPLETED", lines: ["overlaps", "waited"] });
  });

  test("killing srun, or its helper, leaves nothing of the step on any host, and the job goes on", async () => {
    const hide = (name) =>
      `srun sh -c '(setsid sleep 600 & echo $! >${name}.$BERTH_HOST); echo $$ >task.$BERTH_HOST; sleep 600'`;
    const { id, ended } = await submit(
      "-N2 -n2",
      `${hide("first")} & echo $! >srun; wait 2>/dev/null
      ${hide("second")}; echo $?
      srun true; echo $?`,
    );
    const first = [await pidIn("first.left"), await pidIn("first.right")];
    const helper = helperOf(await pidIn("task.left"));
    process.kill(await pidIn("srun"), "SIGKILL");
    await Promise.all(first.map(untilGone));
    const second = [await pidIn("second.left"), await pidIn("second.right")];
    process.kill(helper, "SIGKILL");
    await Promise.all(second.map(untilGone));
    const { state, lines } = await ended();
    expect([state, ...lines.slice(-3)]).toEqual([
      ...["COMPLETED", "srun: error: the job's step helper has ended, and so has the step", "1", "0"],
    ]);
    expect(await summaries(id)).toEqual(["CANCELLED null", "CANCELLED null", "COMPLETED 0"]);
  });

  test("a step outlives both agents and the control plane, and new ones start meanwhile", async () => {
    const { id, ended } = await submit(
      "-N2 -n2",
      `srun true; srun sh -c 'echo >up.$BERTH_HOST; ${untilExists("down")}; echo survived'
      srun echo again; echo >again; ${untilExists("back")}`,
    );
    await Promise.all(
      ["left", "right"].map((host) =>
        eventually(host, () => readdirSync(cluster.work).includes(`up.${host}`)),
      ),
    );
    await Promise.all(["left", "right"].map((host) => cluster.killAgent(host)));
    await cluster.killControlPlane();
    cluster.touch("down");
    await eventually("the next step", () => readdirSync(cluster.work).includes("again"));
    await cluster.up();
    cluster.touch("back");
    client.link.refresh();
    expect(await ended()).toEqual({ state: "COMPLETED", lines: ["survived", "survived", "again", "again"] });
    await eventually(
      "three records",
      async () => (await summaries(id)).join() === Array(3).fill("COMPLETED 0").join(),
    );
  });

  test("a cancelled job's tasks get one TERM each, and what they then write is kept", async () => {
    const task = `trap "echo TERM; left=10" TERM; echo $$ >trapping.$BERTH_HOST; while [ "$left" != 0 ]; do sleep 0.05 & wait; left=\${left:+$((left - 1))}; done; echo saved`;
    const { id, ended } = await submit(
      "-N2 -n2",
      `trap : TERM; srun bash -c '${task}' 2>/dev/null; srun true 2>/dev/null || echo refused`,
    );
    const helpers = [helperOf(await pidIn("trapping.left")), helperOf(await pidIn("trapping.right"))];
    await client.cancel(id);
    const { state, lines } = await ended();
    expect([state, ...lines.filter((line) => !/CANCELLED/i.test(line)).sort()]).toEqual([
      ...["CANCELLED", "TERM", "TERM", "refused", "saved", "saved"],
    ]);
    expect(await summaries(id)).toEqual(["CANCELLED 0"]);
    expect(helpers.filter(isAlive)).toEqual([]);
  });

  /** The wrapper dies of TERM at once. */
  const behindWrapper = (program) => `sh -c 'bash -c "$0"; echo finished' '${program}'`;

  test.each(["job", "step"])(
    "a program behind a task's wrapper has its grace period when the %s is stopped",
    async (kind) => {
      const task = `trap "sleep 1; echo saved; exit" TERM; echo yes >wrapped-${kind}; sleep 100 & wait`;
      const { id, ended } = await submit("-n1", `srun ${behindWrapper(task)} 2>/dev/null`);
      await cluster.written(`wrapped-${kind}`);
      await cluster.sh(kind === "job" ? `scancel ${id}` : `scancel -s TERM ${id}.0`);
      expect((await ended()).lines).toContain("saved");
    },
  );

  test("a task has its grace period at a time limit that passes while no agent runs", async () => {
    const task =
      'trap "echo TERM; sleep 1; echo saved; echo >graced; exit" TERM; echo >timed; sleep 100 & wait';
    const { ended } = await submit(
      "-w left -n1 -t 0:05",
      `trap : TERM; srun ${behindWrapper(task)} 2>/dev/null`,
    );
    await eventually("the task", () => readdirSync(cluster.work).includes("timed"));
    await cluster.killAgent("left");
    await eventually("it to save its work", () => readdirSync(cluster.work).includes("graced"));
    await cluster.up();
    const { state, lines } = await ended();
    expect([state, ...lines.filter((line) => !/TIME LIMIT/i.test(line))]).toEqual([
      "TIMEOUT",
      "TERM",
      "saved",
    ]);
  });

  test("two hundred steps leave nothing behind, and ten at once fit in a job of 50 MiB", async () => {
    const { id, state, lines } = await run(
      "-n1 --mem=50",
      `starter=$(srun sh -c 'cut -d" " -f4 /proc/$PPID/stat'); helper=$(cut -d" " -f4 /proc/$starter/stat)
      count() { sleep 0.5; echo $(ls /proc/$helper/fd /proc/$starter/fd | wc -l) $(pgrep -cP $starter) $(ls \${BERTH_ENV_FILE%/*} | wc -l); }
      count; for i in $(seq 200); do srun true; done
      for i in $(seq 10); do srun --overlap sh -c 'echo >>ten; until [ $(wc -l <ten) = 10 ]; do sleep 0.1; done' & done; wait; count`,
    );
    expect({ state, lines }).toEqual({ state: "COMPLETED", lines: [lines[0], lines[0]] });
    expect(lines[0]).toMatch(/^\d+ 0 \d+$/);
    expect(await summaries(id)).toEqual(Array(211).fill("COMPLETED 0"));
    expect((await client.status(id)).usage.peakMemoryBytes).toBeLessThan(40 * MiB);
  }, 180_000);

  test("a task that is killed for memory, or whose output cannot be written, fails its step", async () => {
    const { id, lines } = await run(
      "-n1 --mem=50",
      `ln -s /dev/full full.0; srun -o 'full.%t' echo lost; echo $?
      srun dd if=/dev/zero of=/dev/null bs=200M count=1 2>/dev/null`,
    );
    expect(lines.slice(0, 2)).toEqual([
      expect.stringMatching(/cannot write \S+full.0: no space left on device/i),
      "1",
    ]);
    expect(await summaries(id)).toEqual(["FAILED 0", "OUT_OF_MEMORY 137"]);
  });

  describe("from outside the job", () => {
    let id, job;
    beforeAll(async () => {
      ({ id } = await submit("-N2 -n2 --export=ALL,ONLY_IN_JOB=yes", untilExists("outside")));
      await cluster.reaches(id, "RUNNING");
      job = await client.runningJob(id);
    });
    afterAll(() => cluster.touch("outside"));

    async function onRight(task, plan = {}) {
      const step = await job.reserve({ name: "probe", tasks: 1, requiredHosts: [1] });
      return [step, ...step.start({ ...plan, tasks: [{ member: 1, ...task }] })];
    }

    test("a task has the job's variables, and a terminal that follows the window", async () => {
      // A new size and typed text reach the task by different ways, so either may come first.
      const script = `echo $ONLY_IN_JOB $BERTH_HOST; stty -echo; stty size; echo >ready; read line
        for n in $(seq 200); do [ "$(stty size)" = "30 100" ] || break; sleep 0.1; done
        stty size; echo "$line"; exit 4`;
      const [step, task] = await onRight(
        { argv: ["sh", "-c", script], stdin: "caller", terminal: { rows: 30, columns: 100 } },
        { inheritsJobEnv: true },
      );
      await eventually("the task", () => readdirSync(cluster.work).includes("ready"));
      task.resize({ rows: 50, columns: 120 });
      task.stdin.write("typed\r");
      expect(await text(task.stdout)).toBe("yes right\r\n30 100\r\n50 120\r\ntyped\r\n");
      expect(await task.exited).toMatchObject({ exitCode: 4 });
      await step.close();
    });

    test("one step can be signalled and cancelled, and its job runs on", async () => {
      const script = 'trap "echo got >usr1" USR1; echo $$ >listening; while :; do sleep 0.1; done';
      const [step, task] = await onRight({ argv: ["sh", "-c", script], stderr: "none" });
      await cluster.written("listening");
      await client.signalStep(id, step.number, "USR1");
      await cluster.written("usr1");
      await client.cancelStep(id, step.number);
      expect([await step.stopped, (await task.exited).signal]).toEqual(["step-cancelled", 9]);
      await step.close();
      await expect(client.cancelStep(id, step.number)).rejects.toThrow(`step ${step.number} is not running`);
      expect((await client.status(id)).state).toBe("RUNNING");
    });

    test("a host that cannot reach the caller says why", async () => {
      const { exitCode, stderr } = await cluster.sh(`BERTH_CALLER_ADDRESS=127.0.0.2 srun --jobid ${id} true`);
      expect(exitCode).toBe(1);
      expect(stderr).toMatch(
        /left cannot connect to the caller on port \d+ \(127.0.0.2: connection refused\)/i,
      );
    });
  });
});
