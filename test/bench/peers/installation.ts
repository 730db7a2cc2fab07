import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { basename, join } from "node:path";
import { execa } from "execa";
import { eventually } from "../../support/cluster.ts";

export const peersFolder = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "berth-test");

export const whyMissing = (program) =>
  !existsSync(program) && `there is no ${program}; scripts/install-peers.sh fetches it`;

export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** A peer's private folder, and the daemons that run from it as this process's children. */
export class Installation {
  root = mkdtempSync(join(tmpdir(), "berth-peer-"));
  #daemons = [];

  constructor() {
    chmodSync(this.root, 0o755);
  }

  path(name) {
    return join(this.root, name);
  }

  folder(name) {
    mkdirSync(this.path(name));
    return this.path(name);
  }

  file(name, content, mode = 0o644) {
    writeFileSync(this.path(name), content, { mode });
    return this.path(name);
  }

  daemon(program, args, options) {
    const log = this.path(`${basename(program)}-${this.#daemons.length}.log`);
    const output = { file: log, append: true };
    const child = execa(program, args, {
      cwd: this.root,
      reject: false,
      buffer: false,
      stdio: ["ignore", output, output],
      ...options,
    });
    this.#daemons.push({ child, log });
    return child.pid;
  }

  /** As `eventually`, but a daemon that has ended is a failure at once, in its own words. */
  until(what, look) {
    return eventually(what, () => {
      const ended = this.#daemons.find(({ child }) => child.exitCode !== null || child.signalCode !== null);
      if (ended) throw new Error(`${basename(ended.log)}: ${readFileSync(ended.log, "utf8").slice(-2000)}`);
      return look();
    });
  }

  async remove() {
    for (const { child } of this.#daemons.toReversed()) {
      child.kill();
      await child;
    }
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** Gives what `start` makes of a new installation, which is removed if that fails. */
export async function install(start) {
  const installation = new Installation();
  try {
    return await start(installation);
  } catch (error) {
    await installation.remove();
    throw error;
  }
}
