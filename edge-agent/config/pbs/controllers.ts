import * as z from "zod";
import { JoinedController } from "../../../events/agent-config/cgroups.ts";
import { AllowEntry } from "../../../events/agent-config/devices.ts";
import { formatIdList } from "../../../shared/id-list.ts";
import { MiB } from "../../../shared/units.ts";
import { exactSize, IdList } from "../../../shared/written-values.ts";
import type { ConfigDraft } from "./draft.ts";
import { isNeverOn, type PerHostFlag } from "./per-host-flag.ts";
import { pbsNumber, type Section } from "./section.ts";

interface Controller {
  keys: Section;
  enabled: PerHostFlag;
  /** The hosts on which both this controller and the hook as a whole are enabled. */
  active: PerHostFlag;
}

const Fraction = pbsNumber(z.number().min(0).max(1000));

/**
 * A controller's reserves and defaults have no effect if it is enabled on no host, so they are not converted.
 */
function dropIfInactive({ keys, active }: Controller, names: readonly string[]): void {
  if (isNeverOn(active))
    for (const name of names) keys.drop(name, "has no effect, since its controller is enabled on no host");
}

function importCpuset(draft: ConfigDraft, controller: Controller): void {
  const { keys, enabled, active } = controller;
  draft.choose("cgroups.cpuset.enabled", enabled);
  draft.choose("cgroups.cpuset.memoryFences", keys.flag("mem_fences", true));
  draft.choose("cgroups.cpuset.memoryHardwall", keys.flag("mem_hardwall", false));
  draft.choose("cgroups.cpuset.memorySpreadPage", keys.flag("memory_spread_page", false));
  draft.choose("cpus.allowZero", keys.flag("allow_zero_cpus", true));
  const excluded = keys.read("exclude_cpus", IdList, []);
  if (excluded.length === 0) return;
  draft.choose("cpus.exclude", active, formatIdList(excluded), "");
  dropIfInactive(controller, ["exclude_cpus"]);
}

function importCpu(draft: ConfigDraft, { keys, enabled }: Controller): void {
  draft.choose("cgroups.cpu.enabled", enabled);
  draft.choose("cgroups.cpu.quota", keys.flag("enforce_per_period_quota", false));
  draft.set("cgroups.cpu", {
    periodUs: keys.read("cfs_period_us", pbsNumber(z.number().int().min(1000).max(1_000_000)), 100_000),
    quotaFactor: keys.read("cfs_quota_fudge_factor", pbsNumber(z.number().positive().max(1000)), 1.03),
    zeroCpuWeight: keys.read("zero_cpus_shares_fraction", Fraction, 0.002),
    zeroCpuQuota: keys.read("zero_cpus_quota_fraction", Fraction, 0.2),
  });
}

/** Converts the keys that the memory, memsw and hugetlb controllers have in common. */
function importAmounts(
  draft: ConfigDraft,
  controller: Controller,
  name: "memory" | "swap" | "hugepages",
): void {
  const { keys, enabled, active } = controller;
  draft.choose(`cgroups.${name}.enabled`, enabled);
  const percent = keys.read("reserve_percent", pbsNumber(z.number().min(0).max(100)), 0);
  draft.choose(`${name}.reserve.percent`, active, percent, 0);
  draft.choose(`${name}.reserve.amount`, active, exactSize(keys.bytes("reserve_amount")), "0");
  const hiddenMiB = keys.read(
    "vnode_hidden_mb",
    pbsNumber(
      z
        .number()
        .int()
        .min(0)
        .max(2 ** 30),
    ),
    1,
  );
  if (name === "swap")
    keys.drop("vnode_hidden_mb", "swap is counted for the whole host, not for each NUMA node");
  else draft.choose(`${name}.reservePerNode`, active, exactSize(hiddenMiB * MiB), "0");

  const bytes = keys.bytes("default");
  const enforced = keys.flag("enforce_default", true);
  const none = name === "hugepages" ? "0" : "unlimited";
  // No job can run with no memory, so a default of zero for memory means that the site has chosen none.
  draft.choose(
    `defaults.${name}`,
    [...active, ...enforced],
    name === "memory" && bytes === 0 ? "share" : exactSize(bytes),
    none,
  );
  if (name === "hugepages" && enforced.length > 0)
    keys.drop("enforce_default", "a job gets only the hugepages that it asks for");
  dropIfInactive(controller, ["default", "reserve_percent", "reserve_amount"]);
}

function importMemory(draft: ConfigDraft, memory: Controller, swap: Controller, hugepages: Controller): void {
  importAmounts(draft, memory, "memory");
  importAmounts(draft, swap, "swap");
  importAmounts(draft, hugepages, "hugepages");
  const { keys } = memory;
  draft.choose("cgroups.memory.softLimit", keys.flag("soft_limit", false));
  if (keys.isNumeric("swappiness")) {
    draft.set(
      "cgroups.memory.swappiness",
      keys.read("swappiness", pbsNumber(z.number().int().min(0).max(200)), 1),
    );
  } else draft.choose("cgroups.memory.swappiness", keys.flag("swappiness", true), 1, 0);
  draft.choose("swap.schedule", [...swap.active, ...swap.keys.flag("manage_cgswap", false)]);

  const key = "exclhost_ignore_default";
  const getsAll = keys.flag(key, false);
  draft.choose("defaults.wholeHostGetsAll", getsAll);
  for (const other of [swap.keys, hugepages.keys]) {
    if (JSON.stringify(other.flag(key, false)) === JSON.stringify(getsAll)) continue;
    other.drop(key, "one setting covers memory, swap and hugepages, and it is taken from cgroup.memory");
  }
}

/** Converts the `cgroup` object. `hook` says on which hosts the hook as a whole is enabled. */
export function importControllers(draft: ConfigDraft, cgroup: Section, hook: PerHostFlag): void {
  function controller(name: string): Controller {
    const keys = cgroup.section(name);
    const enabled = keys.enabled(false);
    keys.drop("mount_path", "the agent finds where each controller is mounted");
    return { keys, enabled, active: [...hook, ...enabled] };
  }
  importCpuset(draft, controller("cpuset"));
  importCpu(draft, controller("cpu"));
  importMemory(draft, controller("memory"), controller("memsw"), controller("hugetlb"));

  const devices = controller("devices");
  draft.choose("cgroups.devices.enabled", devices.enabled);
  draft.set("cgroups.devices.allow", devices.keys.read("allow", z.array(AllowEntry).max(1000), []));

  for (const name of ["cpuacct", "freezer", "pids"]) {
    if (controller(name).enabled.length > 0)
      cgroup.drop(name, "every job joins this controller, on every host");
  }
  const joined = JoinedController.options
    .map((name) => ({ name, ...controller(name) }))
    .filter(({ enabled }) => !isNeverOn(enabled));
  draft.set(
    "cgroups.join",
    joined.map(({ name }) => name),
  );
  for (const { name } of joined.filter(({ enabled }) => enabled.length > 0)) {
    cgroup.drop(name, "its conditions are left out: jobs join it on every host, and it sets no limit");
  }
}
