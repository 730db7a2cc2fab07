import fc from "fast-check";
import { totalBytes } from "../../../../shared/allocation.ts";
import { GiB } from "../../../../shared/units.ts";
import { offer, request, slice, TestPool } from "../../../support/pool.ts";

const RUNS = { seed: Number(process.env.SEED ?? 7), numRuns: Number(process.env.RUNS ?? 400) };
const upTo = (max, min = 0) => fc.integer({ min, max });

const hosts = fc
  .array(
    fc.record({
      nodes: fc.array(
        fc.record({
          cores: fc.array(upTo(2, 1), { minLength: 1, maxLength: 3 }),
          gib: upTo(6, 1),
          hugepageBytes: fc.constantFrom(0, 2 * GiB),
        }),
        { minLength: 1, maxLength: 2 },
      ),
      gpus: fc.array(
        fc.record({
          model: fc.constantFrom("T4", "A10"),
          node: fc.constantFrom(0, 1, null),
          split: fc.constantFrom(false, false, false, true),
        }),
        { maxLength: 3 },
      ),
      swapBytes: fc.constantFrom(0, 2 * GiB),
      policy: fc.record({ maxJobs: fc.constantFrom(3, 100), scheduleSwap: fc.boolean() }),
    }),
    { minLength: 1, maxLength: 3 },
  )
  .map((sketches) =>
    Object.fromEntries(
      sketches.map(({ gpus, ...sketch }, at) => {
        const cards = gpus.map(({ model, node, split }, n) => ({
          model,
          node: node === null ? null : node % sketch.nodes.length,
          mig: split ? [slice(`MIG-${n}a`, "1g.5gb", 5), slice(`MIG-${n}b`, "2g.10gb", 10)] : [],
        }));
        return [`h${at}`, offer({ ...sketch, gpus: cards, pageBytes: GiB })];
      }),
    ),
  );

const seldom = (usual, ...rare) =>
  fc.oneof({ arbitrary: fc.constant(usual), weight: 4 }, { arbitrary: fc.constantFrom(...rare), weight: 1 });
const resources = fc.record({
  cpus: fc.constantFrom(0, 1, 1, 1, 2, 2, 3),
  cpuUnit: seldom("thread", "core"),
  memoryBytes: fc.constantFrom(null, GiB, 2 * GiB, 3 * GiB),
  swapBytes: seldom(null, GiB),
  hugepageBytes: seldom(null, GiB),
  gpus: fc.constantFrom(0, 0, 0, 0, 0.3, 0.4, 0.6, 1, 2),
  gpuModels: seldom([], ["T4"], ["A10"]),
  mig: fc.oneof(
    { arbitrary: fc.constant(null), weight: 3 },
    { arbitrary: seldom(null, { count: 1 }, { minMemoryBytes: 6 * GiB }), weight: 1 },
  ),
});
const job = fc.record({
  chunks: fc.array(fc.tuple(fc.constantFrom(1, 1, 2), resources), { minLength: 1, maxLength: 2 }),
  nodes: seldom(undefined, 1),
  constraints: fc.record({
    numa: fc.constantFrom("preferred", "preferred", "strict"),
    wholeHost: fc.constantFrom(false, false, false, false, false, false, true),
    policy: fc.constantFrom("default", "pack", "spread"),
    excludeHosts: seldom([], ["h0"]),
  }),
});

const total = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);
const onNode = (allocations, field, id) =>
  total(
    allocations.flatMap((it) => it[field]),
    (part) => (part.node === id ? part.bytes : 0),
  );
const milliOn = (allocations, uuid) =>
  total(
    allocations.flatMap((it) => it.gpus),
    (gpu) => (gpu.uuid === uuid ? gpu.milli : 0),
  );
const membersOf = (asked) =>
  request(asked).chunks.flatMap(({ count, resources }) => Array(count).fill(resources));

function expectWithinOffer({ topology, policy }, holds) {
  const all = holds.map((hold) => hold.allocation);
  for (const ids of [all.flatMap((it) => it.cpus), all.flatMap((it) => it.mig)])
    expect(new Set(ids).size).toBe(ids.length);
  for (const node of topology.nodes) {
    expect(onNode(all, "memory", node.id)).toBeLessThanOrEqual(node.memoryBytes);
    expect(onNode(all, "hugepages", node.id)).toBeLessThanOrEqual(node.hugepageBytes);
  }
  for (const gpu of topology.gpus)
    expect(milliOn(all, gpu.uuid)).toBeLessThanOrEqual(gpu.mig.length > 0 ? 0 : 1000);
  expect(all.length).toBeLessThanOrEqual(policy.maxJobs);
  if (policy.scheduleSwap)
    expect(total(all, (it) => it.swapBytes ?? 0)).toBeLessThanOrEqual(topology.swapBytes);
  if (all.some((it) => it.wholeHost)) expect(new Set(holds.map(({ id }) => id.split("/")[0])).size).toBe(1);
}

