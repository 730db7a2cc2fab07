import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { totalmem } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { configFrom } from "../../../edge-agent/config/load.ts";
import { discover } from "../../../edge-agent/discovery/discover.ts";
import { parseMask } from "../../../edge-agent/discovery/kernel-files.ts";
import { Topology } from "../../../shared/topology.ts";
import { GiB, KiB, MiB } from "../../../shared/units.ts";
import { dataDir, describeWithData } from "../../support/requires.ts";
import { cpus, discoverIn, node, tree } from "./machine.ts";

const { gpus } = configFrom({ gpus: { discover: false } });
const column = (rows, key) => rows.map((row) => row[key]);
const distinct = (rows, key) => new Set(column(rows, key)).size;

describeWithData("dumps of real machines", () => {
  test.each([
    ["128arm", 128, 128, 2, [0, 1, 2, 3], 131_732_940],
    ["16em64t", 12, 7, 4, [0], 16_772_456],
    ["20em64t", 20, 14, 1, [0], 32_489_480],
    ["48amd64", 48, 48, 4, [0, 1, 2, 33, 34, 45, 72, 73], 8_386_460],
    ["nvidiagpu", 32, 8, 2, [0, 8, 250, 251, 252, 253, 254, 255], 129_839_104],
  ])("%s", async (name, threads, cores, sockets, nodeIds, firstNodeKiB) => {
    const root = tree();
    const archive = readdirSync(join(dataDir, "sysfs")).find((file) => file.startsWith(name));
    execFileSync("tar", [
      "xjf",
      join(dataDir, "sysfs", archive),
      "-C",
      root,
      "--strip-components=1",
      "--exclude=cache",
    ]);
    const { topology, warnings } = await discover({ root, gpus });
    expect([
      topology.cpus.length,
      distinct(topology.cpus, "core"),
      distinct(topology.cpus, "socket"),
    ]).toEqual([threads, cores, sockets]);
    expect(column(topology.nodes, "id")).toEqual(nodeIds);
    expect(topology.nodes[0].memoryBytes).toBe(firstNodeKiB * KiB);
    expect(
      column(
        topology.nodes.filter((each) => each.gpuMemory),
        "id",
      ),
    ).toEqual(nodeIds.filter((id) => id >= 250));
    expect(distinct(topology.cpus, "node")).toBe(nodeIds.filter((id) => id < 250).length);
    expect(warnings).toEqual([]);
  });
});

test("this machine agrees with the C library", async () => {
  const { topology } = await discover({ gpus });
  expect(topology.cpus.length).toBe(Number(execFileSync("getconf", ["_NPROCESSORS_ONLN"])));
  expect(topology.memoryBytes).toBe(totalmem());
});

test("node ids are sparse numbers, and distances go by position", async () => {
  const { topology } = await discoverIn({
    "cpu/online": "0-2",
    ...node(2, "0", 1024, { distance: "10 16 22" }),
    ...node(33, "1\n\0", 1024, { distance: "16 10 17" }),
    ...node(100, "2", 1024, { distance: "22 17 10" }),
  });
  expect(column(topology.cpus, "node")).toEqual([2, 33, 100]);
  expect(topology.nodes[1].distances).toEqual({ 2: 16, 33: 10, 100: 17 });
});

test("a node may have only CPUs or only memory", async () => {
  const { topology } = await discoverIn({ "cpu/online": "0-1", ...node(0, "0-1", 0), ...node(1, "", 2048) });
  expect(column(topology.cpus, "node")).toEqual([0, 0]);
  expect(column(topology.nodes, "memoryBytes")).toEqual([0, 2 * MiB]);
});

test("an old kernel: masks alone, no online list, package id -1", async () => {
  const cpu = (thread_siblings, core_siblings) => ({
    thread_siblings,
    core_siblings,
    physical_package_id: -1,
    core_id: 0,
  });
  const { topology } = await discoverIn({
    ...cpus(cpu("00000000,00000005", "0d"), cpu("02", "02"), cpu("05", "0d"), cpu("18", "0d")),
    "cpu/cpu4/online": 0,
    "cpu/cpu5/crash_notes": "",
    "node/node0/cpumap": "00000000,0000001d",
    "node/node1/cpumap": "00000000,00000002",
  });
  expect(topology.cpus).toEqual([
    { id: 0, core: 0, socket: 0, node: 0 },
    { id: 1, core: 1, socket: 1, node: 1 },
    { id: 2, core: 0, socket: 0, node: 0 },
    { id: 3, core: 3, socket: 0, node: 0 },
  ]);
  expect(parseMask("1,00000000,80000001")).toEqual([0, 31, 64]);
});

