// Each story takes jobs through one condition that the release can leave in the table, and on to their ends.
// `isStored` knows that condition from the release's job items; `ends` has each job's state and exit status.
import { GiB } from "../../shared/units.ts";

const cpus = (count, rest = {}) => ({ resources: { cpus: count }, ...rest });
const array = (last, maxRunning) => ({ array: { ranges: [{ first: 1, last }], maxRunning } });
const TWO_HOSTS = { a: {}, b: {} };
const FOUR_HOSTS = { a: {}, b: {}, c: {}, d: {} };
const COMPLETED = ["COMPLETED", 0];

async function pause(plane, type, suspended) {
  await plane.request(type, { jobId: "j" });
  await plane.obey("j", { suspended });
}

/** Ends job `j` with that result. */
function endingAs(state, exitCode, result) {
  return {
    isStored: ({ j }) => j?.state === state,
    ends: { j: [state, exitCode] },
    async tell(plane) {
      await plane.run("j");
      await plane.end(plane.latest("j"), { exitCode, ...result }, { usage: { cpuSeconds: 3 } });
    },
  };
}

const cancelledArray = {
  ends: { j: ["CANCELLED", null], j_1: COMPLETED, j_2: ["CANCELLED", 143], j_3: ["CANCELLED", null] },
  async tell(plane) {
    await plane.submit("j", array(3, 1));
    await plane.exit("j_1");
    await plane.obey("j_2", { type: "run" });
    await plane.request("Cancel Job", { jobId: "j" });
    await plane.obey("j_2", { type: "stop" });
  },
};

