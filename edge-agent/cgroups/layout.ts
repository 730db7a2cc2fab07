import { accessSync, constants, existsSync } from "node:fs";
import { join } from "node:path";
import type { CgroupSettings } from "../../events/agent-config/cgroups.ts";
import { codeOf } from "../../shared/input-error.ts";
import { type Paths, pidsIn, readText } from "./files.ts";
import { directoriesDownToBase, findHierarchies, type Hierarchy, versionOf } from "./mounts.ts";
import type { CgroupVersion } from "./types.ts";

/** Where this agent may make cgroups, and with which controllers. */
export interface CgroupLayout {
  version: CgroupVersion | null;
  /** Every mounted hierarchy, whether or not the agent may write to it. */
  hierarchies: Hierarchy[];
  /** The base directory of each controller that can be used. */
  bases: Paths;
  /** For each other controller that the settings want, why it cannot be used. */
  missing: Record<string, string>;
  /** Why no cgroup can be made at all. */
  why: string | null;
}

function wantedControllers(version: CgroupVersion, settings: CgroupSettings): string[] {
  const limiting = Object.entries({
    cpuset: settings.cpuset.enabled,
    cpu: settings.cpu.enabled,
    // The memory controller is wanted even with no limit to set, because it measures what a job uses.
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
  return (
    directoriesDownToBase(hierarchy).findLast((directory) => existsSync(directory)) ?? hierarchy.mountPoint
  );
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

type Found = Pick<CgroupLayout, "bases" | "missing" | "why">;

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
  // systemd finds a unit's processes through these two hierarchies, so jobs must leave the agent's unit in
  // them too.
  for (const name of settings.parent === null ? [] : ["name=systemd", "unified"]) {
    const base = holding(name)?.base;
    if (base && !whyNotWritable(base)) bases[name] = base;
  }
  return { bases, missing, why: null };
}

/** systemd does not delegate these controllers, and does not object if the agent turns them on. */
const NOT_MANAGED_BY_SYSTEMD = ["hugetlb", "rdma"];

/**
 * The controllers that the agent can turn on by itself, in each cgroup from the root down to the configured
 * parent.
 */
function controllersAgentCanEnable(hierarchy: Hierarchy): string[] {
  const isOpen = (directory: string) =>
    !whyNotWritable(directory) &&
    (!existsSync(join(directory, "cgroup.type")) || pidsIn(directory).length === 0);
  if (!directoriesDownToBase(hierarchy).slice(0, -1).every(isOpen)) return [];
  return controllersIn(hierarchy.mountPoint).filter((name) => NOT_MANAGED_BY_SYSTEMD.includes(name));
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
  const available = [
    ...controllersIn(base),
    ...(settings.parent === null ? [] : controllersAgentCanEnable(hierarchy)),
  ];
  for (const name of wantedControllers("v2", settings)) {
    if (available.includes(name)) bases[name] = base;
    else if (name.startsWith("net_")) missing[name] = `cgroup v2 has no ${name} controller`;
    else missing[name] = `the ${name} controller is not available in ${base}`;
  }
  return { bases, missing, why: null };
}

/** Finds where cgroups can be made, without changing anything. `root` stands in for `/`. */
export function readLayout(settings: CgroupSettings, root: string): CgroupLayout {
  // `readText` decodes as Latin-1, but these files hold paths, which may be UTF-8.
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