function expectAsAsked({ topology }, asked, { numa, wholeHost }, got) {
  const cpus = topology.cpus.filter(({ id }) => got.cpus.includes(id));
  const cores = new Set(cpus.map((cpu) => cpu.core));
  const gpus = topology.gpus.filter(
    ({ uuid, mig }) => got.gpus.some((it) => it.uuid === uuid) || mig.some((it) => got.mig.includes(it.uuid)),
  );
  if (asked.cpuUnit === "core") expect(topology.cpus.filter((cpu) => cores.has(cpu.core))).toEqual(cpus);
  if (!wholeHost) {
    expect(asked.cpuUnit === "core" ? cores.size : cpus.length).toBe(asked.cpus);
    expect([totalBytes(got.memory), totalBytes(got.hugepages)]).toEqual([
      asked.memoryBytes ?? 0,
      asked.hugepageBytes ?? 0,
    ]);
  }
  expect(total(got.gpus, (gpu) => gpu.milli)).toBe(Math.round(asked.gpus * 1000));
  expect(got.mig.length).toBe(asked.mig?.count ?? 0);
  if (asked.gpuModels.length > 0) for (const gpu of gpus) expect(asked.gpuModels).toContain(gpu.model);
  expect(got.mems).toEqual(expect.arrayContaining(got.memory.map((part) => part.node)));
  const nodes = new Set(
    [...cpus, ...gpus, ...got.memory, ...got.hugepages].map((it) => it.node).filter((id) => id !== null),
  );
  if (numa === "strict") expect(nodes.size).toBeLessThanOrEqual(1);
}

function* subsets(items, count) {
  if (count === 0) yield [];
  else
    for (const [at, first] of items.entries())
      for (const rest of subsets(items.slice(at + 1), count - 1)) yield [first, ...rest];
}

/** Every allocation that a member could have, by CPU id and device. It shares no code with the engine. */
function* everyAllocation({ topology, policy }, held, asked, strict) {
  if (held.length >= policy.maxJobs) return;
  const swapBytes = asked.swapBytes ?? 0;
  if (policy.scheduleSwap && total(held, (it) => it.swapBytes ?? 0) + swapBytes > topology.swapBytes) return;
  const busy = new Set(held.flatMap((it) => [...it.cpus, ...it.mig]));
  for (const nodes of strict ? topology.nodes.map((node) => [node]) : [topology.nodes]) {
    const near = (it) => it.node === null || nodes.some(({ id }) => id === it.node);
    const fill = (field, size, bytes) => {
      let left = bytes ?? 0;
      const parts = nodes.map((node) => {
        const part = Math.min(left, node[size] - onNode(held, field, node.id));
        left -= part;
        return { node: node.id, bytes: part };
      });
      return left === 0 && parts;
    };
    const memory = fill("memory", "memoryBytes", asked.memoryBytes);
    const hugepages = fill("hugepages", "hugepageBytes", asked.hugepageBytes);
    if (!memory || !hugepages) continue;
    const units = new Map();
    for (const { id, core } of topology.cpus.filter(near)) {
      const unit = asked.cpuUnit === "core" ? core : id;
      units.set(unit, [...(units.get(unit) ?? []), id]);
    }
    const idle = [...units.values()].filter((ids) => ids.every((id) => !busy.has(id)));
    const cards = topology.gpus.filter(
      (gpu) => near(gpu) && [gpu.model, undefined].includes(asked.gpuModels[0]),
    );
    const milli = Math.min(1000, Math.round(asked.gpus * 1000));
    const open = cards.filter((gpu) => gpu.mig.length === 0 && milliOn(held, gpu.uuid) + milli <= 1000);
    const slices = cards
      .flatMap((gpu) => gpu.mig)
      .filter((it) => !busy.has(it.uuid) && it.memoryBytes >= (asked.mig?.minMemoryBytes ?? 0));
    for (const cpus of subsets(idle, asked.cpus))
      for (const gpus of subsets(open, Math.ceil(asked.gpus)))
        for (const mig of subsets(slices, asked.mig?.count ?? 0))
          yield {
            cpus: cpus.flat(),
            memory,
            hugepages,
            swapBytes,
            gpus: gpus.map(({ uuid }) => ({ uuid, milli })),
            mig: mig.map(({ uuid }) => uuid),
          };
  }
}

