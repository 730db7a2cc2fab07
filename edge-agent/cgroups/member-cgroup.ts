import { existsSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { formatIdList } from "../../shared/id-list.ts";
import { codeOf } from "../../shared/input-error.ts";
import { formatDuration } from "../../shared/units.ts";
import type { HostResources } from "./controllers/controller.ts";
import { readUsage, UNKNOWN_USAGE, writesFor } from "./controllers/index.ts";
import { restrictDevices } from "./device-limits.ts";
import {
  directoriesOf,
  fieldIn,
  isGone,
  pidsIn,
  readerOf,
  readText,
  subtree,
  writeIfPresent,
  writeText,
} from "./files.ts";
import { type Freezer, freezerOf, pollUntil } from "./freezer.ts";
import { checkCpus, resize } from "./resize.ts";
import type { CgroupLocation, CgroupUsage, Limits, MemberCgroup, UpdateResult } from "./types.ts";
import { applyWrites, type CgroupTarget } from "./writer.ts";

/** What a member's cgroup needs from the tree that it is in. */
export interface TreeContext {
  missing: CgroupTarget["missing"];
  host(): HostResources;
  removed(member: LinuxMemberCgroup): void;
}

const FREEZE_TIMEOUT_MS = 10_000;
/** A process leaves `cgroup.procs` a little before its cgroup can be removed. */
const REMOVE_TIMEOUT_MS = 5000;

function send(pid: number, signal: NodeJS.Signals | number): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    if (codeOf(error) === "ESRCH" || codeOf(error) === "EPERM") return false;
    throw error;
  }
}

/** It uses the thread pool, because the kernel makes it wait while any other job joins its cgroup. */
async function tryRemove(directory: string): Promise<boolean> {
  try {
    await rmdir(directory);
    return true;
  } catch (error) {
    if (isGone(error)) return true;
    if (codeOf(error) === "EBUSY") return false;
    throw error;
  }
}

/**
 * Most members have no cgroups beneath their own, so those are looked for only if the first removal fails.
 */
async function removeIfEmpty(directory: string): Promise<boolean> {
  if (await tryRemove(directory)) return true;
  for (const each of subtree(directory)) if (!(await tryRemove(each))) return false;
  return true;
}

/** The first directory is removed last, so that after a crash it still lists every process. */
async function removeAll(directories: readonly string[]): Promise<boolean> {
  for (const directory of directories.toReversed()) if (!(await removeIfEmpty(directory))) return false;
  return true;
}

export class LinuxMemberCgroup implements MemberCgroup {
  readonly name: string;
  readonly location: CgroupLocation;
  readonly procsFiles: string[];
  private readonly tree: TreeContext;
  private readonly directories: string[];
  private readonly freezer: Freezer;
  /** It is null for an orphan: a cgroup that belongs to no member in the journal. */
  private limits: Limits | null;
  private lastUsage = UNKNOWN_USAGE;
  private sharedList: string | null = null;
  private updating = false;

  constructor(location: CgroupLocation, limits: Limits | null, tree: TreeContext) {
    this.name = location.name;
    this.location = location;
    this.limits = limits;
    this.tree = tree;
    this.directories = directoriesOf(location.paths);
    this.procsFiles = this.directories.map((directory) => `${directory}/cgroup.procs`);
    this.freezer = freezerOf(location.version, location.paths);
  }

  private get target(): CgroupTarget {
    return { paths: this.location.paths, missing: this.tree.missing };
  }

  exists(): boolean {
    return this.directories.some((directory) => existsSync(directory));
  }

  /** Sets the limits of a cgroup that is still empty, and returns those left unenforced. */
  async confine(limits: Limits): Promise<string[]> {
    const { version, paths } = this.location;
    const unenforced = await applyWrites(
      writesFor(version, limits, this.tree.host()),
      this.target,
      writeText,
    );
    checkCpus(version, limits, readerOf(paths));
    const deviceGaps = await restrictDevices(version, this.target, limits.devices);
    this.location.deviceGaps = deviceGaps;
    this.limits = limits;
    this.followSharedCpus();
    return [...limits.unenforced, ...unenforced, ...deviceGaps];
  }

