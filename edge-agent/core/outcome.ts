import { chunksOf, type JobSpec } from "../../events/job-spec.ts";
import type { MemberResult } from "../../events/reports.ts";
import { memoryLimitBytes, totalBytes } from "../../shared/allocation.ts";
import { plural, printable } from "../../shared/text.ts";
import { formatDuration, formatSize } from "../../shared/units.ts";
import { asReason, hasReachedJob, type MemberState, runMs } from "./member-state.ts";
import type { Exit, NotStarted } from "./ports.ts";

export interface Ending {
  state: MemberState;
  spec: JobSpec | null;
  exit: Exit | null;
  notStarted: NotStarted | null;
  lostOutput: string | null;
  /** The names of the processes that were killed because they outlived the program. */
  leftBehind: readonly string[];
  now: number;
}

const MAX_NAMES = 5;

function figures(limit: number | null | undefined, peak: number | null): string {
  const parts = [
    ...(typeof limit === "number" ? [`limit ${formatSize(limit)}`] : []),
    ...(peak === null ? [] : [`peak ${formatSize(peak)}`]),
  ];
  return parts.length === 0 ? "" : ` (${parts.join(", ")})`;
}

export function namesNoMemory(spec: JobSpec): boolean {
  return (
    !spec.constraints.wholeHost && chunksOf(spec).every(({ resources }) => resources.memoryBytes === null)
  );
}

/**
 * Describes the limits that harmed the job. Page cache at the memory limit and a CPU quota only slow it down.
 */
function limitsHit({ state, spec, exit, now }: Ending): string[] {
  const { usage, allocation, stop } = state;
  const hits: string[] = [];
  if (stop?.cause === "timeout" && stop.term !== "unsent") {
    const limit = spec?.timeLimitMs ?? 0;
    hits.push(
      `hit its time limit of ${formatDuration(limit)} (ran ${formatDuration(runMs(state, exit?.at ?? now))})`,
    );
  }
  if (usage.oomKills) {
    const memory = figures(allocation && memoryLimitBytes(allocation), usage.peakMemoryBytes);
    const swap = allocation?.swapBytes
      ? ` and swap${figures(allocation.swapBytes, usage.peakSwapBytes)}`
      : "";
    const killed = plural(usage.oomKills, "process", "processes");
    const advice =
      spec && namesNoMemory(spec) ? "; it had the host's default, so ask for more with --mem" : "";
    hits.push(`ran out of memory${memory}${swap}: the kernel killed ${killed}${advice}`);
  }
  const { hugepages, pids } = usage.limitHits;
  if (hugepages) {
    const shown = figures(allocation && totalBytes(allocation.hugepages), usage.peakHugepageBytes);
    hits.push(`hit its hugepage limit ${plural(hugepages, "time")}${shown}`);
  }
  if (pids) {
    hits.push(
      `hit its process limit${spec?.pids ? ` of ${spec.pids}` : ""}: ${plural(pids, "fork")} refused`,
    );
  }
  return hits;
}

function describeLeftBehind({ leftBehind }: Ending): string | null {
  if (leftBehind.length === 0) return null;
  const names = [...new Set(leftBehind)].sort().map((name) => printable(name));
  const shown = names.length > MAX_NAMES ? [...names.slice(0, MAX_NAMES), "others"] : names;
  const count = plural(leftBehind.length, "process", "processes");
  return `killed ${count} that it left running (${shown.join(", ")}); a script must wait for its background work`;
}

function causeOf({ state, spec, exit, notStarted, lostOutput }: Ending): MemberResult["cause"] {
  const { stop, startedAt, usage } = state;
  if (startedAt === null) return stop?.cause ?? (notStarted ? "not-started" : "lost");
  if (stop && (hasReachedJob(stop) || !exit)) return stop.cause;
  if (!exit || exit.code === null) return "lost";
  // A pipe's status is that of its last program, so a status of 0 does not show that the data is whole.
  const survived = exit.code === 0 && spec?.allowOomKills;
  if (usage.oomKills && !survived) return "out-of-memory";
  return exit.code === 0 && lostOutput ? "output-lost" : "exited";
}

const NO_STATUS = "its exit status is unknown: the host restarted, or lost its journal or the job's launcher";

/** How a member with an empty cgroup ended, and the line that its stderr gets if it hit a limit. */
export function outcomeOf(ending: Ending): { result: MemberResult; note: string | null } {
  const { exit, notStarted, now } = ending;
  const cause = causeOf(ending);
  const hits = limitsHit(ending).join("; ");
  const faults = ending.state.faults?.map(({ reason }) => reason).join("; ");
  const told = [faults && `met a fault: ${faults}`, hits].filter(Boolean).join("; ");
  const failed = cause === "not-started" ? notStarted : null;
  const reason = [
    failed?.reason,
    cause === "lost" && NO_STATUS,
    cause !== "stopped" && exit?.detail,
    cause !== "lost" && ending.lostOutput,
    describeLeftBehind(ending),
    told,
  ]
    .filter(Boolean)
    .join("; ");
  return {
    result: {
      cause,
      failure: failed?.failure ?? null,
      exitCode: cause === "lost" ? null : (exit?.code ?? failed?.exitCode ?? null),
      ...(exit?.signal !== undefined && { signal: exit.signal }),
      reason: reason === "" ? null : asReason(reason),
      endedAt: exit?.at ?? now,
      output: null,
    },
    note: told === "" ? null : `berth: job ${ending.state.ref.jobId} ${told}`,
  };
}
