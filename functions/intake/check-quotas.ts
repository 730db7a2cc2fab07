// What quotas refuse at submit, and in a change to a job that waits.
import { type JobSpec, placementRequest } from "../../events/job-spec.ts";
import { InputError } from "../../shared/input-error.ts";
import { mostAmounts, noAmounts, QuotaSet } from "../../shared/quotas.ts";
import { jobRequestOf } from "../../shared/scheduler/placement/request.ts";
import { leastAmounts } from "../../shared/scheduler/quotas/amounts.ts";
import { describeShortfall } from "../../shared/scheduler/quotas/shortfall.ts";
import { lacking } from "../../shared/scheduler/quotas/tenant-use.ts";
import type { Owner } from "../../shared/scheduler/types.ts";
import type { Admitted } from "../../store/admission.ts";
import { accountOf, type JobRecord } from "../../store/job-record.ts";
import { queuesOf } from "../../store/pool-parts.ts";
import type { Control } from "../control.ts";
import { takeQueuedPlaces } from "./queued-quota.ts";
import { Refusal } from "./refusal.ts";

/** A job is too large only if it is in every pool that it may go to. */
function refusalForSize(
  quotas: QuotaSet,
  owner: Owner,
  pools: readonly string[],
  spec: JobSpec,
  fix: string,
) {
  const amounts = leastAmounts(jobRequestOf(placementRequest(spec)));
  const refusals = pools.map((pool) => {
    for (const scope of quotas.on(owner, pool)) {
      const most = mostAmounts(scope.limits);
      const amount = lacking(most, noAmounts(), amounts);
      if (!amount) continue;
      const shortfall = { scope, amount, needed: amounts[amount], used: 0, most: most[amount] };
      return new Refusal(`quota.${amount}`, `${describeShortfall(owner.tenant, shortfall)}; ${fix}`);
    }
    return undefined;
  });
  return refusals.every(Boolean) ? refusals[0] : undefined;
}

/** Refuses a change that would leave a waiting job unable ever to start within its quotas. */
export async function checkChangedSize({ store }: Control, job: JobRecord, { spec, poolParts }: Admitted) {
  const { tenant, user } = job;
  const quotas = new QuotaSet((await store.quotas.get(tenant))?.value.quotas ?? []);
  const owner = { tenant, user, account: accountOf(job) };
  const refusal = refusalForSize(quotas, owner, queuesOf(poolParts, spec.pools), spec, "ask for less");
  if (refusal) throw new InputError(refusal.message);
}

/** Refuses a new job that could never start within its quotas, or that the queue has no place for. */
export async function checkQuotas(control: Control, job: JobRecord, spec: JobSpec, requestId?: string) {
  const { store } = control;
  const { tenant, user, pool } = job;
  const quotas = new QuotaSet((await store.quotas.get(tenant))?.value.quotas ?? []);
  const owner = { tenant, user, account: accountOf(job) };
  const onQueue = quotas.on(owner, pool).filter(({ limits }) => typeof limits.queued === "number");
  const refusalForQueue = async () => {
    if (onQueue.length === 0) return undefined;
    // Its sender has been told no, so a late copy of the request must not get in once there is a place.
    const earlier = requestId ? (await store.rejections.get({ tenant, requestId }))?.value : undefined;
    const reason =
      earlier?.field === "quota.queued" ? earlier.reason : await takeQueuedPlaces(control, job, onQueue);
    return reason && new Refusal("quota.queued", reason);
  };
  const pools = queuesOf(job.poolParts, spec.pools);
  const fix = "ask for less, or let it borrow idle room with --preemptible";
  const refusal =
    (!spec.preemptible && refusalForSize(quotas, owner, pools, spec, fix)) || (await refusalForQueue());
  // Submitting a stored job again adds nothing to the queue.
  if (refusal && !(await store.jobs.get(job))?.value.submitId) throw refusal;
}
