import { Resources } from "../../../../shared/resources.ts";
import { namesModel } from "../../../../shared/scheduler/placement/gpu-model.ts";
import { reshape as reshapeIn } from "../../../../shared/scheduler/reshape.ts";
import { GiB, MiB } from "../../../../shared/units.ts";
import { offer, slice, TestPool } from "../../../support/pool.ts";

const on = (sketch) => new TestPool({ h: offer(sketch) });
const TWO = [{}, {}];
const strict = { constraints: { numa: "strict" } };
const uuids = ({ gpus }) => gpus.map(({ uuid }) => uuid);

describe("CPUs", () => {
  test("threads fill whole cores, and an odd one goes on a broken core", () => {
    const pool = on({ smt: 2 });
    expect([1, 2, 3].map((cpus) => pool.place({ cpus }).cpus)).toEqual([[0], [2, 3], [1, 4, 5]]);
  });

  test("a core comes with its siblings, and a broken one is not whole", () => {
    const pool = on({ smt: 2 });
    pool.place({});
    expect(pool.place({ cpus: 2, cpuUnit: "core" }).cpus).toEqual([2, 3, 4, 5]);
    expect(pool.place({ cpus: 2, cpuUnit: "core" }).reason).toBe(
      "needs 2 whole cores; the most free is 1, on h",
    );
    expect(on({ smt: 2, policy: { cpusAreCores: true } }).place({}).cpus).toEqual([0, 1]);
  });

  test("zero-CPU jobs hold none, and stop at the host's cap", () => {
    const pool = on({ nodes: TWO, policy: { maxJobs: 1 } });
    expect(pool.place({ cpus: 0 })).toMatchObject({ cpus: [], mems: [0, 1], memory: [] });
    expect(pool.place({ cpus: 0 })).toEqual({
      reason: "needs a job slot; h holds 1 job, and its limit is 1",
      never: false,
    });
    expect(on({ policy: { allowZeroCpus: false } }).place({ cpus: 0 }).never).toBe(true);
  });
});

describe("NUMA", () => {
  test.each([
    ["load-balanced", 0],
    ["load-packed", 2],
    ["job-balanced", 1],
  ])("%s picks node %i", (numaPlacement, node) => {
    const pool = on({ nodes: [{ cores: 9 }, { cores: 6 }, { cores: 4 }], policy: { numaPlacement } });
    const blank = { memory: [], swapBytes: 0, hugepages: [], gpus: [], mig: [], phis: [], wholeHost: false };
    const hold = (cpu, mem) => ({
      id: `${cpu}`,
      tenant: "a",
      startedAt: 0,
      endsAt: null,
      allocation: { ...blank, cpus: [cpu], mems: [mem] },
    });
    pool.setAllocations("h", [hold(0, 0), hold(15, 2)]);
    expect(pool.place({}).mems).toEqual([node]);
  });

  test("a job goes beside its GPU", () => {
    const got = on({ nodes: TWO, gpus: [{ node: 1 }] }).place({ cpus: 2, gpus: 1, memoryBytes: GiB });
    expect(got).toMatchObject({ cpus: [4, 5], mems: [1], memory: [{ node: 1, bytes: GiB }] });
  });

  test.each([5, 16])("of %i sparse nodes, a job spans the fewest and nearest", (count) => {
    const ids = [0, 1, 2, 33, 72, ...Array.from({ length: count - 5 }, (_, n) => 100 + n)];
    const near = { 1: { 72: 12 }, 72: { 1: 12 } };
    expect(on({ nodes: ids.map((id) => ({ id, distances: near[id] })) }).place({ cpus: 6 }).mems).toEqual([
      1, 72,
    ]);
  });

  test("CPUs free in total but not on one node are known at placement", () => {
    const pool = on({ nodes: TWO });
    pool.place({ cpus: 2 });
    pool.place({ cpus: 2 });
    expect(pool.place({ cpus: 3, ...strict })).toEqual({
      reason: "needs 3 CPUs on one NUMA node; the most free is 2, on h",
      never: false,
    });
    expect(pool.place({ cpus: 3 }).mems).toEqual([0, 1]);
  });

  test("a host where the job lies on one node beats a fuller one where it would not", () => {
    const pool = new TestPool(
      { split: offer({ nodes: TWO }), flat: offer({ nodes: [{ cores: 32 }] }) },
      { policy: "pack" },
    );
    expect(pool.place({ cpus: 6 }).host).toBe("flat");
  });

  test("nodes with only CPUs or only memory are used, and mems names no empty node", () => {
    const nodes = [{ gib: 0, distances: { 1: 30, 2: 12 } }, { cores: 1 }, { cores: 1 }, { cores: 0 }];
    expect(on({ nodes }).place({ cpus: 4, ...strict })).toMatchObject({ cpus: [0, 1, 2, 3], mems: [2, 3] });
    expect(
      on({ nodes })
        .place({ memoryBytes: 48 * GiB })
        .memory.map(({ node }) => node),
    ).toEqual([1, 2, 3]);
  });

  test("a GPU's memory node joins mems, and none of it is set aside", () => {
    const host = offer({ nodes: [{}, { id: 255, cores: 0, gib: 0 }] });
    host.topology.nodes[1].gpuMemory = true;
    expect(new TestPool({ host }).place({ memoryBytes: GiB })).toMatchObject({
      mems: [0, 255],
      memory: [{ node: 0 }],
    });
  });
});

