import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { logChunkOffset, logPrefix } from "../../events/connection.ts";
import { memberKey } from "../../events/names.ts";
import { KeyPair, sealedFor } from "../../events/sealing.ts";
import { refOf, runCommand, stopCommand } from "./agent-commands.ts";
import { AgentServices } from "./agent-services.ts";
import { agentProgram, cgroupsNamed, eventually } from "./cluster.ts";

export const NOBODY = 65_534;
export const sh = (script, ...args) => ["sh", "-c", script, "sh", ...args];

/**
 * The built agent on this kernel, with the test in the control plane's place. `uid` runs it without root;
 * `wrapper` is a command that ends by executing the agent.
 */
export class AgentRig {
  services = new AgentServices();
  prefix = `berth-rig-${randomBytes(4).toString("hex")}`;
  log = "";
  #sent = new Map();

  constructor(settings = {}, { uid, wrapper = [] } = {}) {
    this.wrapper = wrapper;
    this.settings = settings;
    this.uid = uid;
  }

  async up() {
    this.root = fs.mkdtempSync(join(tmpdir(), "berth-rig-"));
    this.work = join(this.root, "work");
    this.stateDir = join(this.root, "state");
    this.config = join(this.root, "agent.json");
    fs.mkdirSync(this.work);
    fs.mkdirSync(this.stateDir);
    fs.chmodSync(this.root, 0o755);
    fs.chmodSync(this.work, 0o777);
    this.program = agentProgram;
    if (this.uid) {
      // The project may lie where other users cannot read.
      fs.cpSync(agentProgram.replace(/\.js$/, ""), join(this.root, "berth-agent"), { recursive: true });
      this.program = join(this.root, "berth-agent.js");
      fs.copyFileSync(agentProgram, this.program);
      fs.writeFileSync(join(this.root, "package.json"), '{"type": "module"}');
      fs.chownSync(this.stateDir, this.uid, this.uid);
    }
    fs.writeFileSync(join(this.root, "cluster.json"), JSON.stringify(await this.services.listen()));
    return this.start();
  }

  async start(settings = this.settings) {
    const base = { host: { name: "node1" }, stateDir: "state", cgroups: { prefix: this.prefix } };
    fs.writeFileSync(this.config, JSON.stringify({ ...base, gpus: { discover: false }, ...settings }));
    const seen = this.services.reports.length;
    const [program, ...args] = [
      ...this.wrapper,
      process.execPath,
      this.program,
      "run",
      "--config",
      this.config,
    ];
    this.process = spawn(program, args, {
      cwd: this.root,
      env: { PATH: process.env.PATH, AWS_EC2_METADATA_DISABLED: "true" },
      stdio: ["ignore", "ignore", "pipe"],
      ...(this.uid && { uid: this.uid, gid: this.uid }),
    });
    this.process.stderr.on("data", (text) => {
      this.log += text;
    });
    await this.until("a hello", () => this.services.reports.slice(seen).some(({ type }) => type === "hello"));
    return this;
  }

  async kill(signal = "SIGKILL") {
    if (this.process.kill(signal)) await once(this.process, "exit");
    this.services.dropPoll();
  }

  async until(what, look) {
    return eventually(what, look).catch((error) => {
      throw new Error(`${error.message}\n${this.log.slice(-3000)}`);
    });
  }

  get profile() {
    return this.services.reports.findLast(({ type }) => type === "hello").profile;
  }

  get cpus() {
    return this.profile.offer.topology.cpus.map(({ id }) => id);
  }

  send(...commands) {
    const { incarnation } = this.profile;
    this.services.enqueue(
      ...commands.map((each) => JSON.stringify({ ...each, incarnation: each.incarnation || incarnation })),
    );
  }

  /** The field of a `run` that gives a job these variables, as the control plane seals them. */
  sealed(jobId, env) {
    return { sealedEnv: new KeyPair().seal(env, this.profile.publicKey, sealedFor.member(refOf(jobId))) };
  }

  /** Sends a `run`. Called again for the same job, it sends the changes with the next `seq`. */
  run(jobId, spec = {}, more = {}) {
    const last = this.#sent.get(jobId) ?? { seq: 0, spec: { chdir: this.work } };
    const next = { ...last, ...more, seq: last.seq + 1, spec: { ...last.spec, ...spec } };
    this.#sent.set(jobId, next);
    this.send(runCommand(jobId, next));
    return this.reported(
      jobId,
      ({ ack, phase }) => (ack >= next.seq && phase !== "starting") || phase === "ended",
    );
  }

  stop(jobId, graceMs = 0) {
    this.send(stopCommand(jobId, { seq: 99, graceMs }));
    return this.ended(jobId);
  }

  latest(jobId) {
    return this.services.reports.findLast((report) => report.type === "member" && report.ref.jobId === jobId);
  }

  reported(jobId, matches) {
    return this.until(`a report on ${jobId}`, () => {
      const report = this.latest(jobId);
      return report && matches(report) && report;
    });
  }

  /** The last report, with the result's fields and the shipped output beside its own. */
  async ended(jobId) {
    const report = await this.reported(jobId, ({ phase }) => phase === "ended");
    return {
      ...report,
      ...report.result,
      stdout: this.shipped(jobId),
      stderr: this.shipped(jobId, "stderr"),
    };
  }

  async finish(jobId, spec, more) {
    await this.run(jobId, spec, more);
    return this.ended(jobId);
  }

  shipped(jobId, stream = "stdout") {
    const prefix = logPrefix("node1", refOf(jobId), stream);
    const keys = [...this.services.objects.keys()]
      .filter((key) => logChunkOffset(prefix, key) !== null)
      .sort();
    return Buffer.concat(keys.map((key) => this.services.objects.get(key))).toString();
  }

  /** The job's first line of output, once it has been shipped. */
  said(jobId) {
    return this.until(`output from ${jobId}`, () => /^(.+)\n/.exec(this.shipped(jobId))?.[1]);
  }

  jobFile(jobId, name = "") {
    return join(this.stateDir, "jobs", memberKey(refOf(jobId)), name);
  }

  cgroupsOf(jobId) {
    const paths = cgroupsNamed(this.prefix).map((tree) => join(tree, `job.${memberKey(refOf(jobId))}`));
    return paths.filter((path) => fs.existsSync(path));
  }

  async destroy() {
    if (!this.process) return;
    try {
      this.services.cut.clear();
      if (this.process.exitCode !== null || this.process.signalCode !== null) await this.start();
      const live = [...this.#sent.keys()].filter((jobId) => this.latest(jobId)?.phase !== "ended");
      await Promise.all(live.map((jobId) => this.stop(jobId)));
    } finally {
      await this.kill("SIGTERM");
      this.services.close();
      fs.rmSync(this.root, { recursive: true, force: true });
    }
  }
}
