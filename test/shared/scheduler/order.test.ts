import fc from "fast-check";
import { berthWaits, easyWaits } from "../../../cli/replay/replay.ts";
import { score } from "../../../cli/replay/scores.ts";
import { Urgency } from "../../../shared/scheduler/order/urgency.ts";
import { parseOrder } from "../../../shared/scheduler/orders.ts";
import { emptyState } from "../../../shared/scheduler/state.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../../shared/units.ts";
import { generated, pastJob } from "../../support/histories.ts";
import { offer, TestPool } from "../../support/pool.ts";

const host = (cores) => offer({ nodes: [{ cores }] });
const siteOf = (cpus) => ({ hosts: 1, cpus, gpus: 0, memoryBytes: 0 });
const many = (count, fields) => Array.from({ length: count }, () => pastJob({ runMs: HOUR_MS, ...fields }));
const stream = (count, gapMs, fields) =>
  many(count, fields).map((job, n) => ({ ...job, submittedAt: n * gapMs }));
/** A pool in which a job has lately waited for a day. */
const state = { ...emptyState(), longestWait: { ms: DAY_MS, at: 0 } };

/** The part of the CPU time until `untilMs` that went to the jobs which pass the test. */
function partOf(waits, untilMs, passes) {
  const usedMs = (some) =>
    some.reduce(
      (sum, { job, waitMs }) =>
        sum + job.cpus * Math.max(0, Math.min(job.runMs, untilMs - job.submittedAt - waitMs)),
      0,
    );
  return usedMs(waits.filter(({ job }) => passes(job))) / usedMs(waits);
}

describe("fair share within a tenant", () => {
  test.each([
    ["soon after it", 10 * MINUTE_MS, { runMs: HOUR_MS }],
    ["two days after it, with a long limit", 48.5 * HOUR_MS, { runMs: 3 * DAY_MS }],
    ["two days after it, for the whole host with no limit", 48.5 * HOUR_MS, { cpus: 4, timeLimitMs: null }],
  ])("a colleague who comes %s does not wait behind an array", (_, submittedAt, fields) => {
    const jobs = [...many(400, { user: "ada" }), ...many(1, { user: "bob", submittedAt, ...fields })];
    expect(berthWaits(jobs, siteOf(4)).at(-1).waitMs).toBeLessThanOrEqual(2 * HOUR_MS);
  });

  test("a user gets no more by splitting work into short jobs, or by padding limits", () => {
    for (const ada of [many(1200, { runMs: 5 * MINUTE_MS }), many(100, { timeLimitMs: DAY_MS })]) {
      const jobs = [...ada.map((job) => ({ ...job, user: "ada" })), ...many(100, { user: "bob" })];
      const part = partOf(berthWaits(jobs, siteOf(4)), DAY_MS, ({ user }) => user === "ada");
      expect(Math.abs(part - 0.5)).toBeLessThan(0.05);
    }
  });

  test("40 jobs are a backlog if they are alike, and not if they are of mixed sizes", () => {
    const bobsWaitMs = (cpusOf) => {
      const ada = many(40, { user: "ada", submittedAt: 1, runMs: 10 * MINUTE_MS });
      const jobs = [
        ...many(1, { user: "ada", cpus: 2 }),
        ...ada.map((job, n) => ({ ...job, cpus: cpusOf(n) })),
        ...many(1, { user: "bob", submittedAt: 2, cpus: 2, runMs: DAY_MS }),
      ];
      return berthWaits(jobs, siteOf(2), { state }).at(-1).waitMs;
    };
    expect(bobsWaitMs(() => 1)).toBeLessThan(HOUR_MS);
    expect(bobsWaitMs((n) => 1 + (n % 2))).toBeGreaterThan(2 * HOUR_MS);
  });

  function startedIn(owners, settings) {
    const pool = new TestPool({ h: host(12) }, settings);
    for (const [key, user, account] of owners) pool.submit(key, { user, account, count: 100 });
    return pool.started().sort().join("");
  }

  test("accounts get equal parts, however many users they have", () => {
    expect(
      startedIn([
        ["a", "ada", "x"],
        ["b", "bob", "x"],
        ["c", "cy", "y"],
      ]),
    ).toBe("aaabbbcccccc");
  });

  test("a user's own accounts share that user's part", () => {
    expect(
      startedIn([
        ["a", "ada", "x"],
        ["b", "ada", "y"],
        ["c", "cy", ""],
      ]),
    ).toBe("aaabbbcccccc");
  });

  test("accounts and users get parts by their weights", () => {
    const sharesWithin = { a: { accountShares: { x: 3 }, userShares: { bob: 2 } } };
    const owners = [
      ["a", "ada", "x"],
      ["b", "bob", "x"],
      ["c", "cy", "constructor"],
    ];
    expect(startedIn(owners, { sharesWithin })).toBe("aaabbbbbbccc");
  });

  test("of two single jobs, the lighter user's goes first, unless the other has a higher priority", () => {
    const firstWith = (priority) => {
      const pool = new TestPool({ h: host(1) });
      pool.place({ user: "ada" }, "earlier");
      pool.now += MINUTE_MS;
      pool.end("earlier");
      pool.submit("ada", { user: "ada", priority }).now += MINUTE_MS;
      return pool.submit("bob", { user: "bob" }).started();
    };
    expect([firstWith(0), firstWith(1)]).toEqual([["bob"], ["ada"]]);
  });

  test("a heavy user's array is not kept back for ever by a stream of newcomers", () => {
    const newcomers = many(200, {}).map((job, n) => ({
      ...job,
      user: `u${n}`,
      submittedAt: (n + 0.5) * HOUR_MS,
    }));
    const waits = berthWaits([...many(40, { user: "ada" }), ...newcomers], siteOf(1));
    expect(waits[1].waitMs).toBeLessThanOrEqual(14 * HOUR_MS);
  });
});