function bruteForce(offers, ledgers, asked) {
  const { numa, wholeHost, excludeHosts } = asked.constraints;
  const running = (name) => (ledgers.get(name) ?? []).map((hold) => hold.allocation);
  const names = Object.keys(offers).filter(
    (name) => !excludeHosts.includes(name) && !running(name).some((it) => wholeHost || it.wholeHost),
  );
  let steps = 0;
  const fitTogether = (name, held, [member, ...rest]) => {
    // A few cases have billions of ways to fail; they are left out.
    fc.pre(++steps < 20_000);
    if (!member) return true;
    for (const allocation of everyAllocation(offers[name], held, member, numa === "strict"))
      if (fitTogether(name, [...held, allocation], rest)) return true;
    return false;
  };
  const assign = ([member, ...rest], on) =>
    !member ||
    names.some((name) => {
      const here = [...(on[name] ?? []), member];
      if (asked.nodes !== undefined && here.length > 1) return false;
      return fitTogether(name, running(name), here) && assign(rest, { ...on, [name]: here });
    });
  return assign(membersOf(asked), {});
}

test("nothing is overcommitted, and each member gets what it asked for", () => {
  let starts = 0;
  const step = fc.record({
    job,
    count: upTo(3, 1),
    timeLimitMs: fc.constantFrom(null, 10, 50),
    ends: fc.option(upTo(8)),
    passes: fc.boolean(),
  });
  fc.assert(
    fc.property(hosts, fc.array(step, { minLength: 4, maxLength: 12 }), (offers, steps) => {
      const pool = new TestPool(offers);
      for (const [n, { job, count, timeLimitMs, ends, passes }] of steps.entries()) {
        pool.now += 5;
        pool.submit(`${n}`, { ...job, count, timeLimitMs });
        pool.end(`${ends}`);
        for (const { key, members } of passes ? pool.pass() : []) {
          const asked = steps[key].job;
          starts++;
          expect(members.length).toBe(membersOf(asked).length);
          for (const [rank, { host, allocation }] of members.entries())
            expectAsAsked(offers[host], membersOf(asked)[rank], asked.constraints, allocation);
          if (asked.nodes) expect(new Set(members.map(({ host }) => host)).size).toBe(members.length);
        }
        for (const [name, holds] of pool.ledgers) expectWithinOffer(offers[name], holds);
        for (const { reason } of pool.decide().waiting) expect(reason).not.toMatch(/undefined|NaN|Infinity/);
      }
    }),
    { ...RUNS, numRuns: RUNS.numRuns / 4 },
  );
  expect(starts).toBeGreaterThan(RUNS.numRuns / 8);
});

test("a job is refused only when brute force finds no fit, and for ever only when none on empty hosts", () => {
  const seen = { placed: 0, waits: 0, never: 0 };
  fc.assert(
    fc.property(hosts, fc.array(job, { minLength: 3, maxLength: 8 }), (offers, jobs) => {
      const pool = new TestPool(offers);
      for (const asked of jobs) {
        const possible = bruteForce(offers, pool.ledgers, asked);
        const { members, never } = pool.place(asked);
        expect(members !== undefined).toBe(possible);
        if (!members) expect(never).toBe(!bruteForce(offers, new Map(), asked));
        seen[members ? "placed" : never ? "never" : "waits"]++;
      }
    }),
    RUNS,
  );
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(RUNS.numRuns / 4);
});

test("a plan changes nothing, and releasing every hold restores the pool", () => {
  fc.assert(
    fc.property(hosts, fc.array(job, { maxLength: 6 }), (offers, jobs) => {
      const pool = new TestPool(offers);
      const everything = () =>
        Object.keys(offers).map((name) => {
          const { key, members } = pool.place({ constraints: { wholeHost: true, hosts: [name] } });
          pool.end(key);
          return members;
        });
      const before = everything();
      for (const [n, asked] of jobs.entries()) pool.submit(`${n}`, asked);
      const [first] = pool.decide().starts;
      expect(pool.pass()[0]?.key).toBe(first?.key);
      for (const n of jobs.keys()) {
        pool.cancel(`${n}`);
        pool.end(`${n}`);
      }
      expect(everything()).toEqual(before);
      expect(pool.decide().waiting).toEqual([]);
    }),
    { ...RUNS, numRuns: RUNS.numRuns / 4 },
  );
});