export const STORIES = {
  "a job that has ended COMPLETED": endingAs("COMPLETED", 0),
  "a job that has ended FAILED": endingAs("FAILED", 3),
  "a job that has ended TIMEOUT": endingAs("TIMEOUT", 143, { cause: "timeout" }),
  "a job that has ended OUT_OF_MEMORY": endingAs("OUT_OF_MEMORY", 137, { cause: "out-of-memory" }),
  "a job that has ended NODE_FAIL": endingAs("NODE_FAIL", null, { cause: "lost" }),

  "a job whose events are not yet published": {
    ...endingAs("COMPLETED", 0),
    isStored: ({ j }) => j?.state === "COMPLETED" && j.outbox.length > 0,
  },

  "a job that is starting": {
    ...endingAs("COMPLETED", 0),
    isStored: ({ j }) => j?.state === "STARTING",
  },

  "a job that waits behind one that runs": {
    isStored: ({ first, j }) => first?.state === "RUNNING" && j?.queued,
    ends: { first: COMPLETED, j: ["FAILED", 1] },
    async tell(plane) {
      await plane.run("first", cpus(2, { timeLimitMs: 3_600_000 }));
      await plane.submit("j");
      expect(plane.started()).toEqual(["first"]);
      await plane.exit("first");
      await plane.exit("j", 1);
    },
  },

  "a held job": {
    isStored: ({ j }) => j?.state === "HELD",
    ends: { j: COMPLETED },
    async tell(plane) {
      await plane.submit("j", { hold: true });
      await plane.pass(1);
      expect(plane.started()).toEqual([]);
      await plane.request("Release Job", { jobId: "j" });
      await plane.exit("j");
    },
  },

  "jobs that wait for another to end": {
    isStored: ({ first, next, never }) => first?.hasWaiters && next?.seen > 0 && never?.seen > 0,
    ends: { first: COMPLETED, next: COMPLETED, never: ["CANCELLED", null] },
    async tell(plane) {
      await plane.run("first");
      await plane.submit("next", { after: [{ jobId: "first" }] });
      await plane.submit("never", { after: [{ jobId: "first", outcome: "not-ok" }] });
      expect(plane.started()).toEqual(["first"]);
      await plane.exit("first");
      await plane.exit("next");
    },
  },

  "jobs that wait for a task that has not started, and for an id not yet submitted": {
    isStored: ({ sweep_2, late, next, last }) => !sweep_2 && !late && next && last,
    ends: { sweep: COMPLETED, late: COMPLETED, next: COMPLETED, last: COMPLETED },
    async tell(plane) {
      await plane.submit("sweep", array(2, 1));
      await plane.submit("next", { after: [{ jobId: "sweep_2" }] });
      await plane.submit("last", { after: [{ jobId: "late" }] });
      await plane.submit("late");
      for (const jobId of ["sweep_1", "sweep_2", "late"]) await plane.exit(jobId);
      // The release itself needs a tick to notice these ends.
      await plane.pass(1);
      for (const jobId of ["next", "last"]) await plane.exit(jobId);
    },
  },

  "a gang that is half started": {
    hosts: TWO_HOSTS,
    isStored: ({ j }) => j?.members.map(({ phase }) => phase).join() === "running,starting",
    ends: { j: COMPLETED },
    async tell(plane) {
      await plane.run("j", { nodes: 2 });
      expect(await plane.state("j")).toBe("STARTING");
      await plane.obey("j", { type: "run" }, 1);
      expect(await plane.state("j")).toBe("RUNNING");
      for (const member of [1, 0]) await plane.exit("j", 0, member);
    },
  },

  "a gang that is being stopped because one member failed": {
    hosts: TWO_HOSTS,
    isStored: ({ j }) => j?.verdict?.next === "FAILED" && j.state === "RUNNING",
    ends: { j: ["FAILED", 9] },
    async tell(plane) {
      await plane.run("j", { nodes: 2 });
      await plane.obey("j", { type: "run" }, 1);
      await plane.exit("j", 9, 1);
      await plane.obey("j", { type: "stop" });
    },
  },

  "a gang with a remote process that its host has not yet started": {
    hosts: TWO_HOSTS,
    isStored: ({ j }) => j?.members.some(({ spawns, ack, seq }) => spawns.length > 0 && ack < seq),
    ends: { j: COMPLETED },
    async tell(plane) {
      await plane.run("j", { nodes: 2, launch: "first" });
      await plane.obey("j", { idle: true }, 1);
      const { host, ref } = plane.latest("j");
      const spawn = (id) => plane.report(host, { type: "spawn", ref, target: 1, spawn: { id, argv: [id] } });
      await spawn("one");
      // The command is lost, so only the table knows of the process.
      plane.commands.pop();
      await plane.pass(1);
      expect(plane.latest("j", 1).spawns).toEqual([{ id: "one", argv: ["one"] }]);
      await plane.obey("j", { type: "run" }, 1);
      await spawn("two");
      expect(plane.latest("j", 1).spawns).toContainEqual({ id: "two", argv: ["two"] });
      await plane.exit("j");
      await plane.obey("j", { type: "stop" }, 1);
    },
  },

  "a suspended job": {
    isStored: ({ j }) => j?.state === "SUSPENDED",
    ends: { j: COMPLETED },
    async tell(plane) {
      await plane.run("j");
      await pause(plane, "Suspend Job", true);
      await pause(plane, "Resume Job", false);
      await plane.exit("j");
    },
  },

  "a job that waits to resume on CPUs that it lent": {
    isStored: ({ j }) => j?.resuming && j.seen === j.ticket,
    ends: { j: COMPLETED, borrower: COMPLETED, next: COMPLETED },
    async tell(plane) {
      await plane.run("j", cpus(2));
      await pause(plane, "Suspend Job", true);
      await plane.run("borrower");
      await plane.request("Resume Job", { jobId: "j" });
      await plane.submit("next");
      await plane.exit("borrower");
      await plane.obey("j", { suspended: false, allocation: { cpus: [0, 1] } });
      expect(plane.started()).toEqual(["j", "borrower"]);
      for (const jobId of ["j", "next"]) await plane.exit(jobId);
    },
  },

  "a job that is being resized": {
    isStored: ({ j }) => j?.members[0]?.proposed,
    ends: { j: COMPLETED, next: COMPLETED },
    async tell(plane) {
      await plane.run("j", { resources: { cpus: 2, memoryBytes: GiB } });
      await plane.submit("next");
      await plane.request("Change Job", { jobId: "j", change: { cpus: 1, memoryBytes: 2 * GiB } });
      expect(plane.started()).toEqual(["j"]);
      await plane.obey("j", { spec: { resources: { cpus: 1, memoryBytes: 2 * GiB } } });
      expect(plane.latest("next").allocation.cpus).not.toEqual(plane.latest("j").allocation.cpus);
      for (const jobId of ["j", "next"]) await plane.exit(jobId);
    },
  },

  "a job with a signal on its way": {
    isStored: ({ j }) => j?.members[0]?.signals.length > 0,
    ends: { j: ["FAILED", 138] },
    async tell(plane) {
      await plane.run("j");
      await plane.request("Signal Job", { jobId: "j", signal: "USR1" });
      await plane.pass(1);
      await plane.obey("j", { signals: [{ signal: "USR1" }] });
      await plane.request("Signal Job", { jobId: "j", signal: "HUP" });
      await plane.obey("j", { signals: [{ signal: "HUP" }] });
      await plane.exit("j", 138);
    },
  },

  "a job that is being cancelled": {
    isStored: ({ j }) => j?.verdict?.next === "CANCELLED" && j.state === "RUNNING",
    ends: { j: ["CANCELLED", 143] },
    async tell(plane) {
      await plane.run("j");
      await plane.request("Cancel Job", { jobId: "j", graceMs: 5000 });
      await plane.obey("j", { type: "stop", graceMs: 5000 });
    },
  },

  "a cancel that came before its job": {
    isStored: ({ j }) => j?.submitId === null,
    ends: { j: ["CANCELLED", null] },
    async tell(plane) {
      await plane.request("Cancel Job", { jobId: "j" });
      await plane.submit("j");
      expect(plane.started()).toEqual([]);
    },
  },

  "a job that failed to start on one host": {
    hosts: TWO_HOSTS,
    isStored: ({ j }) => j?.state === "PENDING" && j.failedHosts.length > 0,
    ends: { j: COMPLETED },
    async tell(plane) {
      await plane.submit("j");
      const first = plane.latest("j");
      await plane.end(first, { cause: "not-started", failure: "host", exitCode: null }, { startedAt: null });
      expect(plane.latest("j").host).not.toBe(first.host);
      await plane.exit("j");
    },
  },

  "a requeued job with a member left on a lost host": {
    hosts: FOUR_HOSTS,
    isStored: ({ j }) => j?.attempt === 2 && j.leftovers.some(({ result }) => !result),
    ends: { j: COMPLETED },
    async tell(plane) {
      await plane.run("j", { requeue: true });
      const { host, ref } = plane.latest("j");
      const profile = plane.heard.get(host);
      plane.heard.delete(host);
      const again = () => plane.commands.find(({ type, ref }) => type === "run" && ref.attempt === 2);
      // An upgrade that skips a tick starts the count of the host's silence afresh.
      for (let minute = 0; minute < 14 && !again(); minute++) await plane.pass(1);
      await plane.end(again());
      plane.heard.set(host, profile);
      plane.commands.length = 0;
      await plane.pass(1);
      await plane.obey("j", { type: "stop", host, ref });
    },
  },

  "an array that is part done": {
    isStored: ({ j }) => j?.tasks.ended.FAILED === 1 && j.tasks.taken < 5,
    ends: { j: ["FAILED", 1], j_1: ["FAILED", 1], j_2: COMPLETED, j_4: ["CANCELLED", null], j_5: COMPLETED },
    async tell(plane) {
      await plane.submit("j", array(5, 2));
      await plane.request("Cancel Job", { jobId: "j_4" });
      for (const task of [1, 2, 3, 5]) await plane.exit(`j_${task}`, task === 1 ? 1 : 0);
    },
  },

  "an array whose task is taken and has no item yet": {
    ...cancelledArray,
    isStored: ({ j, j_1 }) => j?.tasks.unborn.includes(1) && !j_1,
  },

  "an array that is being cancelled": {
    ...cancelledArray,
    isStored: ({ j }) => j?.verdict && j.state === "RUNNING",
  },

  "a drained host with an operation under way": {
    isStored: ({ j }) => j?.queued,
    ends: { j: COMPLETED },
    async tell(plane) {
      await plane.operate("Drain Host", { host: "a", reason: "new fans" });
      await plane.operate("Run Operation", { host: "a", operation: { kind: "watch" } });
      await plane.submit("j");
      await plane.pass(1);
      expect(plane.started()).toEqual([]);
      const { ref } = plane.commands.findLast(({ type }) => type === "operate");
      await plane.report("a", { type: "operated", ref, result: { ok: true, error: null, items: [] } });
      await plane.report("a", { type: "heartbeat", incarnation: "first", revision: 2, jobs: 0 });
      expect(plane.commands.at(-1).type).toBe("describe");
      await plane.operate("Undrain Host", { host: "a" });
      await plane.exit("j");
      expect(plane.notices.map(({ type }) => type)).toContain("Operation Finished");
    },
  },

  "a pool that is bursting": {
    isStored: ({ j }, plane) => j?.state === "PENDING" && plane.instances.size === 1,
    ends: { j: COMPLETED },
    async tell(plane) {
      await plane.submit("j", { pools: ["cloud"] });
      await plane.minutes(2, { boots: false });
      await plane.boot();
      await plane.obey("j", { host: "small-1" });
      await plane.exit("j");
      await plane.minutes(4);
      expect([plane.launched, plane.instances.size]).toEqual([["small"], 0]);
    },
  },
};
