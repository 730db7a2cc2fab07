import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { inspectCgroups } from "../../../edge-agent/cgroups/index.ts";
import { findHierarchies, versionOf } from "../../../edge-agent/cgroups/mounts.ts";
import { CgroupSettings } from "../../../events/agent-config/cgroups.ts";

const v1 = (root, at, options) =>
  `30 25 0:26 ${root} ${at} rw,nosuid shared:9 - cgroup cgroup rw,${options}\n`;
const v2 = (root, at) => `29 25 0:25 ${root} ${at} rw - cgroup2 cgroup2 rw,nsdelegate\n`;
const bases = (mounts, own, parent = null) => findHierarchies(mounts, own, parent).map(({ base }) => base);

describe("hierarchies", () => {
  test.each([
    ["co-mounted controllers", v1("/", "/cg/both", "cpu,cpuacct"), "3:cpu,cpuacct:/a", ["/cg/both/a"]],
    ["cpuset is not cpu", v1("/", "/cg/cpuset", "cpuset"), "3:cpu:/a", []],
    [
      "a container's part of a hierarchy",
      v1("/docker/1", "/cg", "memory"),
      "4:memory:/docker/1/x",
      ["/cg/x"],
    ],
    ["another container's part", v1("/docker/1", "/cg", "memory"), "4:memory:/docker/12", []],
    ["a mount from outside the namespace", v2("/../..", "/cg"), "0::/", []],
    ["a cgroup outside the namespace", v2("/", "/cg"), "0::/../other", []],
    ["a mount that hides another", v2("/..", "/cg") + v2("/", "/cg"), "0::/a", ["/cg/a"]],
    ["a space and a colon", v2("/", "/my\\040cg"), "0::/a:b c", ["/my cg/a:b c"]],
    ["the leaf of an earlier run", v2("/", "/cg"), "0::/a/berth.leaf", ["/cg/a"]],
    ["the leaf of a namespace's root", v2("/", "/cg"), "0::/berth.leaf", ["/cg"]],
  ])("%s", (_, mounts, own, expected) => expect(bases(mounts, own)).toEqual(expected));

  test("a hybrid host is v1, and one with only systemd's hierarchy on v1 is v2", () => {
    const mounts = v2("/", "/u") + v1("/", "/m", "memory") + v1("/", "/s", "name=systemd");
    expect(versionOf(findHierarchies(mounts, "2:memory:/\n1:name=systemd:/\n0::/", null))).toBe("v1");
    expect(versionOf(findHierarchies(mounts, "1:name=systemd:/\n0::/", null))).toBe("v2");
  });

  test("no text leads outside the mount", () => {
    const path = fc
      .array(fc.constantFrom("/", "..", ".", "a", " ", ":", "\n", "\\040", "berth.leaf"))
      .map((parts) => `/${parts.join("")}`);
    const inside = (root, own) =>
      bases(v2(root, "/cg"), `0::${own}`).every(
        (base) => `${base}/`.startsWith("/cg/") || root.includes(" "),
      );
    fc.assert(fc.property(path, path, inside), { seed: 1, numRuns: 2000 });
  });
});

describe("what a host can enforce", () => {
  const OLD_V2 = {
    "proc/self/mountinfo": v2("/", "/cg"),
    "proc/self/cgroup": "0::/slice/agent\n",
    "cg/cpuset.cpus.effective": "0-7\n",
    "cg/slice/cpuset.cpus.effective": "2-3\n",
    "cg/slice/memory.max": "1000\n",
    "cg/slice/agent/memory.max": "max\n",
    "cg/slice/agent/cgroup.procs": "",
    "cg/slice/agent/cgroup.controllers": "cpu memory pids\n",
  };

  function inspect(files, settings = {}) {
    const root = mkdtempSync(join(tmpdir(), "berth-root-"));
    try {
      for (const [path, text] of Object.entries(files)) {
        mkdirSync(dirname(join(root, path)), { recursive: true });
        writeFileSync(join(root, path), text);
      }
      return inspectCgroups(CgroupSettings.parse(settings), root);
    } finally {
      rmSync(root, { recursive: true });
    }
  }

  test("bounds come from the cgroups above", () => {
    expect(inspect(OLD_V2).allowance).toEqual({ cpus: [2, 3], mems: null, memoryBytes: 1000 });
  });

  test("each missing controller, file and counterpart is named", () => {
    const { capabilities } = inspect(OLD_V2, { memory: { swappiness: 1 }, join: ["net_cls"] });
    expect(Object.fromEntries(capabilities.map(({ name, missing }) => [name, missing]))).toMatchObject({
      memory: null,
      cpuset: expect.stringContaining("the cpuset controller is not available"),
      swap: "this kernel has no memory.swap.max",
      "peak memory": "this kernel has no memory.peak",
      swappiness: "cgroup v2 has no counterpart",
      net_cls: "cgroup v2 has no net_cls controller",
    });
  });

  test.each([
    [{}, {}, /no cgroup file system/],
    [OLD_V2, { enabled: false }, /turned off/],
    [OLD_V2, { parent: "/absent" }, /\/absent does not exist; start its unit/],
  ])("no cgroups, and why (%#)", (files, settings, why) => {
    expect(inspect(files, settings)).toMatchObject({ version: "none", why: expect.stringMatching(why) });
  });
});
