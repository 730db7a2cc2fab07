import type { Dependency } from "../../events/job-spec.ts";
import { jobKey } from "../../events/names.ts";
import { mapLimited } from "../../shared/batches.ts";
import { isFinal, type JobState } from "../../shared/job-state.ts";
import { LIMITS } from "../../shared/limits.ts";
import type { JobRecord } from "../../store/job-record.ts";
import { readJob } from "../../store/job-status.ts";
import { waitersPartition } from "../../store/store.ts";
import { changeJobs } from "../jobs/follow-up.ts";
import { callPool, cancel } from "../jobs/lifecycle.ts";
import { updateJobs } from "../jobs/write-jobs.ts";
import type { Round } from "./round.ts";

function isMet({ outcome }: Dependency, state: JobState): boolean {
  return outcome === "any" || (outcome === "ok") === (state === "COMPLETED");
}

/** The state of each job that `job` waits for, and whether that job will say when it ends. */
async function watch({ control }: Round, job: JobRecord, after: readonly Dependency[]) {
  const { store } = control;
  const refs = after.map(({ jobId }) => ({ tenant: job.tenant, jobId }));
  const self = { tenant: job.tenant, jobId: job.jobId };
  // The row comes before the flag, and the flag is set only on a job that has not ended: so no end is missed.
  if (job.seen === 0)
    await store.table.write(
      refs.map((on) => store.waiters.row({ on, jobId: job.jobId }, self)),
      [],
    );
  const flag = (other: JobRecord) => {
    if (!isFinal(other.state)) other.hasWaiters = true;
  };
  const flagged = await updateJobs(
    control,
    refs.map((ref) => ({ ref, change: flag })),
  );
  return mapLimited(after.entries(), async ([index, dependency]) => {
    const stored = flagged[index]?.after?.value;
    const other = stored ?? (await readJob(store, { tenant: job.tenant, jobId: dependency.jobId }));
    return { dependency, state: other?.state, willTell: stored !== undefined };
  });
}

async function checkDependencies(round: Round, job: JobRecord): Promise<void> {
  const now = round.control.now();
  const others = await watch(round, job, (await round.control.specOf(job)).spec.after);
  const open = others.filter(({ state }) => !state || !isFinal(state));
  const broken = others.find(({ dependency, state }) =>
    state ? isFinal(state) && !isMet(dependency, state) : now - job.submittedAt > LIMITS.dependencyArrivalMs,
  );
  const change = (change: (draft: JobRecord) => void) => round.update([{ ref: job, change }]);
  if (broken) {
    const fate = broken.state ? `ended ${broken.state}` : "does not exist";
    return change((draft) =>
      cancel(draft, `it waited for job ${broken.dependency.jobId}, which ${fate}`, null, now),
    );
  }
  const [first] = open;
  if (!first) {
    return change((draft) => {
      if (draft.ready) return;
      draft.ready = true;
      draft.poolSince = now;
      // Or a stalled pass, which saw it waiting, could mark it as seen with no place in the queue.
      callPool(draft);
    });
  }
  const more = open.length > 1 ? ` and ${open.length - 1} more` : "";
  round.reasons.set(
    jobKey(job),
    `waits for job ${first.dependency.jobId}${first.state ? "" : " (not submitted yet)"}${more} to end`,
  );
  if (open.some(({ willTell }) => !willTell)) round.undecided.add(jobKey(job));
}

async function wakeWaiters({ control }: Round, job: JobRecord): Promise<void> {
  const waiters = await control.store.waiters.within([waitersPartition(job)]);
  const wake = (waiter: JobRecord) => {
    if (!waiter.ready && !isFinal(waiter.state)) callPool(waiter);
  };
  await changeJobs(
    control,
    waiters.map(({ value }) => ({ ref: value, change: wake })),
  );
}

/** Lets go the jobs whose dependencies are met, and cancels those whose dependencies never can be. */
export async function followDependencies(round: Round): Promise<void> {
  const blocked = round.owned().filter(({ value }) => !value.ready && !isFinal(value.state));
  await mapLimited(blocked, ({ value }) => checkDependencies(round, value), 4);
}

/** Calls the pools of the jobs that wait for one just ended. */
export async function tellWaiters(round: Round): Promise<void> {
  const ended = round
    .owned()
    .filter(({ value }) => value.hasWaiters && isFinal(value.state) && value.ticket > value.seen);
  await mapLimited(ended, ({ value }) => wakeWaiters(round, value), 4);
}
