import fc from "fast-check";
import { DAY_MS, GiB, HOUR_MS, MINUTE_MS } from "../../../shared/units.ts";
import { offer, TestPool } from "../../support/pool.ts";

const host = (cores, more = {}) => offer({ nodes: [{ cores }], ...more });
const hours = (count) => ({ timeLimitMs: count * HOUR_MS });

describe("order", () => {
  test("is priority, then age, across classes", () => {
    const pool = new TestPool({ h: host(8) });
    pool
      .submit("old")
      .submit("big", { cpus: 2 })
      .submit("urgent", { priority: 5 })
      .submit("young")
      .submit("low", { priority: -1 });
    expect(pool.started()).toEqual(["urgent", "old", "big", "young", "low"]);
  });

  test("follows a change of priority", () => {
    const pool = new TestPool({ h: host(1) }).submit("a").submit("b").submit("b", { priority: 1 });
    expect(pool.started()).toEqual(["b"]);
    expect(pool.waiting).toMatchObject([{ count: 1 }]);
  });

  test("shares one pass among tenants by their weights", () => {
    const pool = new TestPool({ h: host(8) }, { shares: { b: 3 } });
    pool.submit("a", { count: 100 }).submit("b", { tenant: "b", count: 100 });
    expect(pool.started().sort().join("")).toBe("aabbbbbb");
  });

  test("puts the lighter user first, across a restart, until the use has faded", () => {
    const pool = new TestPool({ h: host(1) });
    pool.place({}, "long");
    pool.now = DAY_MS;
    pool.end("long");
    pool.pass();
    const firstAfter = (delayMs) => {
      const next = new TestPool({ h: host(1) }, { state: pool.state });
      next.now = DAY_MS + delayMs;
      next.place({ tenant: "b" }, "short");
      next.now += HOUR_MS;
      next.end("short");
      return next.submit("of-b", { tenant: "b" }).submit("of-a").started();
    };
    expect(firstAfter(0)).toEqual(["of-b"]);
    expect(firstAfter(70 * DAY_MS)).toEqual(["of-a"]);
  });

  test("stops at the limit, and says whether more might start", () => {
    const pool = new TestPool({ h: host(3) }).submit("array", { count: 10 }).submit("capped", { count: 0 });
    expect(pool.decide(2)).toMatchObject({ starts: { length: 2 }, more: true });
    expect(pool.decide(3)).toMatchObject({ starts: { length: 3 }, more: false });
  });
});

