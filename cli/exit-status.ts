import type { JobStatus } from "../events/job-status.ts";

/** The job's own status, but never 0 for one that did not complete, as when it exits 0 on being cancelled. */
export function exitStatusOf({ state, exitCode }: Pick<JobStatus, "state" | "exitCode">): number {
  return state === "COMPLETED" ? 0 : exitCode || 1;
}