test("sibling lists that disagree make one core", async () => {
  const { topology } = await discoverIn(
    cpus({ thread_siblings_list: "0" }, { core_cpus_list: "1" }, { thread_siblings_list: "0,2" }),
  );
  expect(column(topology.cpus, "core")).toEqual([0, 1, 0]);
});

test("a CPU in no node goes with its socket, and one in two follows its own link", async () => {
  const { topology, warnings } = await discoverIn({
    ...cpus(...[0, 1, 1, 2, 1].map((physical_package_id) => ({ physical_package_id }))),
    ...node(1, "0,4", 1024),
    ...node(2, "1,4", 1024),
    "cpu/cpu4/node2/cpulist": "",
  });
  expect(column(topology.cpus, "node")).toEqual([1, 2, 2, 1, 2]);
  expect(warnings).toEqual([expect.stringContaining("CPUs 2-3 are in no NUMA node")]);
});

test.each([
  [
    "x86 cpuinfo",
    {
      "proc/cpuinfo": [0, 1, 0]
        .map((socket, id) => `processor\t: ${id}\nphysical id\t: ${socket}\ncore id\t\t: 0\n`)
        .join("\n"),
    },
    [0, 1, 0],
  ],
  [
    "s390 cpuinfo",
    { "proc/cpuinfo": "# processors    : 2\nprocessor 0: version = FF\nprocessor 1: version = FF" },
    [0, 1],
  ],
  ["/proc/stat", { "proc/cpuinfo": "cpu : Alpha", "proc/stat": "cpu  1 2\ncpu0 1 2" }, [0]],
])("with no /sys, %s gives the CPUs", async (_, files, cores) => {
  const { topology, warnings } = await discoverIn({
    ...files,
    "proc/meminfo": "MemTotal: 4096 kB\nSwapTotal: 1024 kB",
  });
  expect(column(topology.cpus, "core")).toEqual(cores);
  expect(topology).toMatchObject({ nodes: [{ id: 0, memoryBytes: 4 * MiB }], swapBytes: MiB });
  expect(warnings).toEqual([]);
});

test.each([
  [8, 2, { hugepageSizeBytes: 2 * MiB, nodes: [{ hugepageBytes: 16 * MiB, otherHugepageBytes: 2 * GiB }] }],
  [0, 2, { hugepageSizeBytes: GiB, nodes: [{ hugepageBytes: 2 * GiB }] }],
])("%d default and %d gigantic hugepages", async (small, large, expected) => {
  const { topology } = await discoverIn({
    "proc/meminfo": "Hugepagesize: 2048 kB",
    ...node(0, "0", 8 * MiB, {
      "hugepages/hugepages-2048kB/nr_hugepages": small,
      "hugepages/hugepages-1048576kB/nr_hugepages": large,
    }),
  });
  expect(topology).toMatchObject(expected);
});

test("Xeon Phi cards", async () => {
  const { topology } = await discoverIn({
    "cpu/online": "0-1",
    ...node(0, "0", 1024),
    ...node(1, "1", 1024),
    "sys/class/mic/ctrl/dev": "1:1",
    "sys/class/mic/mic0/device/numa_node": 1,
    "sys/class/mic/mic10/device/numa_node": -1,
  });
  expect(topology.phis).toEqual([
    { index: 0, node: 1 },
    { index: 10, node: null },
  ]);
});

test("whatever the files hold, the topology is valid and each CPU's node is in it", () => {
  const name = fc.constantFrom(
    ...["cpu/online", "node/online", "proc/meminfo", "proc/cpuinfo"],
    ...[0, 1].flatMap((id) =>
      ["thread_siblings", "thread_siblings_list", "physical_package_id", "core_siblings"].map(
        (file) => `cpu/cpu${id}/topology/${file}`,
      ),
    ),
    ...[0, 7].flatMap((id) =>
      ["cpumap", "cpulist", "distance", "meminfo", "hugepages/hugepages-1048576kB/nr_hugepages"].map(
        (file) => `node/node${id}/${file}`,
      ),
    ),
  );
  const text = fc.oneof(
    fc.string(),
    fc.constantFrom(
      "",
      "-1",
      "0",
      "0-1",
      "3",
      "7",
      "1-0",
      "ff,",
      "10 20",
      "999999999",
      "9".repeat(30),
      "MemTotal: 9999999999999 kB",
      "processor : 1",
    ),
  );
  return fc.assert(
    fc.asyncProperty(fc.dictionary(name, text, { minKeys: 6 }), async (files) => {
      const topology = Topology.parse((await discoverIn(files)).topology);
      expect(column(topology.nodes, "id")).toEqual(expect.arrayContaining(column(topology.cpus, "node")));
    }),
    { seed: 5, numRuns: 100 },
  );
});
