import { readFileSync } from "node:fs";
import fc from "fast-check";
import { resolveConfig } from "../../../edge-agent/config/load.ts";
import { importPbs } from "../../../edge-agent/config/pbs/import.ts";
import { parseDocument } from "../../../shared/document/parse.ts";
import { InputError } from "../../../shared/input-error.ts";
import { GiB, MiB } from "../../../shared/units.ts";

const SITE = JSON.parse(readFileSync(new URL("fixtures/pbs_cgroups.CF", import.meta.url), "utf8"));
const documentOf = (value) => parseDocument(Buffer.from(JSON.stringify(value, null, 1)), "pbs.CF");
const imported = async (pbs) => importPbs(await documentOf(pbs));
const effective = async (pbs, as = { name: "n1", type: "plain" }) =>
  (await resolveConfig(await documentOf((await imported(pbs)).config), as)).config;

test("a missing key takes the hook's default, not Berth's", async () => {
  const off = { enabled: false };
  expect(await effective({})).toMatchObject({
    usage: { live: false },
    jobs: { grace: 10_000, killTimeout: 10_000 },
    health: { orphanGrace: 30_000, selfHeal: false, selfHealDelay: 30_000 },
    cpus: { hyperthreads: false, countCores: false, allowZero: true, numaPlacement: "load-balanced" },
    gpus: { discover: true, nvidiaSmi: "/usr/bin/nvidia-smi" },
    defaults: { memory: null, swap: null, wholeHostGetsAll: false },
    cgroups: {
      enabled: true,
      prefix: "pbs_jobs",
      cpuset: off,
      cpu: off,
      memory: { ...off, swappiness: 1 },
      swap: off,
      hugepages: off,
      devices: off,
      join: [],
    },
  });
});

test("every key with a counterpart reaches it", async () => {
  const amounts = (n) => ({
    enabled: true,
    default: `${n}gb`,
    reserve_percent: n,
    reserve_amount: `${n}MB`,
    exclhost_ignore_default: true,
  });
  const pbs = {
    ...{
      cgroup_prefix: "p",
      discover_gpus: false,
      "nvidia-smi": "/opt/smi",
      vnode_per_numa_node: true,
      manage_rlimit_as: true,
    },
    ...{
      use_hyperthreads: true,
      ncpus_are_cores: true,
      placement_type: "job_balanced",
      kill_timeout: 1,
      job_setup_timeout: 2,
    },
    ...{ online_offlined_nodes: true, online_nodes_min_delay: 3, periodic_resc_update: true },
    cgroup: {
      cpuset: {
        enabled: true,
        exclude_cpus: [0, "2-3"],
        mem_fences: false,
        mem_hardwall: true,
        memory_spread_page: true,
        allow_zero_cpus: false,
      },
      cpu: {
        enabled: true,
        enforce_per_period_quota: true,
        cfs_period_us: 5000,
        cfs_quota_fudge_factor: 1.5,
        zero_cpus_shares_fraction: 0.1,
        zero_cpus_quota_fraction: 0.3,
      },
      memory: { ...amounts(1), vnode_hidden_mb: 5, soft_limit: true, swappiness: 60 },
      memsw: { ...amounts(2), manage_cgswap: true },
      hugetlb: { ...amounts(3), vnode_hidden_mb: 2 },
      devices: { enabled: true, allow: ["c 195:* m", ["mic/scif", "rwm"], ["nvidia-uvm", "rwm", "*"]] },
      ...Object.fromEntries(
        ["cpuacct", "blkio", "freezer", "pids", "net_cls", "net_prio", "perf_event", "rdma"].map((name) => [
          name,
          { enabled: true },
        ]),
      ),
    },
  };
  const reserve = (n) => ({ percent: n, amount: n * MiB });
  expect((await imported(pbs)).notCarriedOver).toEqual([]);
  expect(await effective(pbs)).toMatchObject({
    usage: { live: true },
    jobs: { killTimeout: 1000 },
    health: { orphanGrace: 2000, selfHeal: true, selfHealDelay: 3000 },
    cpus: {
      exclude: [0, 2, 3],
      hyperthreads: true,
      countCores: true,
      allowZero: false,
      numaPlacement: "job-balanced",
    },
    gpus: { discover: false, nvidiaSmi: "/opt/smi" },
    memory: { reserve: reserve(1), reservePerNode: 5 * MiB },
    swap: { reserve: reserve(2), schedule: true },
    hugepages: { reserve: reserve(3), reservePerNode: 2 * MiB },
    defaults: { memory: GiB, swap: 2 * GiB, hugepages: 3 * GiB, wholeHostGetsAll: true },
    cgroups: {
      prefix: "p",
      cpuset: { enabled: true, memoryFences: false, memoryHardwall: true, memorySpreadPage: true },
      cpu: {
        enabled: true,
        quota: true,
        periodUs: 5000,
        quotaFactor: 1.5,
        zeroCpuWeight: 0.1,
        zeroCpuQuota: 0.3,
      },
      memory: { enabled: true, softLimit: true, swappiness: 60 },
      devices: pbs.cgroup.devices,
      join: ["blkio", "net_cls", "net_prio", "perf_event", "rdma"],
    },
  });
});

