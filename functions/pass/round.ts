import { jobKey } from "../../events/names.ts";
import type { JobRecord } from "../../store/job-record.ts";
import type { Key } from "../../store/table.ts";
import type { Control } from "../control.ts";
import { commandMembers, newlyCommanded } from "../jobs/follow-up.ts";
import { type JobUpdate, type StoredJob, updateJobs } from "../jobs/write-jobs.ts";
import type { PoolState } from "./pool-state.ts";

/** The jobs that one round of a pass has in hand, each as last read or written. */
export class Round {
  readonly jobs = new Map<string, StoredJob>();
  /** Jobs that need another round. */
  readonly again = new Set<string>();
  /** Jobs to leave unseen, so that the tick brings them back. */
  readonly undecided = new Set<string>();
  /** Why a job waits, where its class's reason is not the one. */
  readonly reasons = new Map<string, string>();
  /** Pending rows that the round has found void. */
  readonly voidRows: Key[] = [];

  constructor(
    readonly control: Control,
    readonly state: PoolState,
  ) {}

  keep(job: StoredJob): void {
    this.jobs.set(jobKey(job.value), job);
  }

  /** The jobs in hand that this pool owns. */
  owned(): StoredJob[] {
    return [...this.jobs.values()].filter(({ value }) => value.pool === this.state.pool);
  }

  /** Writes changes to jobs, keeps the results in hand, and sends the commands that they call for. */
  async update(updates: readonly JobUpdate[]): Promise<void> {
    const known = updates.map((update) => ({ known: this.jobs.get(jobKey(update.ref)), ...update }));
    const results = await updateJobs(this.control, known);
    const commanded = results.flatMap(({ before, after }) => {
      if (!after) return [];
      // A rival's change may have come in after the steps that would have dealt with it.
      const key = jobKey(after.value);
      if (before && before.ticket > (this.jobs.get(key)?.value.ticket ?? before.seen)) this.again.add(key);
      this.keep(after);
      return [{ job: after.value, members: newlyCommanded(before, after.value) }];
    });
    await commandMembers(this.control, commanded);
  }

  change(jobs: readonly StoredJob[], change: (job: JobRecord) => void): Promise<void> {
    return this.update(jobs.map(({ value }) => ({ ref: value, change })));
  }
}