  async update(limits: Limits): Promise<UpdateResult> {
    if (!this.exists()) return { applied: false, refusal: "the job's cgroup is gone" };
    this.updating = true;
    try {
      const result = await resize(this.location.version, this.target, limits, this.tree.host());
      if (!result.applied) return result;
      this.limits = limits;
      return {
        applied: true,
        unenforced: [...limits.unenforced, ...result.unenforced, ...(this.location.deviceGaps ?? [])],
      };
    } finally {
      this.updating = false;
      this.sharedList = null;
      this.followSharedCpus();
    }
  }

  followSharedCpus(): void {
    const directory = this.location.paths.cpuset;
    if (this.updating || directory === undefined || this.limits?.cpuset?.cpus.length !== 0) return;
    const list = formatIdList(this.tree.host().sharedCpus);
    if (list === this.sharedList) return;
    try {
      writeIfPresent(`${directory}/cpuset.cpus`, list);
      this.sharedList = list;
    } catch (error) {
      // v1 refuses to remove a CPU that a child cgroup uses, or to add one that has just gone offline. The
      // next change tries again.
      if (!["EBUSY", "EINVAL", "EACCES"].includes(codeOf(error) ?? "")) throw error;
    }
  }

  attach(pid: number): void {
    // The kernel reads 0 as the writer, which would move the agent.
    if (!Number.isInteger(pid) || pid <= 0) throw new Error(`${pid} is not a process id`);
    for (const file of this.procsFiles) writeText(file, String(pid));
  }

  async freeze(timeoutMs = FREEZE_TIMEOUT_MS): Promise<void> {
    if (!this.freezer.begin())
      throw new Error(this.tree.missing.freezer ?? "this job's cgroup has no freezer");
    // On v1 a process that was busy in the kernel is stopped only by asking again.
    if (await pollUntil(() => this.freezer.begin() && this.isFrozen(), timeoutMs)) return;
    this.thaw();
    throw new Error(
      `some processes did not stop within ${formatDuration(timeoutMs)}; they may be waiting on I/O`,
    );
  }

  thaw(): void {
    this.freezer.thaw();
  }

  isFrozen(): boolean {
    return this.freezer.isFrozen();
  }

  /** A process joins the directories in order, so the first directory lists every process. */
  pids(): number[] {
    const first = this.directories.find((directory) => existsSync(directory));
    return first === undefined ? [] : [...new Set(subtree(first).flatMap(pidsIn))];
  }

  signal(signal: NodeJS.Signals | number, isSpared?: (pid: number) => boolean): number {
    const chosen = this.pids().filter((pid) => !isSpared?.(pid));
    return chosen.filter((pid) => send(pid, signal)).length;
  }

  private killOnce(): void {
    const { version, paths } = this.location;
    if (version === "v2" && writeIfPresent(`${paths.unified}/cgroup.kill`, "1")) return;
    // Freezing first stops a process from forking, or from exiting and losing its pid to another, before it
    // is signalled.
    if (!this.freezer.begin() && paths.pids) writeIfPresent(`${paths.pids}/pids.max`, "0");
    try {
      this.signal("SIGKILL");
    } finally {
      // On v1 a frozen process does not die until it is thawed.
      this.freezer.thawAll();
    }
  }

  async kill(timeoutMs: number): Promise<number[]> {
    const emptied = await pollUntil(() => {
      if (this.pids().length === 0) return true;
      this.killOnce();
      return false;
    }, timeoutMs);
    return emptied ? [] : this.pids();
  }

  usage(): CgroupUsage {
    const { version, paths } = this.location;
    const usage = readUsage(version, readerOf(paths), this.tree.host(), this.lastUsage);
    if (version === "v1" && paths.memory && usage.oomKills !== null) {
      // v1 counts a kill only in the victim's own cgroup, which may be a container's beneath this one.
      const kills = subtree(paths.memory).map((each) =>
        fieldIn(readText(`${each}/memory.oom_control`), "oom_kill"),
      );
      usage.oomKills = Math.max(
        usage.oomKills,
        kills.reduce((sum: number, count) => sum + (count ?? 0), 0),
      );
    }
    this.lastUsage = usage;
    return usage;
  }

  async remove(): Promise<void> {
    let gone = false;
    await pollUntil(async () => {
      gone = await removeAll(this.directories);
      return gone || this.pids().length > 0;
    }, REMOVE_TIMEOUT_MS);
    if (!gone)
      throw new Error(
        `the cgroup of ${this.name} is still in use (processes: ${this.pids().join(", ") || "none listed"})`,
      );
    this.tree.removed(this);
  }
}