test.each([
  [
    "n1",
    "plain",
    {
      cpus: { hyperthreads: false, exclude: [0, 8] },
      defaults: { memory: 512 * MiB },
      cgroups: { devices: { enabled: false } },
    },
  ],
  ["login1", "bigmem", { cpus: { hyperthreads: true }, cgroups: { cpuset: { memoryFences: false } } }],
  ["gpu7", "plain", { cgroups: { devices: { enabled: true } } }],
  [
    "fat01",
    "plain",
    {
      defaults: { memory: null },
      memory: { reserve: { percent: 0, amount: 0 } },
      cgroups: { memory: { enabled: false } },
    },
  ],
  ["n1", "no_cgroups", { cgroups: { enabled: false }, cpus: { exclude: [] } }],
])("a site's file on %s, of type %s", async (name, type, expected) =>
  expect(await effective(SITE, { name, type })).toMatchObject(expected),
);

test.each([
  [{ default: "0MB" }, "share"],
  [{ default: 1048576 }, MiB],
  [{ default: "1mw" }, 8 * MiB],
  [{ default: "1gb", enforce_default: false }, null],
])("the memory default of %j", async (memory, bytes) => {
  expect((await effective({ cgroup: { memory: { enabled: true, ...memory } } })).defaults.memory).toBe(bytes);
});

test("conditions and host lists decide as the hook does, for every host", () => {
  const [hosts, types] = [
    ["a1", "a2", "b1"],
    ["x", "y"],
  ];
  const hostGlobs = fc.subarray([...hosts, "a*"]);
  const condition = fc.oneof(
    fc.boolean(),
    fc.record({ subject: fc.constant("host"), negated: fc.boolean(), globs: hostGlobs }),
    fc.record({ subject: fc.constant("vntype"), negated: fc.boolean(), globs: fc.subarray(types) }),
  );
  const section = fc.record({
    enabled: condition,
    exclude_hosts: hostGlobs,
    exclude_vntypes: fc.subarray(types),
    include_hosts: hostGlobs,
    run_only_on_hosts: hostGlobs,
  });
  const written = ({ enabled: is, ...lists }) => ({
    ...lists,
    enabled:
      typeof is === "boolean" ? is : `${is.subject} ${is.negated ? "not " : ""}in: ${is.globs.join(", ")}`,
  });
  function decide(
    { enabled: is, exclude_hosts, exclude_vntypes, include_hosts, run_only_on_hosts },
    name,
    type,
  ) {
    const among = (globs, text) => globs.includes(text) || globs.includes(`${text[0]}*`);
    let on =
      typeof is === "boolean" ? is : among(is.globs, is.subject === "host" ? name : type) !== is.negated;
    if (among(exclude_hosts, name) || among(exclude_vntypes, type)) on = false;
    if (among(include_hosts, name)) on = true;
    return on && (run_only_on_hosts.length === 0 || among(run_only_on_hosts, name));
  }
  return fc.assert(
    fc.asyncProperty(
      section,
      section,
      fc.constantFrom(...hosts),
      fc.constantFrom(...types),
      async (top, memory, name, type) => {
        const { cgroups, defaults } = await effective(
          { ...written(top), cgroup: { memory: { ...written(memory), default: "1gb" } } },
          { name, type },
        );
        const [hook, controller] = [decide(top, name, type), decide(memory, name, type)];
        expect([cgroups.enabled, cgroups.memory.enabled, defaults.memory]).toEqual([
          hook,
          controller,
          hook && controller ? GiB : null,
        ]);
      },
    ),
    { seed: 4, numRuns: 200 },
  );
});

test("each key left behind is listed, with the reason", async () => {
  const { notCarriedOver } = await imported({
    cgroup_prefix: "pbs.jobs",
    cgroup_lock_file: "/x",
    use_hyperthread: true,
    cgroup: {
      memory: { mount_path: "/y", swapiness: 0 },
      freezer: { enabled: false },
      rdma: { enabled: "host in: a" },
      systemd: {},
    },
  });
  expect(notCarriedOver.map(({ key }) => key)).toEqual([
    ...["cgroup_prefix", "cgroup_lock_file", "use_hyperthread"],
    ...["memory.mount_path", "memory.swapiness", "freezer", "rdma", "systemd"].map((key) => `cgroup.${key}`),
  ]);
  expect(notCarriedOver[2].reason).toBe("is not a known key; the nearest is use_hyperthreads");
});

test.each([
  [
    { use_hyperthreads: "hosts: a" },
    "pbs.CF, line 2: use_hyperthreads: must be true, false, or text such as",
  ],
  [{ placement_type: "packed" }, "the nearest is load_packed"],
  [{ cgroup: { memory: { default: "lots" } } }, 'line 4: cgroup.memory.default: "lots" is not a size'],
  [{ cgroup: { devices: { allow: ["c 1 3"] } } }, "cgroup.devices.allow[0]: must be a rule"],
  [[], "is not a pbs_cgroups file"],
])("refuses %j", (pbs, message) => expect(imported(pbs)).rejects.toThrow(message));

test("whatever is imported is a valid config", () => {
  const leaves = (value, path = []) =>
    value?.constructor === Object
      ? Object.keys(value).flatMap((key) => [[...path, key], ...leaves(value[key], [...path, key])])
      : [];
  const value = fc.oneof(
    fc.jsonValue({ maxDepth: 2 }),
    fc.constantFrom("host in: ", `host in: ${"a".repeat(300)}`, ["\0"], "host in: \0", "0", "7kw", 0),
  );
  return fc.assert(
    fc.asyncProperty(
      fc.constantFrom(...leaves(JSON.parse(JSON.stringify(SITE)))),
      value,
      async (path, leaf) => {
        const pbs = structuredClone(SITE);
        path.slice(0, -1).reduce((inner, key) => inner[key], pbs)[path.at(-1)] = leaf;
        const result = await imported(pbs).catch((error) => error);
        if (!(result instanceof InputError)) expect((await effective(pbs)).version).toBe(1);
      },
    ),
    { seed: 9, numRuns: 300 },
  );
});
