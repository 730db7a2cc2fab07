import { constants } from "node:fs";
import { writeFile } from "node:fs/promises";
import { formatIdList, parseIdList } from "../../shared/id-list.ts";
import { messageOf } from "../../shared/input-error.ts";
import { formatSize } from "../../shared/units.ts";
import type { HostResources, PlannedWrite } from "./controllers/controller.ts";
import { hugepagesInUse } from "./controllers/hugetlb.ts";
import { writesFor } from "./controllers/index.ts";
import { memoryInUse, V1_MEMORY_AND_SWAP } from "./controllers/memory.ts";
import { numberIn, type Paths, type Read, readerOf, readText, writeIfPresent } from "./files.ts";
import type { CgroupVersion, Limits, UpdateResult } from "./types.ts";
import { applyWrites, type CgroupTarget } from "./writer.ts";

export interface InUse {
  memoryBytes: number;
  swapBytes: number;
  hugepageBytes: number;
}

export function whyBelowUse(version: CgroupVersion, limits: Limits, used: InUse): string | null {
  const { memoryBytes, swapBytes } = limits;
  // v1 limits only memory plus swap, so a job there may rightly use more swap than it asked for.
  const swap: [string, number | null, number] =
    version === "v2"
      ? ["swap", swapBytes, used.swapBytes]
      : [
          "memory and swap",
          memoryBytes === null || swapBytes === null ? null : memoryBytes + swapBytes,
          used.memoryBytes + used.swapBytes,
        ];
  const checks: (typeof swap)[] = [
    ["memory", memoryBytes, used.memoryBytes],
    swap,
    ["hugepages", limits.hugepages?.bytes ?? null, used.hugepageBytes],
  ];
  for (const [name, limit, inUse] of checks) {
    if (limit !== null && inUse > limit)
      return `the job is using ${formatSize(inUse)} of ${name}, more than the ${formatSize(limit)} asked for`;
  }
  return null;
}

/**
 * v1 requires the memory limit to stay at or below the limit on memory plus swap, so a growing sum is raised
 * first.
 */
export function inSafeOrder(writes: readonly PlannedWrite[], presentSumBytes: number | null): PlannedWrite[] {
  const sum = writes.find((planned) => "file" in planned && planned.file === V1_MEMORY_AND_SWAP);
  if (!sum || "why" in sum) return [...writes];
  const grows = (numberIn(sum.value) ?? Infinity) > (presentSumBytes ?? Infinity);
  return grows ? [sum, ...writes.filter((planned) => planned !== sum)] : [...writes];
}

/** v2 accepts CPUs that the cgroups above do not have, and quietly gives the job others. */
export function checkCpus(version: CgroupVersion, limits: Limits, read: Read): void {
  const effective = version === "v2" ? read("cpuset", "cpuset.cpus.effective") : null;
  if (effective === null) return;
  const given = parseIdList(effective);
  const lacking = limits.cpuset?.cpus.filter((cpu) => !given.includes(cpu)) ?? [];
  if (lacking.length > 0)
    throw new Error(`CPUs ${formatIdList(lacking)} are offline or outside the agent's cgroup`);
}

/**
 * Writes on another thread, since the kernel reclaims or migrates the job's pages before the write returns.
 */
function writeSlowly(path: string, value: string): Promise<void> {
  return writeFile(path, `${value}\n`, { flag: constants.O_WRONLY });
}

/** Lowering `memory.max` kills what does not fit. `memory.high` only reclaims, so it is tried first. */
async function lowerMemoryMax(path: string, bytes: number): Promise<void> {
  const beside = (file: string) => path.replace(/max$/, file);
  const fits = () => (numberIn(readText(beside("current"))) ?? 0) <= bytes;
  try {
    // A job that is busy with files refills its cache at once, so aim a little low and try more than once.
    for (let tries = 0; !fits(); tries++) {
      if (tries === 5) throw Object.assign(new Error("memory is in use"), { code: "EBUSY" });
      await writeSlowly(beside("high"), String(Math.floor(bytes * 0.97)));
    }
    await writeSlowly(path, String(bytes));
  } finally {
    await writeSlowly(beside("high"), "max");
  }
}

/** An agent that died while lowering `memory.max` would leave the job throttled for good. */
export function clearInterruptedResize(version: CgroupVersion, { memory }: Paths): void {
  if (version === "v2" && memory) writeIfPresent(`${memory}/memory.high`, "max");
}

/** Changes a live cgroup's limits: all of them, or none. */
export async function resize(
  version: CgroupVersion,
  target: CgroupTarget,
  limits: Limits,
  host: HostResources,
): Promise<UpdateResult> {
  const read = readerOf(target.paths);
  const used = { ...memoryInUse(version, read), hugepageBytes: hugepagesInUse(version, read, host) };
  const refusal = whyBelowUse(version, limits, used);
  if (refusal) return { applied: false, refusal };

  const undo: [path: string, value: string][] = [];
  const change = async (path: string, value: string) => {
    const before = readText(path);
    if (before === value) return;
    const lowersMax =
      path.endsWith("/memory.max") && (numberIn(value) ?? Infinity) < (numberIn(before) ?? Infinity);
    await (lowersMax ? lowerMemoryMax(path, Number(value)) : writeSlowly(path, value));
    if (before !== null) undo.unshift([path, before]);
  };
  try {
    const writes = inSafeOrder(
      writesFor(version, limits, host),
      numberIn(read("memory", V1_MEMORY_AND_SWAP)),
    );
    const unenforced = await applyWrites(writes, target, change);
    checkCpus(version, limits, read);
    return { applied: true, unenforced };
  } catch (error) {
    const faults = [messageOf(error)];
    for (const [path, value] of undo)
      await writeSlowly(path, value).catch((fault) =>
        faults.push(`could not undo ${path}: ${messageOf(fault)}`),
      );
    return { applied: false, refusal: faults.join("; ") };
  }
}
