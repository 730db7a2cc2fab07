import { setTimeout as sleep } from "node:timers/promises";
import {
  hasExited,
  listProcesses,
  type ProcessId,
  type ProcessStat,
  readProcFile,
  readUid,
} from "../../shared/system/proc.ts";
import { KiB } from "../../shared/units.ts";
import { unconfined } from "../cgroups/limits.ts";
import type { CgroupUsage, Limits, UpdateResult } from "../cgroups/types.ts";
import type { MemberProcesses } from "./member-processes.ts";

const TICKS_PER_SECOND = 100;

function readIfAllowed(pid: number, name: string): string {
  try {
    return readProcFile(pid, name) ?? "";
  } catch {
    return "";
  }
}

export interface UnconfinedOptions {
  /** A `NAME=value` that only this member's processes have in their environment. */
  mark: string;
  /** Anyone can copy the mark, so it counts only on this user's processes. */
  uid: number;
  launcher(): ProcessId | null;
  /** Why there is no cgroup. */
  why: string;
}

/**
 * Finds a member's processes on a host without cgroups. They are the launcher's descendants, the processes
 * that carry the member's mark, and the sessions that those lead. A process that escapes all three is not
 * found.
 */
export class UnconfinedProcesses implements MemberProcesses {
  readonly procsFiles: string[] = [];
  /** Whether each process seen so far is ours, by pid and start time. */
  private isOursById = new Map<string, boolean>();
  private frozen: boolean;

  constructor(
    private readonly options: UnconfinedOptions,
    mayBeFrozen = false,
  ) {
    this.frozen = mayBeFrozen;
  }

  pids(): number[] {
    return this.findAll().map(({ pid }) => pid);
  }

  async update(limits: Limits): Promise<UpdateResult> {
    return { applied: true, unenforced: unconfined(limits, this.options.why) };
  }

  async freeze(): Promise<void> {
    this.frozen = true;
    // The second round catches children forked during the first.
    for (let round = 0; round < 2; round++) this.signal("SIGSTOP");
  }

  isFrozen(): boolean {
    return this.frozen && this.findAll().every(({ state }) => state === "T");
  }

  thaw(): void {
    if (this.frozen) this.signal("SIGCONT");
    this.frozen = false;
  }

  signal(signal: NodeJS.Signals | number, isSpared?: (pid: number) => boolean): number {
    const chosen = this.pids().filter((pid) => !isSpared?.(pid));
    return chosen.filter((pid) => {
      try {
        return process.kill(pid, signal);
      } catch {
        return false;
      }
    }).length;
  }

  async kill(timeoutMs: number): Promise<number[]> {
    for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(10)) {
      if (this.signal("SIGSTOP") === 0 && this.pids().length === 0) return [];
      this.signal("SIGKILL");
    }
    return this.pids();
  }

  usage(): CgroupUsage {
    const found = this.findAll();
    const total = (figure: (stat: ProcessStat) => number) =>
      found.length === 0 ? null : found.reduce((sum, stat) => sum + figure(stat), 0);
    const memoryBytes = total(
      ({ pid }) => Number(/^VmRSS:\s+(\d+)/m.exec(readIfAllowed(pid, "status"))?.[1] ?? 0) * KiB,
    );
    return {
      cpuSeconds: total(({ cpuTicks }) => cpuTicks / TICKS_PER_SECOND),
      memoryBytes,
      peakMemoryBytes: memoryBytes,
      peakSwapBytes: null,
      peakHugepageBytes: null,
      oomKills: null,
      limitHits: {},
    };
  }

  async remove(): Promise<void> {}

  private findAll(): ProcessStat[] {
    const idOf = ({ pid, startTicks }: ProcessId) => `${pid}@${startTicks}`;
    const launcher = this.options.launcher();
    const all = listProcesses().filter(
      (stat) => !hasExited(stat) && stat.startTicks >= (launcher?.startTicks ?? 0),
    );
    const isMarked = (stat: ProcessStat) =>
      this.isOursById.get(idOf(stat)) ??
      (readIfAllowed(stat.pid, "environ").split("\0").includes(this.options.mark) &&
        readUid(stat.pid) === this.options.uid);
    const root = all.find((stat) => launcher && idOf(stat) === idOf(launcher));
    const ours = new Set(all.filter(isMarked));
    for (let before = -1; ours.size > before; ) {
      before = ours.size;
      const parents = new Set([root?.pid, ...[...ours].map(({ pid }) => pid)]);
      const sessions = new Set([...ours].filter(({ pid, session }) => pid === session).map(({ pid }) => pid));
      for (const stat of all) {
        if (stat !== root && (parents.has(stat.parentPid) || sessions.has(stat.session))) ours.add(stat);
      }
    }
    this.isOursById = new Map(all.map((stat) => [idOf(stat), ours.has(stat)]));
    return [...ours];
  }
}
