import fc from "fast-check";
import { estimateStarts } from "../../../shared/scheduler/estimate-starts.ts";
import { offer, TestPool } from "../../support/pool.ts";

const HOSTS = ["a", "b", "c"];
const poolOf = (hosts = HOSTS) => new TestPool(Object.fromEntries(hosts.map((name) => [name, offer()])));

function reserve(pool, windows) {
  const made = windows.map(({ hosts, startsAt, endsAt, users = [] }, at) => {
    const kind = users.length > 0 ? "reservation" : "maintenance";
    return { kind, name: `w${at}`, hosts: new Set(hosts), users, accounts: [], startsAt, endsAt };
  });
  pool.index.hosts.calendar.setReservations(made);
  return made;
}

test("room is kept on a host that is clear, and not on one that is free sooner but reserved", () => {
  const pool = poolOf(["a", "b"]);
  pool.place({ cpus: 2, timeLimitMs: 10, constraints: { hosts: ["a"] } });
  pool.place({ cpus: 2, timeLimitMs: 20, constraints: { hosts: ["b"] } });
  reserve(pool, [{ hosts: ["a"], startsAt: 50, endsAt: 500 }]);
  pool
    .submit("wide", { cpus: 4, timeLimitMs: 100, priority: 1 })
    .submit("narrow", { cpus: 2, count: 2, timeLimitMs: 40 });
  expect(pool.pass().map(({ key, members }) => [key, members[0].host])).toEqual([["narrow", "a"]]);
});

test("a job that must wait for a window's end keeps no room before it", () => {
  const pool = poolOf(["a"]);
  pool.place({ cpus: 2, timeLimitMs: 10 });
  reserve(pool, [{ hosts: ["a"], startsAt: 50, endsAt: 60 }]);
  pool
    .submit("wide", { cpus: 4, timeLimitMs: 45, priority: 1 })
    .submit("narrow", { cpus: 2, timeLimitMs: 50 });
  expect(pool.started()).toEqual(["narrow"]);
  const snapshot = { index: pool.index, state: pool.state, ...pool.settings, maxStarts: 10 };
  const queue = { size: 1, jobOf: (key) => pool.pending.get(key) };
  expect([...estimateStarts(snapshot, queue, 0)]).toEqual([["wide", 60]]);
});

test("a wide job that can end before a window gets room, though the one ahead of it cannot", () => {
  const pool = poolOf(["a"]);
  pool.settings.order = "fifo";
  pool.place({ cpus: 2, timeLimitMs: 10 });
  reserve(pool, [{ hosts: ["a"], startsAt: 50, endsAt: 60 }]);
  pool.submit("long", { cpus: 3, timeLimitMs: 100 }).submit("wide", { cpus: 4, timeLimitMs: 20 });
  expect(pool.submit("narrow", { cpus: 2, timeLimitMs: 40 }).started()).toEqual([]);
  pool.now = 10;
  pool.end("job-0");
  expect(pool.started()).toEqual(["wide"]);
});

const someWindow = fc
  .record({
    hosts: fc.subarray(HOSTS, { minLength: 1 }),
    startsAt: fc.integer({ min: 0, max: 40 }),
    length: fc.integer({ min: 1, max: 20 }),
    users: fc.constantFrom([], ["ada"]),
  })
  .map((window) => ({ ...window, endsAt: window.startsAt + window.length }));

const someJob = fc.record({
  at: fc.integer({ min: 0, max: 30 }),
  timeLimitMs: fc.integer({ min: 1, max: 25 }),
  priority: fc.integer({ min: 0, max: 1 }),
  wantsReservation: fc.boolean(),
  shape: fc.constantFrom(
    { cpus: 1 },
    { cpus: 4 },
    { cpus: 3, nodes: 2 },
    { components: [{ tasks: 6, cpusPerTask: 1 }] },
  ),
});

test("no job runs into a window but its own, and every other job runs in the end", () => {
  const check = (sketches, jobs) => {
    const pool = poolOf();
    const windows = reserve(pool, sketches);
    const open = windows.find(({ kind }) => kind === "reservation");
    const ownOf = (key) => (jobs[key].wantsReservation ? open : undefined);
    const ends = new Map();
    for (; pool.now <= 30 || (pool.pending.size > 0 && pool.now < 400); pool.now++) {
      for (const [key, at] of ends) if (at === pool.now) pool.end(key);
      for (const [key, { at, shape, timeLimitMs, priority }] of Object.entries(jobs))
        if (at === pool.now)
          pool.submit(key, { user: "ada", ...shape, timeLimitMs, priority, reservation: ownOf(key)?.name });
      for (const { key, members } of pool.pass()) {
        const [own, endsAt] = [ownOf(key), pool.now + jobs[key].timeLimitMs];
        ends.set(key, endsAt);
        for (const { host } of members) {
          const met = windows.filter(
            (it) => it.hosts.has(host) && it.startsAt < endsAt && pool.now < it.endsAt,
          );
          expect(met).toEqual(own ? [own] : []);
          expect(pool.now).toBeGreaterThanOrEqual(own?.startsAt ?? 0);
        }
      }
      if (pool.now > 60) for (const key of pool.pending.keys()) if (ownOf(key)) pool.cancel(key);
    }
    expect([...pool.pending.keys()]).toEqual([]);
  };
  fc.assert(
    fc.property(fc.array(someWindow, { maxLength: 4 }), fc.array(someJob, { maxLength: 10 }), check),
    {
      seed: 14,
      numRuns: 60,
    },
  );
});
