import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BerthClient } from "../../client/client.ts";
import { agentProgram, eventually, TestCluster } from "../support/cluster.ts";
import { Link } from "./link.ts";
import { SmallDisk } from "./small-disk.ts";

const TIMING = ["--tick", "500ms", "--repair-after", "3s", "--silent-after", "3s", "--lost-after", "5s"];
const SETTINGS = { jobs: { max: 12 }, health: { selfHealDelay: "500ms" }, gpus: { discover: false } };
export const PATIENCE_MS = 120_000;

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

/** An agent that reaches the cluster only through its own link, and keeps its state on its own small disk. */
class Host {
  static async join(cluster, name) {
    const host = Object.assign(new Host(), { name });
    const generated = await cluster.join(name, "--no-start", SETTINGS);
    const file = (suffix) => join(cluster.root, `${name}.${suffix}`);
    host.link = await Link.open(() => Number(new URL(cluster.config.endpoint).port));
    host.disk = new SmallDisk(file("state"), 64);
    host.config = file("agent.json");
    host.logFile = file("log");
    const direct = readJson(join(dirname(generated), "cluster.json"));
    writeFileSync(file("link.json"), JSON.stringify({ ...direct, endpoint: host.link.endpoint }));
    const own = { connection: file("link.json"), stateDir: host.disk.path };
    writeFileSync(host.config, JSON.stringify({ ...readJson(generated), ...own }));
    return host;
  }

  start() {
    const log = openSync(this.logFile, "a");
    this.agent = spawn(process.execPath, [agentProgram, "run", "--config", this.config], {
      // In a session of its own, as a service is; else a busy test run starves it into silence.
      detached: true,
      stdio: ["ignore", log, log],
    });
    closeSync(log);
    this.exit = once(this.agent, "exit");
  }

  /** Gives the agent's exit code and signal. */
  stop(signal) {
    this.agent?.kill(signal);
    return this.exit;
  }

  async kill() {
    const [code, signal] = await this.stop("SIGKILL");
    assert.equal(signal, "SIGKILL", `the agent of ${this.name} had already exited with ${code}`);
  }

  get log() {
    return readFileSync(this.logFile, "utf8");
  }

  timesLogged(message) {
    return this.log.split(message).length - 1;
  }
}

/** A local cluster of four such hosts. */
export class Site {
  cluster = new TestCluster();
  hosts = [];

  async open() {
    await this.cluster.up("--no-host", ...TIMING);
    this.client = BerthClient.connect({ home: this.cluster.home });
    for (const name of ["north", "east", "south", "west"]) {
      this.hosts.push(await Host.join(this.cluster, name));
      this.hosts.at(-1).start();
    }
    for (const host of this.hosts) await this.hostIs(host, "READY");
  }

  hostIs({ name }, state) {
    const look = async () => (await this.client.hosts()).find(({ host }) => host === name)?.state === state;
    return eventually(`${name} to be ${state}`, look, PATIENCE_MS);
  }

  jobIs(id, what, holds) {
    const look = async () => {
      const status = await this.client.status(id);
      return holds(status) && status;
    };
    return eventually(`${id} ${what}`, look, PATIENCE_MS);
  }

  logs() {
    const agents = this.hosts.map(({ name, log }) => `${name}:\n${log.slice(-1500)}`);
    return [this.cluster.logs(), ...agents].join("\n");
  }

  /** After a failure, jobs may still run: only a working agent can end them and remove their cgroups. */
  async close() {
    try {
      if (this.cluster.cgroups().length > 0) {
        await this.cluster.up();
        for (const host of this.hosts) {
          await host.stop("SIGKILL");
          host.link.mend();
          host.disk.free();
          host.start();
        }
        await this.cluster.spawn(["cancel", "--all", "--all-users", "--grace", "0", "--wait"], {
          timeout: 30_000,
        });
        for (const host of this.hosts) await this.hostIs(host, "READY");
      }
    } finally {
      this.client?.close();
      for (const host of this.hosts) {
        await host.stop("SIGTERM");
        host.link.close();
        host.disk.remove();
      }
      await this.cluster.destroy();
    }
  }
}
