import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import type { Operation } from "../../events/operations.ts";
import { groupBy } from "../../shared/batches.ts";
import { messageOf } from "../../shared/input-error.ts";
import {
  ancestorsOf,
  bootId,
  hasExited,
  isRunning,
  listProcesses,
  type ProcessStat,
  readProcFile,
  readStat,
  readUid,
  startedAt,
} from "../../shared/system/proc.ts";
import type { OperationNotes } from "./notes.ts";
import { failed, type ResultItem, succeeded } from "./result.ts";
import { signalProcess } from "./signal-process.ts";
import { refusalOf, reuseOf } from "./terminate-rules.ts";

type Terminate = Extract<Operation, { kind: "terminate" }>;

export interface TerminateContext {
  requestedAt: number;
  /** The uids whose processes may be ended. */
  allows(uid: number): boolean;
  jobOf(pid: number): string | null;
  notes: OperationNotes;
}

const POLL_MS = 25;
const KILL_WAIT_MS = 5000;
/** A tree that forks faster than it can be frozen is killed as far as it is known. */
const MAX_FREEZES = 50;

const Target = z.object({ pid: z.number(), startTicks: z.number(), terms: z.number(), killed: z.boolean() });
type Target = z.infer<typeof Target>;
const Found = z.object({ bootId: z.string(), targets: z.array(Target) });

/**
 * One run of the operation. Targets are saved before each signal, since a dead parent's children cannot be
 * found again.
 */
class Termination {
  private readonly targets = new Map<number, Target>();
  /** The results for the pids that get no signal, or that a signal could not reach. */
  private readonly settled = new Map<number, ResultItem>();
  private readonly agentAndAbove = new Set([process.pid, ...ancestorsOf(process.pid)]);

  constructor(
    private readonly operation: Terminate,
    private readonly context: TerminateContext,
  ) {}

  async run(): Promise<ResultItem[]> {
    const found = this.context.notes.read(Found);
    for (const target of found?.bootId === bootId() ? found.targets : [])
      this.targets.set(target.pid, target);
    for (const asked of this.operation.processes) if (!this.targets.has(asked.pid)) this.admitAsked(asked);
    for (const round of [1, 2]) {
      this.admitChildren();
      const due = this.living().filter(({ terms, killed }) => terms < round && !killed);
      for (const target of due) target.terms++;
      await this.signal(due, "SIGTERM");
      // A stopped process handles no TERM until it runs.
      await this.signal(
        due.filter(({ pid }) => readStat(pid)?.state === "T"),
        "SIGCONT",
      );
      await this.waitForExits(this.operation.waitMs);
    }
    await this.kill();
    const pids = new Set([
      ...this.operation.processes.map(({ pid }) => pid),
      ...this.targets.keys(),
      ...this.settled.keys(),
    ]);
    return [...pids].map((pid) => this.settled.get(pid) ?? this.resultOf(pid));
  }

  private living(): Target[] {
    return [...this.targets.values()].filter((target) => !this.settled.has(target.pid) && isRunning(target));
  }

  private admitAsked({ pid, startTicks }: Terminate["processes"][number]): void {
    const stat = readStat(pid);
    if (!stat || hasExited(stat)) return;
    const reuse = reuseOf(
      { startTicks, requestedAt: this.context.requestedAt },
      { startTicks: stat.startTicks, startedAt: startedAt(stat), bootedAt: startedAt({ startTicks: 0 }) },
    );
    // /proc also answers for a thread's id, and a signal to it would end its whole process.
    const leader = /^Tgid:\s+(\d+)/m.exec(readProcFile(pid, "status") ?? "")?.[1] ?? `${pid}`;
    if (reuse) this.settled.set(pid, failed(`${pid}`, "reused", reuse));
    else if (leader === `${pid}`) this.admit(stat);
    else this.settled.set(pid, failed(`${pid}`, "refused", `it is a thread of process ${leader}`));
  }

  private admit({ pid, startTicks, kernelThread }: ProcessStat): Target | null {
    const uid = readUid(pid);
    if (uid === null) return null;
    const refusal = refusalOf({
      pid,
      kernelThread,
      uid,
      allowed: this.context.allows(uid),
      // An agent that is pid 1 inherits every orphan, which does not make them its own.
      partOfAgent:
        this.agentAndAbove.has(pid) || (process.pid !== 1 && ancestorsOf(pid).includes(process.pid)),
      jobId: this.context.jobOf(pid),
    });
    const target = refusal ? null : { pid, startTicks, terms: 0, killed: false };
    if (target) this.targets.set(pid, target);
    if (refusal) this.settled.set(pid, failed(`${pid}`, "refused", refusal));
    return target;
  }

  /**
   * Adds the descendants of living targets, and returns them. The descendants of a refused process are left
   * alone.
   */
  private admitChildren(): Target[] {
    if (!this.operation.tree) return [];
    const running = listProcesses().filter((stat) => !hasExited(stat));
    const children = groupBy(running, ({ parentPid }) => parentPid);
    // The parents are checked after the listing, which proves that none of their pids was reused during it.
    const parents = this.living();
    const known = parents.length;
    for (const parent of parents) {
      for (const child of children.get(parent.pid) ?? []) {
        const seen =
          this.settled.has(child.pid) || this.targets.get(child.pid)?.startTicks === child.startTicks;
        const target = seen ? null : this.admit(child);
        if (target) parents.push(target);
      }
    }
    return parents.slice(known);
  }

  private async signal(targets: readonly Target[], signal: NodeJS.Signals): Promise<void> {
    if (targets.length > 0)
      this.context.notes.write({ bootId: bootId(), targets: [...this.targets.values()] });
    for (const target of targets) {
      await signalProcess(target, signal).catch((error) => {
        this.settled.set(
          target.pid,
          failed(`${target.pid}`, "failed", `cannot signal it: ${messageOf(error)}`),
        );
      });
    }
  }

  private async waitForExits(waitMs: number): Promise<void> {
    const deadline = performance.now() + waitMs;
    while (this.living().length > 0 && performance.now() < deadline) {
      const lookedAt = performance.now();
      this.admitChildren();
      // Listing a busy host's processes is slow, and must not take over the agent.
      await sleep(Math.max(POLL_MS, 5 * (performance.now() - lookedAt)));
    }
  }

  /** The tree is stopped before it is killed, so that no process forks a child that would be missed. */
  private async kill(): Promise<void> {
    let moving = this.operation.tree ? this.living() : [];
    for (let round = 0; moving.length > 0 && round < MAX_FREEZES; round++) {
      await this.signal(moving, "SIGSTOP");
      await sleep(POLL_MS);
      moving = this.admitChildren();
    }
    const left = this.living();
    for (const target of left) target.killed = true;
    await this.signal(left, "SIGKILL");
    await this.waitForExits(KILL_WAIT_MS);
  }

  private resultOf(pid: number): ResultItem {
    const target = this.targets.get(pid);
    if (target && isRunning(target)) {
      return failed(`${pid}`, "survived", `it is still there after KILL, in state ${readStat(pid)?.state}`);
    }
    if (target?.killed) return succeeded(`${pid}`, "killed");
    if (!target?.terms) return succeeded(`${pid}`, "gone");
    return succeeded(`${pid}`, "terminated", target.terms > 1 ? "after a second TERM" : null);
  }
}

/** TERM, wait, TERM, wait, KILL, with a result for each pid. */
export function terminate(operation: Terminate, context: TerminateContext): Promise<ResultItem[]> {
  return new Termination(operation, context).run();
}
