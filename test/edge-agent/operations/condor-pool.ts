import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const cache = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "berth-test");
export const condorTools = join(cache, "htcondor/bin");
const daemons = join(cache, "htcondor-daemons");

export const condorMissing =
  !(existsSync(join(condorTools, "condor_rm")) && existsSync(join(daemons, "condor_schedd"))) &&
  "HTCondor is not installed; run .ci/install.d/drivers.sh";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((done) => server.close(done));
  return port;
}

/** A personal pool on loopback: a collector and the named schedds. With no negotiator, its jobs never start. */
export async function startPool(names) {
  const directory = mkdtempSync(join(tmpdir(), "berth-condor-"));
  chmodSync(directory, 0o755);
  // HTCondor takes no jobs from root.
  const ids =
    process.getuid() === 0 ? { uid: 65534, gid: 65534 } : { uid: process.getuid(), gid: process.getgid() };
  const user = execFileSync("id", ["-nu", `${ids.uid}`], { encoding: "utf8" }).trim();
  const address = `127.0.0.1:${await freePort()}`;
  const config = join(directory, "condor_config");
  const settings = {
    COLLECTOR_HOST: address,
    NETWORK_INTERFACE: "127.0.0.1",
    NETWORK_HOSTNAME: "localhost",
    BIND_ALL_INTERFACES: false,
    ENABLE_IPV6: false,
    USE_SHARED_PORT: false,
    USE_PROCD: false,
    // The daemons have no common master to hand them a session.
    SEC_USE_FAMILY_SESSION: false,
    CONDOR_DEVELOPERS_COLLECTOR: "NONE",
    CONDOR_IDS: `${ids.uid}.${ids.gid}`,
    UID_DOMAIN: "localhost",
    LOCAL_DIR: directory,
    LOG: directory,
    LOCK: directory,
    SEC_PASSWORD_DIRECTORY: directory,
    SEC_DEFAULT_AUTHENTICATION_METHODS: "CLAIMTOBE",
    SEC_CLAIMTOBE_USER: user,
    ALLOW_READ: "127.0.0.1",
    ALLOW_WRITE: "127.0.0.1",
    ALLOW_DAEMON: "127.0.0.1",
    ALLOW_ADVERTISE_SCHEDD: "127.0.0.1",
    SCHEDD_INTERVAL: 2,
    CONDOR_FSYNC: false,
    SHADOW: "/bin/false",
  };
  writeFileSync(
    config,
    Object.entries(settings)
      .map(([key, value]) => `${key} = ${value}\n`)
      .join(""),
  );
  const env = { PATH: process.env.PATH, HOME: directory, CONDOR_CONFIG: config };
  const running = new Map();

  function start(name, daemon, args = []) {
    const own = join(directory, name);
    mkdirSync(own);
    chownSync(own, ids.uid, ids.gid);
    const paths = { _CONDOR_LOG: own, _CONDOR_SPOOL: own, _CONDOR_LOCK: own, _CONDOR_SCHEDD_NAME: name };
    running.set(
      name,
      spawn(join(daemons, daemon), ["-f", ...args], { env: { ...env, ...paths }, stdio: "ignore" }),
    );
  }

  async function kill(name) {
    const child = running.get(name);
    running.delete(name);
    if (child.kill("SIGKILL")) await once(child, "exit");
  }

  const tool = (name, args, input) =>
    execFileSync(join(condorTools, name), args, { env, input, encoding: "utf8" });
  async function until(args, wanted) {
    for (let tries = 0; tries < 200; tries++) {
      const { status, stdout } = spawnSync(join(condorTools, "condor_status"), args, {
        env,
        encoding: "utf8",
      });
      if (status === 0 && wanted.every((name) => stdout.includes(name))) return;
      await sleep(200);
    }
    throw new Error(`the pool did not come up; see ${directory}`);
  }

  const pool = {
    address,
    config,
    directory,
    kill,
    /** Returns the new jobs' ids. */
    submit(schedd, count, lines = "") {
      const description = `executable = /bin/true\ninitialdir = /tmp\n${lines}\nqueue ${count}\n`;
      const cluster = Number.parseInt(
        tool("condor_submit", ["-name", schedd, "-terse", "-"], description),
        10,
      );
      return Array.from({ length: count }, (_, proc) => `${cluster}.${proc}`);
    },
    queued: (schedd) =>
      tool("condor_q", [
        "-name",
        schedd,
        "-allusers",
        "-format",
        "%d.",
        "ClusterId",
        "-format",
        "%d ",
        "ProcId",
      ])
        .split(/\s+/)
        .filter(Boolean),
    async stop() {
      await Promise.all([...running.keys()].map(kill));
      rmSync(directory, { recursive: true, force: true });
    },
  };
  try {
    start("collector", "condor_collector", ["-p", address.split(":")[1]]);
    await until(["-any"], []);
    for (const name of names) start(name, "condor_schedd");
    await until(["-schedd", "-af", "Name"], names);
  } catch (error) {
    await Promise.all([...running.keys()].map(kill));
    throw error;
  }
  return pool;
}
