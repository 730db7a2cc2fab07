import { chmodSync, existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { BerthClient } from "../../client/client.ts";
import { MiB } from "../../shared/units.ts";
import { cannotConfine, eventually, isAlive, TestCluster } from "../support/cluster.ts";
import { describeUnless, projectRoot } from "../support/requires.ts";
import { apptainerMissing, installApptainer } from "./apptainer.ts";
import { createStore, podmanMissing } from "./podman-store.ts";

const NOBODY = 65534;
const containerCgroups = async () =>
  (
    await execa("find", ["/sys/fs/cgroup/", "-name", "libpod-*"], { reject: false, lines: true })
  ).stdout.sort();

describeUnless(cannotConfine || podmanMissing)("containers under real podman", () => {
  const cluster = new TestCluster();
  let store, shared, box;

  beforeAll(async () => {
    store = createStore([NOBODY, 0]);
    shared = join(store.directory, "shared");
    mkdirSync(shared);
    chmodSync(shared, 0o777);
    box = ["--user", "nobody", "--image", "box", "--mount", `${shared}:/shared`];
    await cluster.up({ container: { podman: store.program } });
  }, 120_000);
  afterAll(async () => {
    await cluster.destroy();
    store?.remove();
  });

  /** Starts a job that runs `setup`, and then waits for the file `NAME.end`. */
  async function running(name, setup, ...flags) {
    const script = `${setup}; touch /shared/${name}; until [ -e /shared/${name}.end ]; do sleep 0.1; done; exit 5`;
    const id = await cluster.submit(...box, ...flags, "--", "sh", "-c", script);
    await eventually(name, () => existsSync(join(shared, name)));
    await cluster.reaches(id, "RUNNING");
    return id;
  }
  const finish = (name) => writeFileSync(join(shared, `${name}.end`), "");
  const noneLeft = () =>
    eventually("containers to be removed", () => store.podman(NOBODY, "ps", "--all", "--quiet") === "");

  test("berth run gives a container its stdin, or a terminal", async () => {
    const piped = await cluster.spawn(["run", ...box, "--", "cat"], { stdin: "pipe", input: "given" });
    expect([piped.stdout, piped.exitCode]).toEqual(["given", 0]);
    const script = "[ -t 0 ] && [ -e /shared ] && echo terminal; exit 6";
    const onPty = await cluster.spawn(["run", "--pty", ...box, "--", "sh", "-c", script]);
    expect([onPty.stdout, onPty.exitCode]).toEqual([expect.stringContaining("terminal"), 6]);
    const typed = await cluster.spawn(["run", "--pty", ...box, "--", "cat"], {
      stdin: "pipe",
      input: "hi\n",
    });
    expect([typed.stdout.match(/\S+/g), typed.exitCode]).toEqual([["hi", "hi"], 0]);
  });

  test.each(["nobody", "root"])(
    "as %s a step's tasks run in containers, and leave none behind",
    async (user) => {
      const before = await containerCgroups();
      const srun = `srun -Q --container-image=box --container-mounts=${shared}:/shared`;
      const script = join(shared, `steps-${user}`);
      const lines = [
        "#!/bin/sh",
        `echo typed | A="b c" ${srun} -n2 -l sh -c 'read line; echo $line $A $SLURM_PROCID /shared/steps-${user}* /us[r]; [ -S /proc/self/fd/$PMI_FD ] && exit 7' >${script}.out 2>/dev/null`,
        `echo $?; sort ${script}.out; rm ${script}.out`,
        `${srun} -n1 sh -c 'touch /shared/up-${user}; sleep 600' &`,
        `until [ -e ${shared}/up-${user} ]; do sleep 0.1; done; kill -9 $!; wait 2>/dev/null`,
        "srun -n1 --container-image=docker.io/none true 2>&1 | grep -o 'the image docker.io/none is not on this host'",
      ];
      writeFileSync(script, `${lines.join("\n")}\n`);
      const job = await cluster.finish("--user", user, "--ntasks", "2", "--chdir", shared, script);
      const seen = `/shared/steps-${user} /shared/steps-${user}.out /us[r]`;
      expect(job.stdout.split("\n")).toEqual([
        ...[
          "7",
          `0: typed b c 0 ${seen}`,
          `1: typed b c 1 ${seen}`,
          "the image docker.io/none is not on this host",
        ],
      ]);
      expect(store.podman(user === "root" ? 0 : NOBODY, "ps", "--all", "--quiet")).toBe("");
      expect(await containerCgroups()).toEqual(before);
    },
    120_000,
  );

  test.each(["nobody", "root"])(
    "as %s it has the job's CPU and variables, and true usage and exit status",
    async (user) => {
      const script =
        'grep Cpus_allowed_list /proc/self/status; echo "$A $HOME $PWD $(ulimit -n) $(umask)"; dd if=/dev/zero of=/dev/null bs=150M count=1 2>/dev/null; exit 7';
      const flags = [
        "--image",
        "box",
        "--user",
        user,
        "--cpus",
        "1",
        "--mem",
        "400M",
        "--env",
        "A=b c",
        "--env",
        "HOME=/x",
        "--rlimit",
        "nofile=200",
        "--umask",
        "027",
        "--chdir",
        "/bin",
      ];
      const job = await cluster.finish(...flags, "--", "sh", "-c", script);
      expect(job).toMatchObject({
        state: "FAILED",
        exitCode: 7,
        stderr: "",
        stdout: `Cpus_allowed_list:\t${job.placement[0].cpus}\nb c /x /bin 200 0027`,
      });
      expect(job.usage.peakMemoryBytes).toBeGreaterThan(150 * MiB);
    },
  );

  test("past its memory it ends OUT_OF_MEMORY", async () => {
    const job = await cluster.finish(
      ...box,
      "--mem",
      "150M",
      "--",
      "dd",
      "if=/dev/zero",
      "of=/dev/null",
      "bs=400M",
      "count=1",
    );
    expect(job.state).toBe("OUT_OF_MEMORY");
    const pipe = "dd if=/dev/zero bs=400M count=1 | cat >/dev/null";
    for (const user of ["nobody", "root"]) {
      const flags = ["--image", "box", "--user", user, "--mem", "150M"];
      const piped = await cluster.finish(...flags, "--", "sh", "-c", pipe);
      expect(piped).toMatchObject({ user, state: "OUT_OF_MEMORY", exitCode: 0 });
      const steps = ["echo first", "echo second", `sh -c '${pipe}'`, "echo published"];
      const chained = await cluster.finish(...flags, ...steps.flatMap((step) => ["--step", step]));
      expect(chained).toMatchObject({
        user,
        state: "OUT_OF_MEMORY",
        exitCode: 137,
        stdout: "first\nsecond",
      });
    }
    await noneLeft();
  });

  test("its root is the job's user on the host", async () => {
    writeFileSync(join(shared, "roots"), "private", { mode: 0o600 });
    const { stdout } = await cluster.finish(
      ...box,
      "--",
      "sh",
      "-c",
      "touch /shared/made; cat /shared/roots; grep NoNewPrivs /proc/self/status",
    );
    expect(stdout).toBe("NoNewPrivs:\t1");
    expect(statSync(join(shared, "made")).uid).toBe(NOBODY);
  });

  test("runs the image's own command, steps in one container, or a script", async () => {
    expect((await cluster.finish(...box)).stdout).toBe("the default");
    const steps = ["touch /first", "cat /first", "echo '$(pwd)'", "false", "echo never"].flatMap((step) => [
      "--step",
      step,
    ]);
    expect(await cluster.finish(...box, ...steps)).toMatchObject({ exitCode: 1, stdout: "$(pwd)" });
    writeFileSync(join(cluster.work, "job.sh"), "#!/bin/sh\necho from a script\n");
    expect((await cluster.finish(...box, "job.sh")).stdout).toBe("from a script");
  });

  test("keeps all of its output when it opens its streams again", async () => {
    const script = "echo a; echo b >&2; echo c >/dev/stdout; echo d >/dev/stderr";
    const job = await cluster.finish(...box, "--", "sh", "-c", script);
    expect(job).toMatchObject({ state: "COMPLETED", stdout: "a\nc", stderr: "b\nd" });
  });

  test("gets every byte of its stdin, even podman's keys for detaching", async () => {
    const script = "touch /shared/reading; cat; exit 4";
    const run = cluster.spawn(["run", ...box, "--", "sh", "-c", script], { stdin: "pipe" });
    await eventually("the container", () => existsSync(join(shared, "reading")));
    // podman obeys the keys only if each comes by itself.
    for (const piece of ["\x10", "\x11", "rest"]) run.stdin.write(await sleep(300, piece));
    run.stdin.end();
    expect(await run).toMatchObject({ stdout: "\x10\x11rest", exitCode: 4 });
  });

  test("has variables that a shell could not name", async () => {
    expect((await cluster.finish(...box, "--env", "my-var=3", "--", "env")).stdout).toContain("my-var=3");
  });

  test("writes whole lines of both streams to one file, which is named from where it was submitted", async () => {
    const loop =
      'i=0; while [ $i -lt 5000 ]; do i=$((i+1)); echo "out $i $0"; echo "err $i $0" >&2; done; echo -n end';
    const written = async (name, ...program) => {
      const { exitCode } = await cluster.spawn(["run", ...box, "-o", name, ...program], { cwd: shared });
      expect(exitCode).toBe(0);
      return readFileSync(join(shared, name), "utf8").replace(/ [^ \n]*word$/gm, "");
    };
    const lines = Array.from({ length: 5000 }, (_, n) => [`out ${n + 1}\n`, `err ${n + 1}\n`]).flat();
    const ofCommand = await written("command.out", "--", "sh", "-c", loop, `${"long".repeat(9)}word`);
    expect(ofCommand.replace("end", "").split(/^/m).sort()).toEqual(lines.toSorted());
    // A shell that is known to be there keeps their order too.
    writeFileSync(join(shared, "word"), `#!/bin/sh\n${loop.replaceAll("$0", "word")}\n`);
    expect(await written("script.out", "word")).toBe(`${lines.join("")}end`);
  });

  test("one of several steps has its grace period, and no other follows", async () => {
    const step = `sh -c 'trap "sleep 1; echo saved; exit 0" TERM; touch /shared/saving; sleep 100 & wait'`;
    const id = await cluster.submit(...box, "--step", step, "--step", "echo second");
    await eventually("the step", () => existsSync(join(shared, "saving")));
    await cluster.berth("cancel", id);
    await cluster.ended(id);
    expect(await cluster.berth("logs", id)).toBe("saved");
  });

  /** A wrapper that dies of TERM at once, around a program that takes a second to save its work. */
  function wrapped(name) {
    const train = `trap 'sleep 1; echo saved >/shared/${name}.saved; exit' TERM; touch /shared/${name}; sleep 100 & wait`;
    writeFileSync(join(shared, `${name}.sh`), train);
    return ["sh", "-c", `sh /shared/${name}.sh; echo finished`];
  }
  const hasSaved = (name) => existsSync(join(shared, `${name}.saved`));
  const inStep = () => ["srun", "--container-image=box", `--container-mounts=${shared}:/shared`];

  test.each([
    ["job", "nobody"],
    ["job", "root"],
    ["step", "nobody"],
  ])("a program behind a wrapper has its grace period in a %s's container, as %s", async (kind, user) => {
    const name = `wrapped-${kind}-${user}`;
    const where = kind === "job" ? [...box.slice(2), "--"] : ["--chdir", shared, "--", ...inStep()];
    const id = await cluster.submit("--user", user, "--grace", "1h", ...where, ...wrapped(name));
    await eventually(name, () => existsSync(join(shared, name)));
    await cluster.berth("cancel", id);
    expect([(await cluster.ended(id)).state, hasSaved(name)]).toEqual(["CANCELLED", true]);
  });

  test("so it has when only its step is stopped", async () => {
    const id = await cluster.submit(
      "--user",
      "nobody",
      "--chdir",
      shared,
      "--",
      ...inStep(),
      ...wrapped("alone"),
    );
    await eventually("the step", () => existsSync(join(shared, "alone")));
    const args = ["-u", "nobody", "-s", "TERM", `${(await cluster.status(id)).number}.0`];
    const fromRootsJob = await cluster.finish("--cpus", "0", "--", "scancel", ...args);
    expect(fromRootsJob.stderr).toContain("Access/permission denied");
    await execa(join(projectRoot, "dist/bin/scancel"), args, { env: { BERTH_HOME: cluster.home } });
    await cluster.ended(id);
    expect(hasSaved("alone")).toBe(true);
  });

  test.each(["job", "step"])("so it has when an operator stops a %s's container", async (kind) => {
    const name = `operated-${kind}`;
    const where = kind === "job" ? [...box.slice(2), "--"] : ["--chdir", shared, "--", ...inStep()];
    const id = await cluster.submit("--user", "nobody", ...where, ...wrapped(name));
    await eventually(name, () => existsSync(join(shared, name)));
    const { items } = await cluster.json("containers", "stop", "--job", id, "--grace", "1h");
    expect([items, hasSaved(name)]).toMatchObject([[{ outcome: "stopped" }], true]);
    expect(await cluster.ended(id)).toMatchObject({ state: "FAILED", exitCode: 143 });
  });

  test.each(["job", "step"])(
    "a %s's container that an operator has stopped fails, though it exits 0",
    async (kind) => {
      const where = kind === "job" ? [...box.slice(2), "--"] : ["--chdir", shared, "--", ...inStep()];
      const script = `trap 'exit 0' TERM; touch /shared/content-${kind}; sleep 100 & wait`;
      const id = await cluster.submit("--user", "nobody", ...where, "sh", "-c", script);
      await eventually("its program", () => existsSync(join(shared, `content-${kind}`)));
      await cluster.berth("containers", "stop", "--job", id);
      const reason = kind === "job" ? "an operator stopped its container" : "exited with status 143";
      expect(await cluster.ended(id)).toMatchObject({ state: "FAILED", exitCode: 143, reason });
    },
  );

  test("a stop by job refuses an array and a suspended job, and spares a container with the job's labels", async () => {
    const id = await running("spared", "trap 'exit 9' TERM", "--array", "1");
    const stop = (job) => cluster.spawn(["containers", "stop", "--job", job]);
    expect((await stop(id)).stderr).toContain("name one of its tasks");
    await cluster.berth("suspend", `${id}_1`);
    expect(await stop(`${id}_1`)).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining("suspended"),
    });
    await cluster.berth("resume", `${id}_1`);
    const label = store.podman(NOBODY, "ps", '--format={{index .Labels "berth.member"}}');
    const other = store.podman(NOBODY, "create", `--label=berth.member=${label}`, "--network=host", "box");
    expect((await cluster.json("containers", "find", "--job", `${id}_1`)).items).toHaveLength(1);
    store.podman(NOBODY, "rm", other);
    await stop(`${id}_1`);
    expect((await cluster.ended(`${id}_1`)).exitCode).toBe(9);
  });

  test("one that ignores an operator's stop is killed after the grace period", async () => {
    const id = await running("deaf", "trap '' TERM");
    await cluster.berth("containers", "stop", "--job", id, "--grace", "1s");
    expect((await cluster.ended(id)).exitCode).toBe(137);
  });

  test("so it has at its time limit while the agent is down", async () => {
    const id = await cluster.submit(...box, "--time", "5s", "--grace", "1h", "--", ...wrapped("watched"));
    await eventually("the container", () => existsSync(join(shared, "watched")));
    await cluster.killAgent();
    await eventually("it to save its work", () => hasSaved("watched"));
    await cluster.up();
    expect((await cluster.ended(id)).state).toBe("TIMEOUT");
  });

  test("gets one TERM at its time limit while the agent is down", async () => {
    const script =
      "trap 'echo TERM' TERM; touch /shared/timed; sleep 100 & wait; for n in 1 2 3 4 5; do sleep 0.1 & wait; done; touch /shared/saved";
    const id = await cluster.submit(...box, "--time", "6s", "--", "sh", "-c", script);
    await eventually("the container", () => existsSync(join(shared, "timed")));
    await cluster.killAgent();
    await eventually("it to save its work", () => existsSync(join(shared, "saved")));
    await cluster.up();
    expect((await cluster.ended(id)).state).toBe("TIMEOUT");
    expect(await cluster.berth("logs", id)).toBe("TERM");
  });

  test("a TERM that comes while it is being made reaches its program", async () => {
    const client = BerthClient.connect({ home: cluster.home });
    const id = await client.submit({
      user: "nobody",
      container: { image: "box" },
      command: ["sleep", "100"],
    });
    await eventually("podman", async () => (await client.status(id)).state === "RUNNING");
    await client.signal(id, "TERM");
    client.close();
    expect(await cluster.ended(id)).toMatchObject({ state: "FAILED", exitCode: 143 });
  });

  test("so does one for a step's container", async () => {
    const script = join(shared, "signalled");
    const lines = [
      "#!/bin/sh",
      "srun -Q -n1 --container-image=box sleep 100 2>/dev/null &",
      `until pgrep -f '[-]-name=berth-step' >/dev/null; do :; done; scancel -s TERM $SLURM_JOB_ID.0`,
      "wait $!; echo $?",
    ];
    writeFileSync(script, `${lines.join("\n")}\n`);
    expect((await cluster.finish("--user", "nobody", "--chdir", shared, script)).stdout).toBe("143");
  });

  test("keeps its own status if its podman gets TERM, after which that exits 0", async () => {
    const id = await running("ended", "trap 'exit 7' TERM");
    const { stdout: pid } = await execa("pgrep", ["-nf", `^[^ ]*podman .* run --name=berth-local.${id}`]);
    process.kill(Number(pid), "SIGTERM");
    expect(await cluster.ended(id)).toMatchObject({ state: "FAILED", exitCode: 7 });
    await noneLeft();
  });

  test("a command follows the image's entrypoint, and a script or steps run without it", async () => {
    const archive = join(store.directory, "image.tar");
    store.podman(NOBODY, "import", "--change", 'ENTRYPOINT ["/bin/sh", "-c"]', archive, "entered");
    const run = (...words) => cluster.finish("--user", "nobody", "--image", "entered", ...words);
    writeFileSync(join(cluster.work, "fails.sh"), "#!/bin/sh\necho ran; exit 3\n");
    expect(await run("--", "echo a line")).toMatchObject({ stdout: "a line", exitCode: 0 });
    expect(await run("fails.sh")).toMatchObject({ stdout: "ran", exitCode: 3 });
    expect(await run("--step", "echo one", "--step", "false")).toMatchObject({ stdout: "one", exitCode: 1 });
  });

  test("an unfinished line is written though the other stream goes on", async () => {
    const script = "echo -n started >&2; until grep -q started /shared/held.out; do echo; sleep 0.1; done";
    const flags = ["-o", join(shared, "held.out"), "--time", "20s"];
    expect((await cluster.finish(...box, ...flags, "--", "sh", "-c", script)).state).toBe("COMPLETED");
  });

  test("one that was cut from the agent's journal is removed, and its last output is kept", async () => {
    const id = await running(
      "cut",
      "(until [ -e /shared/cut.more ]; do sleep 0.1; done; echo late; touch /shared/cut.said) & :",
    );
    const journal = join(cluster.home, "local/hosts", (await cluster.host()).name, "state/journal/journal");
    await cluster.killAgent();
    writeFileSync(join(shared, "cut.more"), "");
    await eventually("its output", () => existsSync(join(shared, "cut.said")));
    const lines = readFileSync(journal, "utf8").split("\n");
    writeFileSync(journal, lines.filter((line) => !line.includes(id)).join("\n"));
    await cluster.up();
    expect((await cluster.ended(id)).state).toBe("NODE_FAIL");
    await noneLeft();
    await eventually("the log", async () => (await cluster.spawn(["logs", id])).stdout === "late");
  }, 120_000);

  test("an image that cannot be had fails the job with that cause", async () => {
    const job = await cluster.finish("--user", "nobody", "--image", "absent:1");
    expect(job).toMatchObject({
      state: "FAILED",
      reason: expect.stringMatching(/absent:1 is not on this host.*short-name/),
    });
  });

  test("cancel sends one TERM, then kills it and removes the container", async () => {
    const id = await running("stubborn", "trap 'echo TERM >>/shared/terms' TERM");
    await cluster.berth("cancel", "--grace", "2s", id);
    expect((await cluster.ended(id)).state).toBe("CANCELLED");
    expect(readFileSync(join(shared, "terms"), "utf8")).toBe("TERM\n");
    await noneLeft();
  });

  test("is found by job, label or command, and stopped with grace", async () => {
    const id = await running("sought", "trap 'exit 9' TERM");
    for (const selector of [
      ["--job", id],
      ["--label", `berth.job=${id}`],
      ["--command", "/shared/sought"],
    ]) {
      expect((await cluster.json("containers", "find", ...selector)).items).toMatchObject([
        { id: expect.stringContaining(id), outcome: "running" },
      ]);
    }
    expect((await cluster.json("containers", "find", "--label", "berth.job=other")).items).toEqual([]);
    const containerId = store.podman(NOBODY, "ps", "--quiet");
    expect(await cluster.berth("containers", "find", "--job", id)).toContain(containerId);
    expect(await cluster.berth("containers", "stop", "--id", containerId, "--grace", "30s")).toContain(
      "stopped",
    );
    expect((await cluster.ended(id)).exitCode).toBe(9);
  });

  test("one that is not running is found, but neither stopped nor committed", async () => {
    const containerId = store.podman(0, "create", "--label=idle", "--network=host", "box");
    expect((await cluster.json("containers", "find", "--id", containerId)).items).toHaveLength(1);
    expect(await cluster.json("containers", "stop", "--label", "idle")).toMatchObject({
      ok: true,
      items: [],
    });
    expect((await cluster.json("containers", "commit", "--id", containerId, "idle")).error).toContain(
      "no such container is running",
    );
    store.podman(0, "rm", containerId);
  });

  test("a commit pauses it, and leaves a suspended job suspended", async () => {
    // Whenever this is frozen, `a` has at most one line more than `b`. A big file is saved between the two.
    const writer = "dd if=/dev/zero of=/a-big bs=1M count=16; (while :; do echo >>/a; echo >>/b; done) & :";
    const id = await running("busy", writer);
    await cluster.berth("containers", "commit", "--id", store.podman(NOBODY, "ps", "--quiet"), "still");
    await cluster.berth("suspend", id);
    await cluster.berth("commit", id, "suspended");
    finish("busy");
    await cluster.berth("containers", "find", "--job", id);
    expect((await cluster.status(id)).state).toBe("SUSPENDED");
    await cluster.berth("resume", id);
    expect((await cluster.ended(id)).exitCode).toBe(5);
    const count = 'echo $(($(grep -c "" /a) - $(grep -c "" /b)))';
    const saved = await cluster.finish("--user", "nobody", "--image", "still", "--", "sh", "-c", count);
    expect(saved.stdout).toMatch(/^[01]$/);
  });

  test("is committed without the values of its job's variables", async () => {
    const variables = ["KEY", "PATH", "HOME", "HOSTNAME", "TERM"].flatMap((name) => [
      "--env",
      `${name}=/hunter2:/bin`,
    ]);
    const id = await cluster.submit(...variables, ...box, "--", "sleep", "600");
    await eventually(
      "the container",
      async () => (await cluster.spawn(["commit", id, "clean"])).exitCode === 0,
    );
    await cluster.berth("cancel", id);
    await cluster.ended(id);
    const saved = await cluster.finish(
      "--user",
      "nobody",
      "--image",
      "clean",
      "--",
      "sh",
      "-c",
      'echo "[$KEY] $HOME $TERM $PATH"',
    );
    expect(saved.stdout).toMatch(/^\[\] \/root xterm \S*\/bin/);
    expect(store.podman(NOBODY, "image", "inspect", "clean.berth-local")).not.toContain("hunter2");
  }, 120_000);

  test("a commit gives the image's variables their values back, or is refused", async () => {
    const changes = ["--change=ENV URL=http://x/y?z=1", "--change=ENV OPTS=-a -b"];
    store.podman(NOBODY, "import", ...changes, join(store.directory, "image.tar"), "options");
    const id = await running(
      "replaced",
      ":",
      "--image",
      "options",
      "--env",
      "URL=mine",
      "--env",
      "OPTS=mine",
    );
    const refused = await cluster.spawn(["commit", id, "restored"]);
    expect([refused.exitCode, refused.stdout]).toEqual([1, expect.stringContaining("--change 'ENV OPTS=")]);
    await cluster.berth("commit", id, "restored", "--change", "ENV OPTS=-c");
    finish("replaced");
    const variables = store.podman(
      NOBODY,
      "image",
      "inspect",
      "--format={{json .Config.Env}}",
      "restored.berth-local",
    );
    expect(JSON.parse(variables)).toEqual(expect.arrayContaining(["URL=http://x/y?z=1", "OPTS=-c"]));
    await cluster.ended(id);
  });

  test("outlives its agent, and a commit under a shared name replaces it for that tenant alone", async () => {
    const id = await running("trained", "echo weights >/model");
    await cluster.killAgent();
    await cluster.up();
    await cluster.berth(
      "commit",
      id,
      "box",
      "--change",
      "ENV MODE=fast",
      "--change",
      'CMD ["sh", "-c", "echo $MODE; cat /model"]',
    );
    const bad = await cluster.spawn(["commit", id, "other", "--change", "NONSENSE x"]);
    expect([bad.exitCode, bad.stdout]).toEqual([1, expect.stringMatching(/nonsense/i)]);
    finish("trained");
    expect((await cluster.ended(id)).exitCode).toBe(5);
    expect((await cluster.finish(...box)).stdout).toBe("fast\nweights");
    expect(store.podman(NOBODY, "image", "inspect", "--format={{.Config.Cmd}}", "box")).toBe(
      "[echo the default]",
    );
    expect((await cluster.spawn(["commit", id, "late"])).stderr).toContain("only while it runs");
  }, 120_000);

  test.each([
    ["an entrypoint", { Entrypoint: ["/bin/sh", "-c"], Cmd: ['echo "$HOME, a" \\b'] }],
    ["only a command", { Cmd: ["echo", "hi"] }],
    ["neither", {}],
  ])("a commit of a script's container starts as its image did, with %s", async (kind, start) => {
    const name = kind.replaceAll(" ", "-");
    const changes = Object.entries(start).map(
      ([key, words]) => `--change=${key.toUpperCase()} ${JSON.stringify(words)}`,
    );
    store.podman(NOBODY, "import", ...changes, join(store.directory, "image.tar"), name);
    writeFileSync(
      join(cluster.work, "waits.sh"),
      "#!/bin/sh\n#SBATCH -J waits\necho ready; exec sleep 100\n",
    );
    const id = await cluster.submit(
      "--user",
      "nobody",
      "--image",
      name,
      "-o",
      join(shared, name),
      "waits.sh",
    );
    await eventually("its script", async () => (await cluster.berth("logs", id)).includes("ready"));
    const [saved] = (await cluster.berth("commit", id, `${name}-saved`)).match(/localhost\S+/);
    await cluster.berth("cancel", id);
    const config = JSON.parse(store.podman(NOBODY, "image", "inspect", "--format={{json .Config}}", saved));
    expect({ Entrypoint: config.Entrypoint, Cmd: config.Cmd }).toEqual(start);
    expect(config.Env.filter((variable) => /^(BERTH|SLURM)_\w+=./.test(variable))).toEqual([]);
    await noneLeft();
  });

  test("a commit of a step's container has none of its variables' values, and can be run", async () => {
    const changes = ["--change=ENV KEY=", "--change=ENV MODE=image"];
    store.podman(NOBODY, "import", ...changes, join(store.directory, "image.tar"), "used");
    const srun = `srun --container-image=used --container-mounts=${shared}:/shared --container-env=MODE,USER`;
    const lines = [
      "#!/bin/bash",
      "login() { echo hunter2; }; export -f login",
      `KEY=hunter2 MODE=hunter2 USER=hunter2 OTHER=hunter2 ${srun} sh -c 'touch /shared/stepped; exec sleep 100'`,
    ];
    writeFileSync(join(shared, "stepped.sh"), lines.join("\n"));
    const id = await cluster.submit("--user", "nobody", "--chdir", shared, join(shared, "stepped.sh"));
    await eventually("the step", () => existsSync(join(shared, "stepped")));
    await cluster.berth("containers", "commit", "--id", store.podman(NOBODY, "ps", "--quiet"), "stepped");
    await cluster.berth("cancel", id);
    expect(store.podman(NOBODY, "image", "inspect", "stepped")).not.toContain("hunter2");
    const saved = ["--user", "nobody", "--image", "stepped"];
    expect((await cluster.finish(...saved, "--", "sh", "-c", 'echo "[$KEY]"')).stdout).toBe("[]");
    const again = `#!/bin/sh\nKEY=new srun --container-image=stepped sh -c 'echo $KEY $SLURM_PROCID'`;
    writeFileSync(join(shared, "stepped.sh"), again);
    const next = await cluster.finish("--user", "nobody", "--chdir", shared, join(shared, "stepped.sh"));
    expect(next.stdout).toBe("new 0");
    await noneLeft();
  });

  test("a step keeps the image's variables, unless --container-env names them", async () => {
    const changes = ["A=image", "B=image", "PATH=/bin"].map((pair) => `--change=ENV ${pair}`);
    store.podman(NOBODY, "import", ...changes, join(store.directory, "image.tar"), "preset");
    const step = (flags) => `srun --container-image=preset ${flags} sh -c 'echo $A $B $C \${PATH%%:*}'`;
    const lines = [
      "#!/bin/sh",
      "export A=mine B=mine C=mine PATH=/mine:$PATH",
      step(""),
      step("--container-env=B --container-env=PATH"),
      step("--export=NONE --container-env=B"),
    ];
    writeFileSync(join(shared, "preset.sh"), lines.join("\n"));
    const job = await cluster.finish("--user", "nobody", "--chdir", shared, join(shared, "preset.sh"));
    expect(job.stdout).toBe("image image mine /bin\nimage mine mine /mine\nimage mine /bin");
  });

  test("a step's container has srun's directory, home and soft limits", async () => {
    const lines = [
      "#!/bin/sh",
      "ulimit -Sn 333",
      `${inStep().join(" ")} -D . --propagate=NOFILE sh -c 'pwd; ulimit -n'`,
      `HOME=${shared} srun --container-image=box --container-mount-home sh -c 'echo kept >~/at-home'`,
    ];
    writeFileSync(join(shared, "where.sh"), lines.join("\n"));
    const job = await cluster.finish("--user", "nobody", "--chdir", shared, join(shared, "where.sh"));
    expect([job.stdout, readFileSync(join(shared, "at-home"), "utf8")]).toEqual(["/shared\n333", "kept\n"]);
  });

  test("a job's container has the soft limit on open files that --propagate asks for", async () => {
    const submit = [
      ...cluster.options.command,
      "run",
      ...box,
      "--propagate=NOFILE",
      "--",
      "sh",
      "-c",
      "ulimit -n",
    ];
    const env = { BERTH_HOME: cluster.home };
    const job = await execa("sh", ["-c", 'ulimit -Sn 333; "$@"; exit', "sh", ...submit], {
      env,
      cwd: shared,
      stdin: "ignore",
    });
    expect(job.stdout).toBe("333");
  });

  test("a host with podman 3.4 offers no GPU containers, and says why", async () => {
    const tool = (name, output) => {
      writeFileSync(join(store.directory, name), `#!/bin/sh\necho '${output}'\n`, { mode: 0o755 });
      return join(store.directory, name);
    };
    const gpu =
      "<gpu><product_name>Card</product_name><uuid>GPU-0</uuid><minor_number>0</minor_number></gpu>";
    await cluster.join("old", "--pool", "old", {
      container: { podman: tool("old-podman", "podman version 3.4.4") },
      gpus: { nvidiaSmi: tool("nvidia-smi", `<nvidia_smi_log>${gpu}</nvidia_smi_log>`) },
    });
    expect(await cluster.berth("hosts")).toContain("no GPU containers: podman 3.4.4 cannot pass on GPUs");
    const submit = (...flags) => cluster.spawn(["submit", "--hold", "--pool", "old", ...flags, "--", "true"]);
    const [both, ...each] = await Promise.all([
      submit("--image", "box", "--gpus", "1"),
      submit("--image", "box"),
      submit("--gpus", "1"),
    ]);
    expect(both.stderr).toContain("needs the gpu-container driver");
    expect(each.map(({ exitCode }) => exitCode)).toEqual([0, 0]);
  });

  describeUnless(apptainerMissing)("Apptainer, started by a batch script", () => {
    let variables;
    beforeAll(() => {
      variables = Object.entries(installApptainer(store.directory)).flatMap((pair) => [
        "--env",
        pair.join("="),
      ]);
    });
    function script(name, ...lines) {
      const path = join(shared, `${name}.sh`);
      const config = `export APPTAINER_CONFIGDIR=${shared}/${name}.config`;
      writeFileSync(
        path,
        `${["#!/bin/sh", "#SBATCH -n 2", "#SBATCH --mem=150M", config, ...lines].join("\n")}\n`,
      );
      return [...variables, "--chdir", shared, "--output", `${path}.out`, path];
    }
    const outputOf = (name) =>
      readFileSync(join(shared, `${name}.sh.out`), "utf8")
        .trim()
        .split("\n");

    test("has the job's user, directory, variables and limits, alone and as a step's tasks", async () => {
      const task = "echo $SLURM_PROCID $(nproc); [ -S /proc/self/fd/$PMI_FD ] || echo no PMI";
      const job = await cluster.finish(
        ...["--user", "nobody"],
        ...script(
          "plain",
          `apptainer exec --unsquash $BOX.sif sh -c 'id -u; pwd; echo $SLURM_NTASKS; mktemp >/dev/null; exit 3'`,
          "echo $?",
          `srun --cpu-bind=threads apptainer exec $BOX sh -c '${task}' | sort`,
          `apptainer exec --contain --bind "$TMPDIR" $BOX sh -c ': >$TMPDIR/made' && ls "$TMPDIR/made" | wc -l`,
          "apptainer exec $BOX sh -c 'dd if=/dev/zero of=/dev/null bs=400M count=1' 2>/dev/null",
        ),
      );
      expect(outputOf("plain").slice(0, 7)).toEqual([`${NOBODY}`, shared, "2", "3", "0 1", "1 1", "1"]);
      expect(job).toMatchObject({ state: "OUT_OF_MEMORY", exitCode: 137 });
    });

    test("with a mounted image gets a cancel's TERM, and leaves no instance behind", async () => {
      const waiter = "trap 'echo TERM; exit 9' TERM; touch waiting; while :; do sleep 0.1; done";
      const id = await cluster.submit(
        ...script(
          "cancelled",
          "apptainer instance start --pid-file instance.pid $BOX.sif service",
          `apptainer exec $BOX.sif sh -c "${waiter}"`,
        ),
      );
      await eventually("the container", () => existsSync(join(shared, "waiting")));
      const instance = Number(readFileSync(join(shared, "instance.pid"), "utf8"));
      expect(readFileSync(`/proc/${instance}/cgroup`, "utf8")).toMatch(/memory:.*\/job\.|^0::.*\/job\./m);
      await cluster.berth("cancel", "--grace", "10s", id);
      expect((await cluster.ended(id)).state).toBe("CANCELLED");
      expect(outputOf("cancelled")).toContain("TERM");
      expect(isAlive(instance)).toBe(false);
    });
  });
});
