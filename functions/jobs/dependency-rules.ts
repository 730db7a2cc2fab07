// What the states of other jobs mean for one that waits for them.
import type { Dependency, JobDependency } from "../../events/job-spec.ts";
import { parseTaskId, wholeJobOf } from "../../shared/job-array.ts";
import { isFinal } from "../../shared/job-state.ts";
import type { ExpiredJob } from "../../store/expiry-records.ts";
import type { JobRecord } from "../../store/job-record.ts";
import { waitingTasks } from "../../store/tasks.ts";

export type Progress =
  | { is: "met" }
  /** `wakeAt` is when the passing of time will meet it. `needsTick` is set where nothing will tell of a change. */
  | { is: "open"; job: string; until: "start" | "end"; wakeAt?: number; needsTick?: boolean }
  | { is: "broken"; job: string; fate: string };

export const MET: Progress = { is: "met" };

export function hasCorresponding(after: readonly Dependency[]): boolean {
  return after.some(({ outcome }) => outcome === "corresponding");
}

/** The dependencies that this item must check. Those that differ from task to task are left to an array's tasks. */
export function ownDependencies(job: JobRecord, after: readonly Dependency[]): Dependency[] {
  const isTask = parseTaskId(job.jobId) !== null;
  // It is a task's array that stands in the line of singletons.
  if (!hasCorresponding(after)) return after.filter(({ outcome }) => outcome !== "singleton" || !isTask);
  if (!job.tasks && !isTask) return [...after];
  const isChoice = hasCorresponding(after.filter(({ anyOf }) => anyOf));
  const isForTasks = ({ outcome, anyOf }: Dependency) => outcome === "corresponding" || (!!anyOf && isChoice);
  return after.filter((each) => isForTasks(each) === isTask);
}

/** A task that is cancelled before its turn has no item and only its array changes, so its waiters sign up with both. */
export function awaitedIds(after: readonly Dependency[]): Set<string> {
  return new Set(after.flatMap(({ jobId }) => (jobId === undefined ? [] : [jobId, wholeJobOf(jobId)])));
}

/** An array has started once all of its tasks have had their turn. One that is cancelled first counts as started. */
function startOf(other: JobRecord | ExpiredJob): number | null {
  if (!("startedAt" in other)) return other.endedAt;
  if (other.tasks && waitingTasks(other.tasks) > 0) return other.endedAt;
  return other.startedAt ?? other.endedAt;
}

export function progressOf(
  { jobId: job, outcome, delayMs = 0 }: JobDependency,
  other: JobRecord | ExpiredJob,
  now: number,
): Progress {
  if (outcome === "started") {
    const startedAt = startOf(other);
    if (startedAt === null) return { is: "open", job, until: "start" };
    const wakeAt = startedAt + delayMs;
    return delayMs === 0 || wakeAt <= now ? MET : { is: "open", job, until: "start", wakeAt };
  }
  if (!isFinal(other.state) || ("rerun" in other && other.rerun)) return { is: "open", job, until: "end" };
  const isMet = outcome === "any" || (outcome !== "not-ok") === (other.state === "COMPLETED");
  return isMet ? MET : { is: "broken", job, fate: `ended ${other.state}` };
}

/** What still stands between the job and its start: nothing, what it waits for, or something that is broken. */
export function unmet(
  all: readonly { anyOf?: boolean; progress: Progress }[],
): Exclude<Progress, { is: "met" }>[] {
  const of = (isChoice: boolean) =>
    all.filter(({ anyOf = false }) => anyOf === isChoice).map(({ progress }) => progress);
  const choices = of(true);
  const open = choices.filter(({ is }) => is === "open");
  const left = choices.some(({ is }) => is === "met") ? [] : open.length > 0 ? open : choices;
  return [...of(false), ...left].filter((progress) => progress.is !== "met");
}
