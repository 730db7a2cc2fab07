import { once } from "node:events";
import { chmodSync, chownSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { credentialsOf } from "../../infra/local/keys.ts";
import { cannotConfine, eventually, isAlive, TestCluster } from "../support/cluster.ts";
import { readableCopy } from "../support/readable-copy.ts";
import { describeUnless } from "../support/requires.ts";

/** Every Debian system has these users. `games` is in the operators' group. */
const USERS = { daemon: [1, 1], bin: [2, 2], games: [5, 60], nameless: [54_321, 54_321] };
const SMALL = "--cpus 0 --mem 64M";

describeUnless(cannotConfine && "becoming other users takes root")("a cluster that a machine shares", () => {
  const cluster = new TestCluster();
  const inRoot = (...path) => join(cluster.root, ...path);
  let service;
  let hers;

  /** Runs a line as a user who has set nothing up. */
  const as = (user, line, env = {}) => {
    const [uid, gid] = USERS[user];
    return execa("sh", ["-c", line], {
      ...{ uid, gid, cwd: cluster.work, reject: false, all: true, stdin: "ignore", extendEnv: false },
      env: {
        HOME: inRoot(user),
        PATH: `${inRoot("bin-folder")}:/usr/bin:/bin`,
        BERTH_SHARED_HOME: cluster.home,
        ...env,
      },
    });
  };
  const said = async (...given) => (await as(...given)).all;

  beforeAll(async () => {
    cluster.options.command = readableCopy(cluster.root);
    chmodSync(cluster.work, 0o1777);
    for (const [user, [uid, gid]] of Object.entries(USERS)) {
      mkdirSync(inRoot(user));
      chownSync(inRoot(user), uid, gid);
    }
    await cluster.berth("slurm", "link", inRoot("bin-folder"));
    writeFileSync(inRoot("bin-folder/berth"), `#!/bin/sh\nexec ${cluster.options.command.join(" ")} "$@"\n`, {
      mode: 0o755,
    });
    await cluster.up("--shared", "--operators", "games");
    service = cluster.spawn(["local", "up", "--shared"]);
    const script = "#!/bin/sh\n# password: quartz-otter\necho $(id -un) $TOKEN\nsleep 600\n";
    writeFileSync(inRoot("daemon/job.sh"), script);
    const id = await said("daemon", `berth submit ${SMALL} --env TOKEN=amber-heron ~/job.sh`);
    hers = await cluster.reaches(id, "RUNNING");
  });
  afterAll(async () => {
    await cluster.destroy();
    await service;
  });

  test("each user's commands find it, and their jobs run as they are", async () => {
    // The files of a private cluster that `berth run` once made must not get in the way.
    const stale = JSON.stringify({ ...cluster.config, socket: undefined, credentials: undefined });
    await as("bin", `mkdir -p ~/.berth/local && echo '${stale}' > ~/.berth/cluster.json`);
    expect(await said("bin", `berth run ${SMALL} -- id -un`)).toBe("bin");
    expect(await said("bin", "squeue -h -o %u")).toBe("daemon");
    expect(await said("bin", "berth run --user root -- id", { USER: "root", LOGNAME: "root" })).toMatch(
      /Access\/permission denied: bin may submit jobs only as bin/,
    );
    expect(await said("nameless", "berth queue", { USER: "daemon" })).toMatch(/user id 54321 has no name/);
  });

  test("a colleague is refused, in Slurm's words", async () => {
    const { id, number } = hers;
    const refusals = {
      [`scancel ${number}`]: `scancel: error: Kill job error on job id ${number}: Access/permission denied`,
      "scancel -u daemon": `scancel: error: Kill job error on job id ${number}: Access/permission denied`,
      [`scontrol requeue ${number}`]: `Access/permission denied for job ${number}`,
      [`srun --jobid ${number} true`]: `srun: error: Unable to create step for job ${number}: Access/permission denied`,
      [`qdel ${number}`]: `qdel: Unauthorized Request  ${number}.berth`,
      [`berth cancel ${id}`]: `berth: job ${number}: Access/permission denied: it belongs to daemon`,
      [`berth logs ${id}`]: `berth: Access/permission denied: job ${id} belongs to daemon, not bin`,
    };
    for (const [line, all] of Object.entries(refusals))
      expect(await as("bin", line)).toMatchObject({ all, failed: true });
    expect(await said("bin", "scancel -t RUNNING")).toBe("");
    expect((await cluster.status(id)).state).toBe("RUNNING");
  });

  test("only its own user and operators read a job's output, variables and script, or a key", async () => {
    for (const user of ["daemon", "games"])
      expect(await said(user, `berth logs ${hers.id}`)).toBe("daemon amber-heron");
    const ownKey = JSON.parse(readFileSync(join(cluster.home, "keys/1.daemon"), "utf8")).secretAccessKey;
    const jobFolder = await said("daemon", `berth shell ${hers.id} -- sh -c 'dirname $BERTH_ENV_FILE'`);
    const secrets = ["amber-heron", "quartz-otter", ownKey, cluster.config.credentials.secretAccessKey];
    const files = (await execa("find", [cluster.home, `${jobFolder}/`, "-type", "f"])).stdout.split("\n");
    const found = (user) =>
      said(user, `cat ${files.join(" ")} 2>/dev/null`).then((text) =>
        secrets.filter((secret) => text.includes(secret)),
      );
    expect(await found("daemon")).toEqual(expect.arrayContaining(["quartz-otter", ownKey]));
    expect(await found("bin")).toEqual([]);
    expect(await said("bin", "berth tenants")).toMatch(/only an operator may manage tenants/);
  });

  test("an operator sees every tenant in one queue, and a whole tenant's role is saved from a typo", async () => {
    await cluster.berth("tenants", "set", "guests", "--users", "bin,daemon");
    const { secret } = JSON.parse(readFileSync(join(cluster.home, "local/state.json"), "utf8"));
    const credentials = credentialsOf(secret, { role: "tenant", name: "guests" });
    const guest = { BERTH_HOME: inRoot("guests") };
    mkdirSync(guest.BERTH_HOME);
    const config = { ...cluster.config, credentials, tenant: "guests", operator: false };
    writeFileSync(inRoot("guests/cluster.json"), JSON.stringify(config));
    await as("daemon", `berth submit --hold --id ${hers.id} -- true; sbatch -H -a 1-3 --wrap true`, guest);

    const queue = await said("games", "berth queue");
    expect(queue).toMatch(/NUMBER +TENANT/);
    const [array, twin] = [...queue.matchAll(/(\d+) +guests/g)].map(([, number]) => number);
    const lines = `${hers.number} local\n${twin} guests\n${array}_[1-3] guests`;
    expect(await said("games", "squeue -h -S i -o '%i %a'")).toBe(lines);
    const sacct = `sacct -nXP -j ${hers.number},${twin},${array} -o jobid,account --delimiter ' '`;
    expect(await said("games", sacct)).toBe(lines);

    expect(await said("bin", `berth cancel ${twin}`, guest)).toMatch(/belongs to daemon; if you mean it/);
    expect(await said("bin", `scancel ${twin}`, guest)).toMatch(/denied\nberth: .* add -u daemon/);
    expect(await said("bin", `berth update ${hers.id} --name meant`, guest)).toBe("");

    expect(
      await said(
        "games",
        `scancel ${twin} ${array}_2 && berth cancel '${array}_[3]' && squeue -h -S i -o %i`,
      ),
    ).toBe(`${hers.number}\n${array}_[1]`);
    expect(await cluster.status(twin)).toMatchObject({ name: "meant", state: "CANCELLED" });
  });

  test("a control plane that dies is started again", async () => {
    const { pid } = await cluster.json("local", "status");
    process.kill(pid, "SIGKILL");
    await eventually("it to end", () => !isAlive(pid));
    await eventually("another", async () => (await as("bin", "squeue -h -u daemon -o %T")).all === "RUNNING");
  });

  test("nothing is sent to its port once it has stopped, and no private cluster takes its place", async () => {
    await cluster.down();
    expect((await service).exitCode).toBe(0);
    let calls = 0;
    const squatter = createServer((socket) => socket.destroy(void calls++));
    await once(squatter.listen(new URL(cluster.config.endpoint).port, "127.0.0.1"), "listening");
    try {
      for (const user of ["bin", "games"])
        expect(await said(user, "berth run -- true")).toMatch(
          /^berth: this machine's shared cluster is not running/,
        );
      await cluster.up();
      expect(await said("daemon", `berth cancel --grace 0 --wait ${hers.id}`)).toBe("");
    } finally {
      squatter.close();
    }
    expect(calls).toBe(0);
  });

  test("it is not shared by a user, from a place that a user could take, or in place of a private cluster", async () => {
    const share = async (home) =>
      (await cluster.spawn(["local", "up", "--shared", "-d"], { env: { BERTH_HOME: home } })).stderr;
    expect(await said("games", "berth local up --shared -d")).toMatch(/only root may share a cluster/);
    expect(await share(inRoot("bin/cluster"))).toMatch(/bin is not root's alone to write/);
    expect(await share(inRoot("guests"))).toMatch(/already has a cluster that is not shared/);
  });
});