describe("memory", () => {
  test("a host a little short of its nominal size says both figures", () => {
    expect(on({ nodes: [{ gib: 62.75 }] }).place({ memoryBytes: 64 * GiB })).toEqual({
      reason: "no host can ever fit it: needs 64 GiB of memory; the most on any host is 62.75 GiB, on h",
      never: true,
    });
  });

  test("the host's defaults apply, and hugepages round up", () => {
    const policy = { defaultMemoryBytes: GiB, defaultSwapBytes: null, defaultHugepageBytes: 3 * MiB };
    const got = on({ nodes: [{ hugepageBytes: GiB }], pageBytes: 2 * MiB, policy }).place({});
    expect(got).toMatchObject({ memory: [{ bytes: GiB }], swapBytes: null, hugepages: [{ bytes: 4 * MiB }] });
  });

  test("swap runs out only where it is scheduled", () => {
    const asked = { swapBytes: 2 * GiB };
    expect(on({ swapBytes: GiB }).place(asked).swapBytes).toBe(2 * GiB);
    expect(on({ swapBytes: GiB, policy: { scheduleSwap: true } }).place(asked).reason).toMatch(
      "2 GiB of swap",
    );
  });
});

describe("devices", () => {
  test.each([
    ["A100", "NVIDIA A100-SXM4-80GB", true],
    ["a100-80gb", "NVIDIA A100-SXM4-80GB", true],
    ["rtx3080", "NVIDIA GeForce RTX 3080", true],
    ["nvidia_t4", "Tesla T4", true],
    ["A10", "NVIDIA A100-SXM4-80GB", false],
    ["a100-40gb", "NVIDIA A100-SXM4-80GB", false],
    ["L4", "NVIDIA L40S", false],
    ["--", "Tesla T4", false],
  ])("%s names %s: %s", (wanted, model, expected) => expect(namesModel(wanted, model)).toBe(expected));

  test("a model that no host has lists those there are", () => {
    expect(on({ gpus: [{}] }).place({ gpus: 1, gpuModels: ["H100"] }).reason).toMatch(
      "needs 1 GPU (H100); the most on any host is 0 (there are: Tesla T4)",
    );
  });

  test("shares fill one GPU exactly and leave the other whole", () => {
    const pool = on({ gpus: [{}, {}] });
    expect([0.1, 0.2, 0.7, 1].flatMap((gpus) => uuids(pool.place({ gpus })))).toEqual([
      "GPU-0",
      "GPU-0",
      "GPU-0",
      "GPU-1",
    ]);
  });

  test("MIG goes by profile, or the smallest that is enough; its parent is not handed out", () => {
    const pool = on({
      gpus: [
        { mig: [slice("big", "3g.40gb", 40), slice("mid", "2g.20gb", 20), slice("small", "1g.10gb", 10)] },
      ],
    });
    expect(pool.place({ gpus: 1 }).never).toBe(true);
    expect(pool.place({ mig: { minMemoryBytes: 12 * GiB } }).mig).toEqual(["mid"]);
    expect(pool.place({ mig: { profile: "3G.40GB" } }).mig).toEqual(["big"]);
  });

  test("Phi cards go by index, beside their CPUs", () => {
    expect(on({ nodes: TWO, phis: [{ index: 3, node: 1 }] }).place({ phis: 1 })).toMatchObject({
      phis: [3],
      mems: [1],
    });
  });

  test("a GPU with a stranger on it is not handed out, and that is not for ever", () => {
    const got = on({ gpus: [{ unavailable: "pid 7 is on it" }] }).place({ gpus: 1 });
    expect(got).toEqual({ reason: expect.stringContaining("pid 7 is on it"), never: false });
  });

  test("holds outlast hardware that goes and comes back", () => {
    const whole = offer({ nodes: TWO, gpus: [{ node: 1 }] });
    const pool = new TestPool({ h: whole });
    pool.place({ cpus: 4, gpus: 1, memoryBytes: GiB });
    pool.setHost("h", offer(), null);
    expect(pool.place({ cpus: 4, memoryBytes: 16 * GiB }).cpus).toEqual([0, 1, 2, 3]);
    pool.setHost("h", whole, null);
    expect(pool.place({ cpus: 0, gpus: 1 }).reason).toBe("needs 1 GPU; the most free is 0, on h");
  });
});

