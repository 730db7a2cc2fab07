import { existsSync } from "node:fs";
import { join } from "node:path";
import type { CgroupSettings } from "../../events/agent-config/cgroups.ts";
import { parseIdList } from "../../shared/id-list.ts";
import { whyNoFilter } from "../devices/bpf-attach.ts";
import { childNames, fieldIn, numberIn, readText } from "./files.ts";
import { type CgroupLayout, readLayout } from "./layout.ts";
import { directoriesDownToBase } from "./mounts.ts";
import type { Allowance, Capability, CgroupSupport } from "./types.ts";

/** Reads a control file in the base cgroup and in each one above it that has the file, nearest first. */
function upwards({ version, hierarchies }: CgroupLayout, controller: string, file: string): string[] {
  const name = version === "v2" ? "unified" : controller;
  const hierarchy = hierarchies.find(({ controllers }) => controllers.includes(name));
  const texts = (hierarchy ? directoriesDownToBase(hierarchy) : []).map((directory) =>
    readText(join(directory, file)),
  );
  return texts.filter((text) => text !== null).reverse();
}

export function allowedIds(layout: CgroupLayout, kind: "cpus" | "mems"): number[] | null {
  const file = layout.version === "v2" ? `cpuset.${kind}.effective` : `cpuset.effective_${kind}`;
  const list = upwards(layout, "cpuset", file).find(Boolean);
  return list ? parseIdList(list) : null;
}

function allowanceOf(layout: CgroupLayout): Allowance {
  // v1's figure also covers cgroups above the mount point, which a container cannot see.
  const limits =
    layout.version === "v2"
      ? upwards(layout, "memory", "memory.max").map(numberIn)
      : upwards(layout, "memory", "memory.stat").map((stat) => fieldIn(stat, "hierarchical_memory_limit"));
  const known = limits.filter((bytes) => bytes !== null);
  return {
    cpus: allowedIds(layout, "cpus"),
    mems: allowedIds(layout, "mems"),
    memoryBytes: known.length > 0 ? Math.min(...known) : null,
  };
}

/**
 * Whether the kernel is known to lack `file`. v2's root cgroup has no limit files at all, so this looks in a
 * cgroup that has `knownFile`, and returns false if there is none.
 */
function lacksFile(layout: CgroupLayout, controller: string, knownFile: string, file: string): boolean {
  const base = layout.bases[controller];
  if (base === undefined) return false;
  const sample = [base, ...childNames(base).map((name) => join(base, name))].find((directory) =>
    existsSync(join(directory, knownFile)),
  );
  return sample !== undefined && !existsSync(join(sample, file));
}

function whyNoDevices({ version, missing }: CgroupLayout): string | null {
  if (missing.devices) return missing.devices;
  if (process.geteuid?.() !== 0) return "only root may restrict devices";
  return version === "v2" ? whyNoFilter() : null;
}

function capabilitiesOf(layout: CgroupLayout, settings: CgroupSettings): Capability[] {
  const v2 = layout.version === "v2";
  const of = (controller: string) => layout.missing[controller] ?? null;
  const needing = (controller: string, knownFile: string, file: string) =>
    of(controller) ?? (lacksFile(layout, controller, knownFile, file) ? `this kernel has no ${file}` : null);
  const memory = (v1File: string, v2File: string) =>
    v2 ? needing("memory", "memory.max", v2File) : needing("memory", "memory.limit_in_bytes", v1File);
  const onlyV1 = (controller: string) => (v2 ? "cgroup v2 has no counterpart" : of(controller));
  const { cpuset, cpu } = settings;
  const rows: [name: string, wanted: boolean, missing: string | null][] = [
    ["cpuset", cpuset.enabled, of("cpuset")],
    ["memory hardwall", cpuset.enabled && cpuset.memoryHardwall, onlyV1("cpuset")],
    ["memory spread", cpuset.enabled && cpuset.memorySpreadPage, onlyV1("cpuset")],
    ["cpu weight", cpu.enabled, of("cpu")],
    [
      "cpu quota",
      cpu.enabled && cpu.quota,
      v2 ? needing("cpu", "cpu.weight", "cpu.max") : needing("cpu", "cpu.shares", "cpu.cfs_quota_us"),
    ],
    ["memory", settings.memory.enabled, of("memory")],
    ["peak memory", true, memory("memory.max_usage_in_bytes", "memory.peak")],
    ["swap", settings.swap.enabled, memory("memory.memsw.limit_in_bytes", "memory.swap.max")],
    ["swappiness", settings.memory.swappiness !== null, onlyV1("memory")],
    ["hugepages", settings.hugepages.enabled, of("hugetlb")],
    ["pids", settings.pids.enabled, of("pids")],
    ["freezer", true, v2 ? needing("unified", "cgroup.type", "cgroup.freeze") : of("freezer")],
    ["devices", settings.devices.enabled, whyNoDevices(layout)],
  ];
  for (const name of settings.join) rows.push([name, true, of(v2 && name === "blkio" ? "io" : name)]);
  return rows
    .filter(([, wanted]) => wanted)
    .map(([name, , missing]) => ({ name, missing: layout.why ?? missing }));
}

/** Finds which of the limits that the settings turn on this host can enforce. `root` stands in for `/`. */
export function inspectCgroups(settings: CgroupSettings, root = "/"): CgroupSupport {
  const layout = readLayout(settings, root);
  return {
    version: (layout.why === null && layout.version) || "none",
    why: layout.why,
    capabilities: capabilitiesOf(layout, settings),
    allowance: allowanceOf(layout),
  };
}