describe("the default order", () => {
  const history = generated({ seed: 1, count: 1500, processors: 32, load: 0.85, isPadded: true });

  test("beats EASY backfill on a made-up history", () => {
    const [berth, easy] = [berthWaits, easyWaits].map((waits) =>
      score(waits(history, siteOf(32)), siteOf(32)),
    );
    expect(berth.meanBoundedSlowdown).toBeLessThan(0.5 * easy.meanBoundedSlowdown);
    expect(berth.meanWaitSeconds).toBeLessThan(0.85 * easy.meanWaitSeconds);
    expect(berth.longestWaitSeconds).toBeLessThan(1.3 * easy.longestWaitSeconds);
  });

  test("is replaced by EASY backfill in the order fifo", () => {
    const waits = (list) => list.map(({ waitMs }) => waitMs);
    const order = parseOrder("FCFS");
    expect(waits(berthWaits(history, siteOf(32), { order }))).toEqual(waits(easyWaits(history, siteOf(32))));
    expect(() => parseOrder("sjf")).toThrow(/must be default, or fifo/);
  });

  test.each([
    ["an array", (pool, piece) => pool.submit("piece", { ...piece, count: 16 })],
    ["a loop", (pool, piece) => Array.from({ length: 16 }, (_, n) => pool.submit(`piece${n}`, piece))],
  ])("does not put a job ahead of a shorter one for being split into %s", (_, split) => {
    const firstAfter = (submit) => {
      const pool = new TestPool({ h: host(1) });
      pool.state = { ...pool.state, longestWait: { ms: DAY_MS, at: pool.now } };
      pool.submit("whole", { timeLimitMs: HOUR_MS });
      submit(pool, { timeLimitMs: 15 * MINUTE_MS });
      return pool.started();
    };
    expect(firstAfter((pool, piece) => pool.submit("piece", piece))).toEqual(["piece"]);
    expect(firstAfter(split)).toEqual(["whole"]);
  });

  test("never ranks a job better for a longer limit", () => {
    const limit = fc.oneof(fc.integer({ min: 1000, max: 30 * DAY_MS }), fc.constant(Infinity));
    const span = fc.integer({ min: 0, max: 30 * DAY_MS });
    fc.assert(
      fc.property(
        limit,
        limit,
        span,
        span,
        fc.integer({ min: 0, max: 100 }),
        (a, b, ms, waitedMs, percent) => {
          const urgency = new Urgency({ ...emptyState(), longestWait: { ms, at: 0 } }, 0, 0);
          const breadth = { width: percent / 100, setbacks: new Map() };
          const rank = (limitMs) =>
            urgency.rank(
              {
                job: { submittedAt: -waitedMs },
                limitMs,
                setbackMs: urgency.setbackMs(limitMs, breadth),
                breadth,
              },
              0,
            );
          expect(rank(Math.max(a, b))).toBeGreaterThanOrEqual(rank(Math.min(a, b)));
        },
      ),
      { seed: 1, numRuns: 500 },
    );
  });

  test("ranks a job that has waited longest before any newcomer that is not brief", () => {
    const limit = fc.oneof(fc.integer({ min: HOUR_MS, max: 30 * DAY_MS }), fc.constant(Infinity));
    const part = fc.integer({ min: 0, max: 100 }).map((percent) => percent / 100);
    const size = fc.tuple(limit, part);
    fc.assert(
      fc.property(size, size, (oldest, newcomer) => {
        const urgency = new Urgency(state, -DAY_MS, 0);
        const rank = (submittedAt, [limitMs, width]) => {
          const breadth = { width, setbacks: new Map() };
          const setbackMs = urgency.setbackMs(limitMs, breadth);
          return urgency.rank({ job: { submittedAt }, limitMs, setbackMs, breadth }, 0);
        };
        expect(rank(-DAY_MS, oldest)).toBeLessThan(rank(0, newcomer));
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  test("gives an empty pool to a job that has waited for all of it, before a narrow one as long", () => {
    const long = { submittedAt: 1, runMs: 4 * HOUR_MS };
    const jobs = [...many(1, { cpus: 8, runMs: 5 * HOUR_MS }), pastJob(long), pastJob({ ...long, cpus: 8 })];
    expect(berthWaits(jobs, siteOf(8), { state }).at(-1).waitMs).toBeLessThan(5 * HOUR_MS);
  });

  test("starts a wide job with no limit within about the longest wait, however many shorter ones come", () => {
    const [first, ...rest] = stream(300, 20 * MINUTE_MS);
    const wide = pastJob({ cpus: 4, runMs: HOUR_MS, timeLimitMs: null, submittedAt: 1 });
    expect(berthWaits([first, wide, ...rest], siteOf(4), { state })[1].waitMs).toBeLessThan(DAY_MS);
  });

  test.each([
    ["a backlog", 0],
    ["an overload", 30 * MINUTE_MS],
  ])("does not let %s of jobs for the whole pool starve a narrow one", (_, gapMs) => {
    const [first, ...rest] = stream(300, gapMs, { cpus: 8 });
    const narrow = pastJob({ runMs: 2 * DAY_MS, submittedAt: 1 });
    const later = rest.map((job) => ({ ...job, submittedAt: job.submittedAt + (2 * DAY_MS) / 3 }));
    const busy = { ...first, runMs: 20 * HOUR_MS, timeLimitMs: 20 * HOUR_MS };
    expect(berthWaits([busy, narrow, ...later], siteOf(8), { state })[1].waitMs).toBeLessThan(7 * DAY_MS);
  });

  test("lets narrow jobs with no limit run while older ones block a wide one, and drains once those end", () => {
    const unlimited = (cpus, submittedAt, runMs) => pastJob({ cpus, submittedAt, runMs, timeLimitMs: null });
    const [old, wide] = [[unlimited(8, 0, 30 * DAY_MS), unlimited(5, 0, DAY_MS)], unlimited(8, 1, HOUR_MS)];
    const narrow = Array.from({ length: 96 }, (_, n) => unlimited(1, (3 + n) * HOUR_MS, 1.5 * HOUR_MS));
    const waits = berthWaits([...old, wide, ...narrow], siteOf(16)).map(({ waitMs }) => waitMs);
    expect(Math.max(...waits.slice(3, 20))).toBe(0);
    expect(waits[2]).toBeLessThan(DAY_MS + 2 * HOUR_MS);
  });

  test("lets a stream of brief jobs hold up a wide one only for a while", () => {
    const brief = stream(1500, MINUTE_MS, { runMs: 1.5 * MINUTE_MS });
    const wide = pastJob({ cpus: 4, runMs: DAY_MS, submittedAt: 1 });
    const { waitMs } = berthWaits([brief[0], wide, ...brief.slice(1)], siteOf(4), { state })[1];
    expect(waitMs).toBeGreaterThan(HOUR_MS);
    expect(waitMs).toBeLessThan(DAY_MS);
  });
});

describe("room that is kept under the default order", () => {
  /** Half of the pool is busy for 4 hours. A job waits for all of it, and then one comes that would overrun. */
  function waitOfOverrunning({ limitHours = 5, late = {}, settings = { state }, others = [] } = {}) {
    const jobs = [
      pastJob({ cpus: 4, runMs: 4 * HOUR_MS }),
      pastJob({ cpus: 8, runMs: HOUR_MS, submittedAt: 1, user: "ada" }),
      pastJob({ cpus: 4, runMs: limitHours * HOUR_MS, submittedAt: 2, user: "bob", ...late }),
      ...others,
    ];
    return berthWaits(jobs, siteOf(8), settings)[2].waitMs;
  }

  test("may be used by a job that ends a little after a newcomer's planned start", () => {
    expect(waitOfOverrunning()).toBe(0);
  });

  test.each([
    ["by a job that ends long after", { limitHours: 8 }],
    ["by a job of lower priority", { late: { priority: -1 } }],
    ["in the order fifo", { settings: { state, order: "fifo" } }],
    ["in a pool where nobody has waited long", { settings: {} }],
    ["by a backlog", { others: many(40, { cpus: 4, runMs: 5 * HOUR_MS, submittedAt: 2, user: "bob" }) }],
  ])("is not overrun %s", (_, fields) => {
    expect(waitOfOverrunning(fields)).toBeGreaterThan(4 * HOUR_MS);
  });

  test("is overrun by a stream of jobs for no longer than the longest wait", () => {
    const [first, ...rest] = stream(200, HOUR_MS, { runMs: 4 * HOUR_MS });
    const wide = pastJob({ cpus: 8, runMs: HOUR_MS, submittedAt: 1 });
    const { waitMs } = berthWaits([first, wide, ...rest], siteOf(8), { state })[1];
    expect(waitMs).toBeGreaterThan(5 * HOUR_MS);
    expect(waitMs).toBeLessThan(DAY_MS);
  });

  test.each([
    [20, 9],
    [1, 0],
  ])(
    "holds for a job that is second in line and has waited %d hours: a long job waits %d more",
    (hours, more) => {
      const at = hours * HOUR_MS;
      const jobs = [
        pastJob({ cpus: 3, runMs: at + HOUR_MS }),
        pastJob({ cpus: 4, runMs: at + 10 * MINUTE_MS }),
        pastJob({ cpus: 2, runMs: 10 * MINUTE_MS, submittedAt: 1 }),
        pastJob({ cpus: 8, runMs: 8 * HOUR_MS, submittedAt: 2 }),
        pastJob({ runMs: DAY_MS, submittedAt: at }),
      ];
      expect(berthWaits(jobs, siteOf(8), { state })[4].waitMs).toBe(more * HOUR_MS);
    },
  );

  test.each([
    ["its equals", {}, 0],
    ["a lower priority", { priority: -1 }, 22 * HOUR_MS],
  ])("for a gang that older jobs with no limit block is open only to its equals: %s", (_, fields, waitMs) => {
    const unlimited = (more) => pastJob({ runMs: HOUR_MS, timeLimitMs: null, ...more });
    const jobs = [
      unlimited({ cpus: 8, runMs: DAY_MS }),
      unlimited({ cpus: 16, submittedAt: 1 }),
      unlimited({ submittedAt: 3 * HOUR_MS, ...fields }),
    ];
    const waits = berthWaits(jobs, { ...siteOf(8), hosts: 2 });
    expect([waits[1].waitMs, waits[2].waitMs]).toEqual([DAY_MS - 1, waitMs]);
  });
});
