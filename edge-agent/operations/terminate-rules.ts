import type { ProcessStat } from "../../shared/system/proc.ts";

/** /proc rounds both a process's start time and the uptime to clock ticks. */
const ROUNDING_MS = 20;

export interface Candidate extends Pick<ProcessStat, "pid" | "kernelThread"> {
  uid: number;
  allowed: boolean;
  /** Whether it is the agent, one of its ancestors, or a process that it started. */
  partOfAgent: boolean;
  jobId: string | null;
}

/** Why a process may not be terminated, or null if it may. */
export function refusalOf({ pid, kernelThread, uid, allowed, partOfAgent, jobId }: Candidate): string | null {
  if (pid === 1) return "pid 1 is never terminated";
  if (kernelThread) return "it is a kernel thread";
  if (jobId !== null) return `it belongs to job ${jobId}; use berth cancel`;
  if (partOfAgent) return "it is the agent, or part of it";
  if (!allowed) return `its user (uid ${uid}) is not in terminate.users in this host's config`;
  return null;
}

/** Why the process that now has a pid is not the one that was meant, or null if it is. */
export function reuseOf(
  asked: { startTicks?: number | undefined; requestedAt: number },
  found: { startTicks: number; startedAt: number; bootedAt: number },
): string | null {
  if (asked.startTicks !== undefined && asked.startTicks !== found.startTicks) {
    return `its pid now belongs to a process that started at tick ${found.startTicks}, not ${asked.startTicks}`;
  }
  // Within one boot the ticks identify the process, even if the sender's clock and the host's disagree.
  const since = asked.startTicks === undefined ? found.startedAt : found.bootedAt;
  return since > asked.requestedAt + ROUNDING_MS
    ? "its pid belongs to a process that started after the request"
    : null;
}