describe("hosts", () => {
  const hostsOf = ({ members }) => members.map(({ host }) => host);

  test("a pool with none says so, and a closed one says why", () => {
    const pool = on({});
    pool.setHost("h", offer(), "drained: new disks");
    expect(pool.place({})).toEqual({
      reason: expect.stringContaining("h (drained: new disks)"),
      never: false,
    });
    pool.removeHost("h");
    expect(pool.place({}).reason).toBe("the pool has no hosts");
  });

  test("labels, drivers and names choose among them", () => {
    const pool = new TestPool({
      a: offer(),
      b: offer({ labels: { rack: "2" } }),
      c: offer({ drivers: ["mpi"] }),
    });
    expect(pool.place({ constraints: { labels: { rack: "2" } } }).host).toBe("b");
    expect(pool.place({ drivers: ["mpi"] }).host).toBe("c");
    expect(pool.place({ constraints: { excludeHosts: ["b", "c"] } }).host).toBe("a");
    expect(pool.place({ drivers: ["condor"] }).reason).toMatch(
      "needs the condor driver; none of 3 hosts has it",
    );
    expect(pool.place({ constraints: { hosts: ["z"] } }).reason).toMatch("may run only on z");
  });

  test("a job goes only to agents that can do what it needs, and names those to upgrade", () => {
    const pool = new TestPool({ a: offer(), b: offer({ drivers: ["mpi"] }) });
    const upgrade = "needs an agent that can set a job's umask; upgrade berth-agent on";
    expect(pool.place({ drivers: ["umask"] }).reason).toBe(`no host can ever fit it: ${upgrade} a and b`);
    expect(pool.place({ drivers: ["mpi", "umask"] }).reason).toBe(`no host can ever fit it: ${upgrade} b`);
    expect(pool.place({ drivers: ["condor", "umask"] }).reason).toMatch("needs the condor driver");
    pool.setHost("b", offer({ features: ["umask"] }), null);
    expect(pool.place({ drivers: ["umask"], constraints: { wholeHost: true } }).host).toBe("b");
    expect(pool.place({ drivers: ["umask"] }).reason).toBe(`${upgrade} a`);
  });

  test("a whole host has all its CPUs and memory, and keeps others out", () => {
    const pool = on({ nodes: TWO });
    const got = pool.place({ constraints: { wholeHost: true } });
    expect(got).toMatchObject({
      cpus: { length: 8 },
      memory: [{ bytes: 16 * GiB }, { bytes: 16 * GiB }],
      wholeHost: true,
    });
    expect(pool.place({ cpus: 0 }).never).toBe(false);
  });

  test.each([
    ["pack", ["a", "a", "a"]],
    ["spread", ["a", "b", "a"]],
  ])("%s", (policy, expected) => {
    const pool = new TestPool({ a: offer(), b: offer() }, { policy });
    expect(hostsOf(pool.place({ chunks: [[3, {}]] }))).toEqual(expected);
  });

  test("the default keeps CPUs beside idle GPUs for the jobs it has seen", () => {
    const pool = new TestPool({
      lean: offer({ nodes: [{ cores: 8 }], gpus: [{}] }),
      rich: offer({ nodes: [{ cores: 32 }], gpus: [{}] }),
    });
    pool.end(pool.place({ cpus: 8, gpus: 1 }).key);
    expect(pool.place({ cpus: 4 }).host).toBe("rich");
  });

  test("the default spreads zero-CPU jobs", () => {
    const pool = new TestPool({ a: offer(), b: offer() });
    expect(hostsOf(pool.place({ chunks: [[4, { cpus: 0 }]] })).sort()).toEqual(["a", "a", "b", "b"]);
  });

  test("a gang's members come in the order of its chunks, even where only one packing fits", () => {
    const pool = new TestPool(
      { a: offer({ nodes: [{ cores: 6 }] }), b: offer({ nodes: [{ cores: 6 }] }) },
      { policy: "spread" },
    );
    const { members } = pool.place({
      chunks: [
        [3, { cpus: 2 }],
        [2, { cpus: 3 }],
      ],
    });
    expect(members.map(({ allocation }) => allocation.cpus.length)).toEqual([2, 2, 2, 3, 3]);
  });

  test("a gang that fits only if a member takes the small cores of two nodes is placed", () => {
    const pool = on({ nodes: [{ cores: [1] }, { cores: [2, 1] }] });
    const { members } = pool.place({
      chunks: [
        [1, { cpus: 2 }],
        [1, { cpus: 2, cpuUnit: "core" }],
      ],
    });
    expect(members.map(({ allocation }) => allocation.cpus)).toEqual([
      [1, 2],
      [0, 3],
    ]);
  });

  test("a gang that fits only if a member leaves the GPU that is near every node is placed", () => {
    const pool = on({ nodes: [{ gib: 1 }, {}], gpus: [{}, { node: 0 }, { node: 0, model: "A10" }] });
    const { members } = pool.place({
      chunks: [
        [1, { gpus: 1, memoryBytes: 2 * GiB }],
        [1, { gpus: 2 }],
      ],
      ...strict,
    });
    expect(uuids(members[0].allocation)).toEqual(["GPU-0"]);
  });

  test("a gang of 1,024 is placed whole or says how far short it is", () => {
    const host = offer();
    const pool = new TestPool(Object.fromEntries(Array.from({ length: 1024 }, (_, n) => [`h${n}`, host])));
    const { key } = pool.place({});
    expect(pool.place({ nodes: 1024, cpus: 4 }).reason).toBe(
      "needs 1024 hosts with 4 CPUs each; there is room for 1023",
    );
    pool.end(key);
    expect(new Set(hostsOf(pool.place({ nodes: 1024, cpus: 4 }))).size).toBe(1024);
  });

  test("a job that only one of many unlike hosts fits is found there", () => {
    const hosts = Array.from({ length: 900 }, (_, n) => [
      `h${n}`,
      offer({ nodes: [{ gib: n === 450 ? 2000 : n + 1 }] }),
    ]);
    expect(new TestPool(Object.fromEntries(hosts)).place({ memoryBytes: 1500 * GiB }).host).toBe("h450");
  });
});

