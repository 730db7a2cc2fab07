import { createHandlers } from "../../../functions/handlers.ts";
import { MINUTE_MS } from "../../../shared/units.ts";
import { PoolRecord, TenantRecord } from "../../../store/pool-records.ts";
import { ControlPlane } from "../../support/control-plane.ts";
import { savedUsage } from "../../support/saved-state.ts";
import { describeHost } from "../host.ts";

/** Rare, to save time. No host is blamed for its silence between ticks this far apart. */
export const TICK_MS = 20 * MINUTE_MS;

/** Which function instance takes each call: each gives a function that picks the handlers for the next one. */
export const INSTANCES = {
  "one warm instance": (create) => {
    const only = create();
    return () => only;
  },
  "a fresh instance for every call": (create) => create,
  "three instances that take turns": (create, dice) => {
    const instances = [create(), create(), create()];
    let current = instances[0];
    return () => {
      if (dice.chance(0.2)) current = dice.pick(instances);
      return current;
    };
  },
};

/**
 * The real handlers, with hosts that do just as they are told. One thing happens at a time: a submit, an end or a
 * tick. The handlers finish all that follows from it, and then `observer` is shown the result.
 */
export class Site {
  plane = new ControlPlane();
  #agenda = [];
  #submitted = 0;
  /** By job id, or an array's: the job as the workload gave it, and what to do once it starts. */
  #jobs = new Map();

  constructor(observer, pickInstances) {
    this.observer = observer;
    const next = pickInstances(() => createHandlers(this.plane.services));
    const call = (name) => [name, (event, context) => next()[name](event, context)];
    this.plane.handlers = Object.fromEntries(Object.keys(this.plane.handlers).map(call));
  }

  after(ms, act) {
    const at = this.plane.time + ms;
    const before = this.#agenda.findIndex((entry) => entry.at > at);
    this.#agenda.splice(before < 0 ? this.#agenda.length : before, 0, { at, act });
  }

  every(gapMs, act) {
    this.after(gapMs(), () => {
      this.every(gapMs, act);
      act();
    });
  }

  /** Schedules something that reaches the handlers. */
  #event(ms, act) {
    const { plane, observer } = this;
    this.after(ms, async () => {
      observer.advanceTo(plane.time);
      await act();
      await this.#obeyCommands();
      for (const { err } of plane.errors) observer.fail(`a handler failed: ${err?.stack}`);
      for (const { reason } of plane.rejections()) observer.fail(`a job was rejected: ${reason}`);
      plane.notices.length = 0;
      observer.settled();
    });
  }

  submit(job, onStart = () => {}) {
    this.#event(0, () => {
      const jobId = `j${this.#submitted++}`;
      const { tenant, cpus, gpus, nodes, tasks, priority, limitMs } = job;
      const spec = { user: tenant, command: ["true"], resources: { cpus, gpus }, nodes, priority };
      if (limitMs) spec.timeLimitMs = limitMs;
      if (tasks) spec.array = { ranges: [{ first: 1, last: tasks }] };
      this.#jobs.set(jobId, { job, onStart });
      for (let task = 1; task <= (tasks ?? 1); task++)
        this.observer.submitted({ ...job, id: tasks ? `${jobId}_${task}` : jobId });
      return this.plane.send("Submit Job", { jobId, spec }, `berth.tenant.${tenant}`);
    });
  }

  /** Submits `count` jobs, and another `pauseMs` after each of them starts. */
  keepWaiting(count, nextJob, pauseMs = 0) {
    const submitNext = () => this.submit(nextJob(), () => this.after(pauseMs, submitNext));
    for (let n = 0; n < count; n++) submitNext();
  }

  async run({ hosts, shares, lastsMs, begin }) {
    const { plane, observer } = this;
    await plane.store.pools.put("default", PoolRecord.parse({ pool: "default" }));
    for (const [tenant, share] of Object.entries(shares)) {
      const grants = { users: [tenant], pools: ["*"], secretPrefixes: [], maxPriority: 1 };
      await plane.store.tenants.put(tenant, TenantRecord.parse({ tenant, shares: share, ...grants }));
    }
    for (const host of hosts) await plane.addHost(host.name, { offer: describeHost(host.name, host).offer });
    await plane.drain();

    const end = plane.time + lastsMs;
    begin(this);
    for (let ms = TICK_MS; ms <= lastsMs; ms += TICK_MS)
      this.#event(ms, () => this.#tick(Object.keys(shares)));
    while (this.#agenda[0]?.at <= end && !observer.failure) {
      const { at, act } = this.#agenda.shift();
      // No two things happen in one millisecond, so jobs never tie in age.
      plane.time = Math.max(at, plane.time + 1);
      await act();
    }
  }

  async #tick(tenants) {
    await this.plane.handlers.tick({}, {});
    await this.plane.drain();
    for (const tenant of tenants)
      this.observer.usageSaved(tenant, await savedUsage(this.plane.store, tenant));
  }

  async #obeyCommands() {
    const { plane } = this;
    for (await plane.drain(); plane.commands.length > 0; await plane.drain()) {
      const runs = plane.commands.splice(0).filter(({ type }) => type === "run");
      for (const jobId of new Set(runs.map(({ ref }) => ref.jobId)))
        await this.#start(
          jobId,
          runs.filter(({ ref }) => ref.jobId === jobId),
        );
    }
  }

  async #start(jobId, commands) {
    const startedAt = this.plane.time;
    const { job, onStart } = this.#jobs.get(jobId.split("_")[0]);
    this.observer.started(
      jobId,
      commands.map(({ host, allocation }) => ({ host, allocation })),
    );
    await this.#report(commands, { startedAt, phase: "running", result: null });
    onStart();
    this.#event(job.runMs, () => {
      this.observer.ended(jobId);
      const exit = { cause: "exited", failure: null, exitCode: 0, reason: null, output: null };
      return this.#report(commands, {
        startedAt,
        phase: "ended",
        result: { ...exit, endedAt: this.plane.time },
      });
    });
  }

  async #report(commands, fields) {
    const rest = { type: "member", refusal: null, observedAt: this.plane.time, unenforced: [], usage: {} };
    for (const { host, ref, seq } of commands)
      await this.plane.report(host, { ...rest, ref, ack: seq, ...fields });
  }
}