describe("backfill", () => {
  function behindWideJob(running) {
    const pool = new TestPool({ h: host(4) });
    pool.place({ cpus: 2, ...running }, "running");
    return pool.submit("wide", { cpus: 4 });
  }

  test("starts only jobs that end before the waiting job can start", () => {
    const pool = behindWideJob(hours(2)).submit("endless").submit("long", hours(3)).submit("short", hours(2));
    expect(pool.started()).toEqual(["short"]);
    expect(pool.waiting.map(({ reason }) => reason)).toEqual([
      "needs 4 CPUs; the most free is 1, on h",
      "the free room is kept for job wide, which is ahead in the queue and waits for 1 job on 1 host to end; a job with a time limit of at most 2h may use it meanwhile",
    ]);
  });

  test("does not name another tenant's job", () => {
    const pool = behindWideJob({}).submit("wide", { cpus: 4, priority: 1 }).submit("theirs", { tenant: "b" });
    pool.pass();
    expect(pool.waiting.find(({ tenant }) => tenant === "b").reason).toMatch(/kept for another tenant's job/);
  });

  test("behind a job with no limit, starts only jobs that have one", () => {
    expect(behindWideJob({}).submit("endless").submit("limited", hours(9)).started()).toEqual(["limited"]);
  });

  test("keeps no room for a job until the one ahead of it has had that room", () => {
    const pool = new TestPool({ h: host(4) });
    pool.place({ cpus: 2, ...hours(10) });
    pool.place({ cpus: 1, ...hours(1) });
    pool.submit("wide", { cpus: 4 }).submit("endless", { cpus: 2 }).submit("filler", hours(5));
    expect(pool.started()).toEqual(["filler"]);
  });

  test.each([[{}], [hours(1)]])("a job that waits for a GPU does not block CPU jobs (%j)", (limit) => {
    const pool = new TestPool({ h: host(4, { gpus: [{}] }) });
    pool.place({ gpus: 1, ...limit });
    pool.submit("gpu", { gpus: 1 }).submit("cpu", { count: 5 });
    expect(pool.started()).toEqual(["cpu", "cpu", "cpu"]);
  });

  test("keeps one host, not all", () => {
    const pool = new TestPool({ a: host(2), b: host(2) });
    pool.place({ constraints: { hosts: ["a"] }, ...hours(5) });
    pool.place({ constraints: { hosts: ["b"] }, ...hours(1) });
    const starts = pool.submit("wide", { cpus: 2 }).submit("small", { count: 2 }).pass();
    expect(starts.map(({ members }) => members[0].host)).toEqual(["a"]);
  });

  test("a job that fits no open host blocks nobody", () => {
    const pool = new TestPool({ h: host(2) });
    pool.setHost("big", host(16), "drained");
    pool
      .submit("never", { gpus: 1, priority: 9 })
      .submit("drained", { cpus: 16 })
      .submit("plain", { count: 2 });
    expect(pool.started()).toEqual(["plain", "plain"]);
  });
});

describe("no starvation", () => {
  /** Runs an endless stream of small jobs, and returns the step at which "gang" starts. */
  function stepsUntilGangStarts(pool, running, stream, stepMs, most) {
    const jobs = new Map();
    for (let step = 0; step < most; step++) {
      for (const [key, endsAt] of running) if (endsAt === step) pool.end(key);
      while (pool.pending.size < 12) {
        const key = `small-${jobs.size}`;
        const { steps, limited, ...asked } = stream[jobs.size % stream.length];
        jobs.set(key, steps);
        pool.submit(key, { ...asked, timeLimitMs: limited ? (steps + 1) * stepMs : null });
      }
      for (const key of pool.started()) {
        if (key === "gang") return step;
        running.set(key, step + jobs.get(key));
      }
      pool.now += stepMs;
    }
    return Number.POSITIVE_INFINITY;
  }

  test("a gang starts within two job lengths, with or without time limits", () => {
    const small = fc.record({
      cpus: fc.integer({ min: 0, max: 3 }),
      cpuUnit: fc.constantFrom("thread", "thread", "core"),
      gpus: fc.constantFrom(0, 0, 0.3, 1),
      memoryBytes: fc.constantFrom(null, 5 * GiB),
      steps: fc.integer({ min: 1, max: 6 }),
      limited: fc.boolean(),
    });
    const gang = fc.constantFrom(
      { nodes: 3, cpus: 8 },
      { nodes: 2, cpus: 5, gpus: 1 },
      { nodes: 2, constraints: { wholeHost: true } },
      { nodes: 3, cpus: 2, cpuUnit: "core", constraints: { numa: "strict" } },
      {
        chunks: [
          [2, { gpus: 2 }],
          [3, { cpus: 4 }],
        ],
      },
      { chunks: [[5, { cpus: 4 }]] },
    );
    const machine = offer({ nodes: [{ cores: 2 }, { cores: 2 }], smt: 2, gpus: [{ node: 0 }, { node: 1 }] });
    fc.assert(
      fc.property(fc.array(small, { minLength: 1, maxLength: 8 }), gang, (stream, asked) => {
        const pool = new TestPool({ a: machine, b: machine, c: machine });
        const running = new Map();
        for (let n = 0; n < 16; n++) {
          const { steps, limited, ...resources } = stream[n % stream.length];
          const { key } = pool.place({ ...resources, timeLimitMs: limited ? 7 * MINUTE_MS : null });
          if (key) running.set(key, 1 + (n % 6));
        }
        pool.submit("gang", asked);
        expect(stepsUntilGangStarts(pool, running, stream, MINUTE_MS, 20)).toBeLessThanOrEqual(14);
      }),
      { seed: Number(process.env.SEED ?? 3), numRuns: Number(process.env.RUNS ?? 30) },
    );
  });

  function churning(pool, name) {
    return new Map([1, 2, 3, 4].map((step) => [pool.place({ constraints: { hosts: [name] } }).key, step]));
  }

  test("a job that never ends on the kept host does not hold a wide job for ever", () => {
    const pool = new TestPool({ a: host(4), b: host(4) });
    pool.place({ constraints: { hosts: ["a"] } }, "service");
    const running = churning(pool, "b");
    pool.submit("gang", { cpus: 4 });
    expect(stepsUntilGangStarts(pool, running, [{ steps: 4 }], 10 * MINUTE_MS, 100)).toBeLessThan(20);
  });

  test("a heavy user's wide job is not overtaken for ever by a light user's", () => {
    const pool = new TestPool({ a: host(64), b: host(4) });
    pool.place({ cpus: 64 }, "service");
    const running = churning(pool, "b");
    pool.submit("gang", { cpus: 4, constraints: { hosts: ["b"] } });
    const steps = stepsUntilGangStarts(pool, running, [{ steps: 4, tenant: "b" }], HOUR_MS, 100);
    expect(steps).toBeGreaterThanOrEqual(12);
    expect(steps).toBeLessThanOrEqual(17);
  });
});