describe("reshape", () => {
  function running(asked) {
    const pool = on({ nodes: TWO, gpus: [{ node: 1 }], policy: { maxJobs: 2 } });
    pool.place({ gpus: 1, memoryBytes: GiB, ...asked });
    const [hold] = pool.ledgers.get("h");
    const reshape = (next, numa = "preferred") =>
      reshapeIn(pool.index, "h", hold.id, Resources.parse({ gpus: 1, memoryBytes: GiB, ...next }), numa);
    return { pool, hold, reshape };
  }

  test("keeps CPUs, memory and devices as it grows and shrinks", () => {
    const { hold, reshape } = running({ cpus: 2 });
    expect(reshape({ cpus: 2 })).toEqual(hold.allocation);
    expect(reshape({ cpus: 1 })).toEqual({ ...hold.allocation, cpus: [4] });
    expect(reshape({ cpus: 3 }).cpus).toEqual([4, 5, 6]);
    expect(reshape({ cpus: 5 })).toMatchObject({
      cpus: [0, 4, 5, 6, 7],
      memory: hold.allocation.memory,
      mems: [0, 1],
    });
  });

  test("refuses with numbers", () => {
    const { reshape } = running({});
    expect(reshape({ cpus: 5 }, "strict")).toEqual({
      reason: expect.stringContaining("4 of the 5 CPUs"),
      never: true,
    });
  });

  test("a suspended job lends its CPUs, and gets others beside its GPU, on a closed and full host", () => {
    const { pool, hold, reshape } = running({ cpus: 2 });
    pool.setAllocations("h", [{ ...hold, allocation: { ...hold.allocation, cpus: [] } }]);
    const { key } = pool.place({ cpus: 8 });
    expect(reshape({ cpus: 2 }).never).toBe(false);
    pool.end(key);
    pool.place({ cpus: 4 });
    pool.setHost("h", offer({ nodes: TWO, gpus: [{ node: 1 }], policy: { maxJobs: 2 } }), "drained");
    expect(reshape({ cpus: 2 })).toEqual(hold.allocation);
  });
});
