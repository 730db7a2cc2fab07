import type { JobStatus } from "../events/job-status.ts";

/**
 * The job's own exit status, except that a job that did not complete never gives 0, even if it exited 0 when
 * cancelled.
 */
export function exitStatusOf({ state, exitCode }: Pick<JobStatus, "state" | "exitCode">): number {
  return state === "COMPLETED" ? 0 : exitCode || 1;
}
