import fc from "fast-check";
import { seededRandom, shuffled } from "../../../cli/simulate/random.ts";
import { GiB, HOUR_MS, MINUTE_MS } from "../../../shared/units.ts";
import { offer, TestPool } from "../../support/pool.ts";

const host = (cores) => offer({ nodes: [{ cores }] });
const on = (name) => ({ constraints: { hosts: [name] } });

describe("with a fresh instance for every pass", () => {
  test("a wide job gets the second host once the job on the first has run too long to wait for", () => {
    const pool = new TestPool({ a: host(4), b: host(4) });
    const start = Date.UTC(2030, 0, 1);
    pool.now = start;
    pool.place(on("a"), "endless");
    const endMinutes = new Map([10, 20, 30, 40].map((minute) => [pool.place(on("b")).key, minute]));
    pool.submit("wide", { cpus: 4 });
    let minute = 0;
    for (; pool.pending.has("wide") && minute < 600; minute += 10) {
      pool.now = start + minute * MINUTE_MS;
      for (const [key, endMinute] of endMinutes) if (endMinute === minute) pool.end(key);
      pool.submit(`small-${minute}`);
      for (const key of pool.restart().started()) endMinutes.set(key, minute + 40);
    }
    expect(minute).toBeGreaterThan(120);
    expect(minute).toBeLessThanOrEqual(170);
  });

  test("overdue jobs go first only once an hour", () => {
    const pool = new TestPool({ h: host(1) });
    pool.place({ tenant: "lab" }, "long");
    for (let n = 0; n < 20; n++) pool.submit(`lab-${n}`, { tenant: "lab" });
    pool.now = 13 * HOUR_MS;
    for (let n = 0; n < 20; n++) pool.submit(`rival-${n}`, { tenant: "rival" });
    const started = ["long"];
    while (started.length <= 18) {
      pool.end(started.at(-1));
      started.push(...pool.restart().started());
      pool.now += 10 * MINUTE_MS;
    }
    expect(started.flatMap((key, turn) => (key.startsWith("lab") ? [turn] : []))).toEqual([1, 7, 13]);
  });

  test("a half-drained host stays kept when another ties with it, until the job has left the queue", () => {
    const pool = new TestPool({ a: host(2), b: host(2) });
    for (const key of ["a1", "a2", "b1"]) pool.place(on(key[0]), key);
    expect(pool.submit("wide", { cpus: 2 }).submit("small").started()).toEqual([]);
    // With no job behind the wide one, this pass has no cause to plan its start again.
    pool.cancel("small");
    pool.restart().pass();
    pool.end("a2");
    expect(pool.submit("small", { count: 2 }).restart().pass()).toMatchObject([{ members: [{ host: "a" }] }]);
    pool.cancel("wide");
    pool.pass();
    expect(pool.state.plannedStarts).toEqual([]);
  });
});

test("reasons are for what is left after the starts", () => {
  const pool = new TestPool({ h: host(3) }).submit("array", { count: 5 });
  expect(pool.decide().waiting).toMatchObject([
    { count: 2, reason: "needs 1 CPU; the most free is 0, on h" },
  ]);
  expect(pool.decide(1).waiting).toMatchObject([{ count: 4, reason: expect.stringContaining("its turn") }]);
});

describe("over any history", () => {
  const MACHINES = [
    host(4),
    offer({ nodes: [{ cores: 2 }, { cores: 2 }], smt: 2, gpus: [{ node: 0 }, { node: 1 }] }),
    offer({ gpus: [{ model: "A10" }, {}] }),
    offer({ gpus: [{}, { model: "A10" }] }),
    offer({ gpus: [{ unavailable: "pid 7 is on it" }, {}] }),
  ];
  const name = fc.constantFrom("a", "b", "c", "d", "e");
  const size = fc.record({
    cpus: fc.constantFrom(0, 1, 1, 2, 4),
    gpus: fc.constantFrom(0, 0, 0, 0.3, 0.5, 1, 2),
    memoryBytes: fc.constantFrom(null, null, 6 * GiB),
    gpuModels: fc.constantFrom([], [], [], ["A10"], ["H100"]),
  });
  const job = fc.record({
    tenant: fc.constantFrom("lab", "rival", "constructor"),
    priority: fc.constantFrom(0, 0, 0, 1),
    count: fc.constantFrom(1, 1, 3),
    timeLimitMs: fc.constantFrom(null, null, HOUR_MS, 20 * HOUR_MS),
    chunks: fc.oneof(
      { arbitrary: size.map((each) => [[1, each]]), weight: 3 },
      fc.array(fc.tuple(fc.constantFrom(1, 2), size), { minLength: 1, maxLength: 2 }),
    ),
    nodes: fc.constantFrom(undefined, undefined, 1),
    constraints: fc.constantFrom(
      {},
      {},
      {},
      { policy: "pack" },
      { policy: "spread" },
      { excludeHosts: ["b"] },
    ),
  });
  const step = fc.record({
    jobs: fc.array(job, { maxLength: 3 }),
    ends: fc.array(fc.nat(99), { maxLength: 3 }),
    change: fc.option(fc.tuple(name, fc.nat(MACHINES.length), fc.constantFrom(null, null, "drained")), {
      freq: 2,
    }),
    elapsedMs: fc.constantFrom(0, MINUTE_MS, HOUR_MS, 7 * HOUR_MS),
    maxStarts: fc.constantFrom(1, 100, 100),
  });

  test("a cold instance decides as a warm one, and deciding changes nothing", () => {
    const seen = { starts: 0, plannedStarts: 0, overdue: 0 };
    const machines = fc.array(fc.constantFrom(...MACHINES), { minLength: 3, maxLength: 5 });
    const steps = fc.array(step, { minLength: 12, maxLength: 20 });
    fc.assert(
      fc.property(machines, steps, fc.nat(), (offers, history, seed) => {
        const random = seededRandom(seed);
        const named = Object.fromEntries(offers.map((machine, at) => ["edcba"[at], machine]));
        const warm = new TestPool(named, { shares: { rival: 2 } });
        const running = [];
        for (const { jobs, ends, change, elapsedMs, maxStarts } of history) {
          warm.now += elapsedMs;
          for (const asked of jobs) warm.submit(`job-${warm.serial}`, asked);
          for (const at of ends) warm.end(running.splice(at % running.length, 1)[0]);
          if (change && MACHINES[change[1]]) warm.setHost(change[0], MACHINES[change[1]], change[2]);
          else if (change) warm.removeHost(change[0]);

          const cold = Object.assign(new TestPool(), warm).restart((items) => shuffled(items, random));
          const stateBefore = JSON.stringify(warm.state);
          const decision = warm.decide(maxStarts);
          expect(cold.decide(maxStarts)).toEqual(decision);
          expect(warm.decide(maxStarts)).toEqual(decision);
          expect(JSON.stringify(warm.state)).toBe(stateBefore);

          running.push(...warm.started(maxStarts));
          seen.starts += decision.starts.length;
          seen.plannedStarts += decision.state.plannedStarts.length;
          seen.overdue += decision.state.nextOverdueAt.length;
        }
      }),
      { seed: Number(process.env.SEED ?? 11), numRuns: Number(process.env.RUNS ?? 60) },
    );
    expect(Math.min(...Object.values(seen))).toBeGreaterThan(10);
  });
});
