import { accountOf } from "../../store/attempt-record.ts";
import type { Job } from "../../store/job-record.ts";
import type { Row } from "../../store/table.ts";
import type { Round } from "./round.ts";

/** The items of the job's ended attempts in this pool. Writing one twice is harmless, since it never changes. */
export function attemptRows({ control, pool }: Round, job: Job): Row[] {
  return job.endedAttempts
    .filter((attempt) => attempt.pool === pool.name)
    .map((attempt) =>
      control.store.attempts.row({ ...job, attempt: attempt.number }, accountOf(job, attempt)),
    );
}
