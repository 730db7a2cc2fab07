import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { mapLimited } from "../../shared/batches.ts";
import { MiB } from "../../shared/units.ts";
import { eventually, untilExists } from "../support/cluster.ts";
import { PATIENCE_MS } from "./site.ts";

const NOTE_RUN = 'echo "$BERTH_JOB_ID $BERTH_ATTEMPT $BERTH_HOST" >>runs; echo "$BERTH_JOB_ID"';

/** The jobs, what each should end with, and what they themselves recorded. */
export class Workload {
  jobs = new Map();

  constructor(site, below) {
    Object.assign(this, { site, below });
  }

  /** Drawn before any is submitted, so that a seed gives the same jobs whatever the timing. */
  draw(count) {
    const { below } = this;
    return Array.from({ length: count }, () => ({
      id: this.#newId("job"),
      exitCode: below(3) === 0 ? 1 + below(120) : 0,
      requeue: below(10) === 0,
      // One kind leaves a process behind, in a session of its own.
      work: ["true", "true", "sleep 0.2", "sleep 1", "(setsid sleep 600 &)"][below(5)],
    }));
  }

  /** Plain jobs that take nothing from the seed. */
  fillers(count) {
    const plain = { exitCode: 0, requeue: false, work: "true" };
    return Array.from({ length: count }, () => ({ id: this.#newId("filler"), ...plain }));
  }

  submitAll(jobs) {
    return mapLimited(jobs, (job) => this.#submit(job), 4);
  }

  /** A job that is running when this returns, and ends when `release` is called. */
  async witness({ host, requeue = false } = {}) {
    const id = this.#newId("witness");
    const work = `${untilExists(id)}; touch ${id}.done`;
    await this.#submit({ id, exitCode: 42, requeue, work }, host && { hosts: [host.name] });
    const { attempt, placement } = await this.site.jobIs(id, "to run", ({ state }) => state === "RUNNING");
    const { cluster, hosts } = this.site;
    const release = () => {
      cluster.touch(id);
      return eventually(`${id} to finish`, () => existsSync(join(cluster.work, `${id}.done`)), PATIENCE_MS);
    };
    return { id, attempt, host: hosts.find(({ name }) => name === placement[0].host), release };
  }

  runs() {
    const lines = readFileSync(join(this.site.cluster.work, "runs"), "utf8").trim().split("\n");
    return lines
      .map((line) => line.split(" "))
      .map(([id, attempt, host]) => ({ id, attempt: +attempt, host }));
  }

  #newId(kind) {
    const id = `${kind}-${this.jobs.size}`;
    this.jobs.set(id, null);
    return id;
  }

  /** As a careful client does: again under the same id, until it is answered. */
  async #submit(job, constraints = {}) {
    const { client, cluster } = this.site;
    this.jobs.set(job.id, job);
    const spec = {
      user: "root",
      command: ["sh", "-c", `${NOTE_RUN}; ${job.work}; exit ${job.exitCode}`],
      chdir: cluster.work,
      env: { CHAOS_RUN: cluster.root },
      resources: { cpus: 0, memoryBytes: 32 * MiB },
      requeue: job.requeue,
      constraints,
    };
    for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(200)) {
      try {
        return await client.submit(spec, { id: job.id });
      } catch (error) {
        if (Date.now() > deadline || /Input|Rejected/.test(error.constructor.name)) throw error;
      }
    }
  }
}
