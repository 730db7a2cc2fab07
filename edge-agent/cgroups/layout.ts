import { accessSync, constants, existsSync } from "node:fs";
import { join } from "node:path";
import type { CgroupSettings } from "../../events/agent-config/cgroups.ts";
import { codeOf } from "../../shared/input-error.ts";
import { type Paths, pidsIn, readText } from "./files.ts";
import { findHierarchies, type Hierarchy, lineage, versionOf } from "./mounts.ts";
import type { CgroupVersion } from "./types.ts";

/** Where this agent may make cgroups, and with which controllers. */
export interface Layout {
  version: CgroupVersion | null;
  /** Every hierarchy in sight, writable or not. */
  hierarchies: Hierarchy[];
  /** The base directory of each controller that can be used. */
  bases: Paths;
  /** Why each other wanted controller cannot. */
  missing: Record<string, string>;
  /** Why no cgroup can be made at all. */
  why: string | null;
}

function wantedControllers(version: CgroupVersion, settings: CgroupSettings): string[] {
  const limiting = Object.entries({
    cpuset: settings.cpuset.enabled,
    cpu: settings.cpu.enabled,
    // Even with no limit to set, it measures what a job uses.
    memory: true,
    hugetlb: settings.hugepages.enabled,
  }).flatMap(([name, enabled]) => (enabled ? [name] : []));
  if (version === "v1")
    return [
      "freezer",
      "pids",
      "cpuacct",
      ...limiting,
      ...(settings.devices.enabled ? ["devices"] : []),
      ...settings.join,
    ];
  // perf_event is always on in v2.
  const joined = settings.join.filter((name) => name !== "perf_event");
  return ["pids", ...limiting, ...joined.map((name) => (name === "blkio" ? "io" : name))];
}

export function nearestExisting(hierarchy: Hierarchy): string {
  return lineage(hierarchy).findLast((directory) => existsSync(directory)) ?? hierarchy.mountPoint;
}

function whyNotWritable(directory: string): string | null {
  try {
    for (const path of [directory, join(directory, "cgroup.procs")]) accessSync(path, constants.W_OK);
    return null;
  } catch (error) {
    return codeOf(error) === "EROFS"
      ? `${directory} is mounted read-only`
      : `this user has no right to make cgroups in ${directory}`;
  }
}

type Found = Pick<Layout, "bases" | "missing" | "why">;

function layoutV1(hierarchies: Hierarchy[], settings: CgroupSettings): Found {
  const bases: Record<string, string> = {};
  const missing: Record<string, string> = {};
  const holding = (name: string) => hierarchies.find(({ controllers }) => controllers.includes(name));
  for (const name of wantedControllers("v1", settings)) {
    const hierarchy = holding(name);
    const why = hierarchy && whyNotWritable(nearestExisting(hierarchy));
    if (hierarchy && !why) bases[name] = hierarchy.base;
    else missing[name] = why ?? `no ${name} controller is mounted`;
  }
  if (Object.keys(bases).length === 0)
    return { bases, missing, why: missing.memory ?? "no controller is mounted" };
  // systemd tells a unit's processes by these two, so jobs must leave the agent's unit there as well.
  for (const name of settings.parent === null ? [] : ["name=systemd", "unified"]) {
    const base = holding(name)?.base;
    if (base && !whyNotWritable(base)) bases[name] = base;
  }
  return { bases, missing, why: null };
}

/** systemd neither delegates these nor minds who turns them on. */
const BEYOND_SYSTEMD = ["hugetlb", "rdma"];

/** Those that the agent may turn on itself, in each cgroup from the root down to a configured parent. */
function withinReach(hierarchy: Hierarchy): string[] {
  const isOpen = (directory: string) =>
    !whyNotWritable(directory) &&
    (!existsSync(join(directory, "cgroup.type")) || pidsIn(directory).length === 0);
  if (!lineage(hierarchy).slice(0, -1).every(isOpen)) return [];
  return controllersIn(hierarchy.mountPoint).filter((name) => BEYOND_SYSTEMD.includes(name));
}

export function controllersIn(directory: string): string[] {
  return readText(join(directory, "cgroup.controllers"))?.split(" ") ?? [];
}

function layoutV2(hierarchy: Hierarchy, settings: CgroupSettings): Found {
  const { base } = hierarchy;
  const why = whyNotWritable(base);
  if (why) return { bases: {}, missing: {}, why };
  const bases: Record<string, string> = { unified: base };
  const missing: Record<string, string> = {};
  const available = [...controllersIn(base), ...(settings.parent === null ? [] : withinReach(hierarchy))];
  for (const name of wantedControllers("v2", settings)) {
    if (available.includes(name)) bases[name] = base;
    else if (name.startsWith("net_")) missing[name] = `cgroup v2 has no ${name} controller`;
    else missing[name] = `the ${name} controller is not available in ${base}`;
  }
  return { bases, missing, why: null };
}

/** Changes nothing. `root` stands in for `/`. */
export function readLayout(settings: CgroupSettings, root: string): Layout {
  // Paths come from the kernel as bytes.
  const proc = (file: string) =>
    Buffer.from(readText(join(root, "proc/self", file)) ?? "", "latin1").toString();
  const hierarchies = findHierarchies(proc("mountinfo"), proc("cgroup"), settings.parent).map((each) => ({
    ...each,
    mountPoint: join(root, each.mountPoint),
    base: join(root, each.base),
  }));
  const version = versionOf(hierarchies);
  const none = (why: string) => ({ version, hierarchies, bases: {}, missing: {}, why });
  if (!settings.enabled) return none("cgroups are turned off in this host's config");
  if (version === null) return none("no cgroup file system is mounted");
  if (!hierarchies.some(({ base }) => existsSync(base)))
    return none(`the cgroup ${settings.parent} does not exist; start its unit, or correct cgroups.parent`);
  const unified = hierarchies.find(({ controllers }) => controllers.includes("unified"));
  const found = version === "v2" && unified ? layoutV2(unified, settings) : layoutV1(hierarchies, settings);
  return { version, hierarchies, ...found };
}
