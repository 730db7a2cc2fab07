import { learnJobMix } from "./job-mix.ts";
import type { SharesWithin } from "./order/share-groups.ts";
import type { Order } from "./orders.ts";
import type { JobClassQueue, QueuedJob } from "./pending-queue.ts";
import { eligibleHosts } from "./placement/eligible-hosts.ts";
import { type Policy, pack, spread } from "./placement/policy.ts";
import { selectNearby } from "./placement/select-nearby.ts";
import type { PoolIndex } from "./pool-index.ts";
import type { PoolQuotas } from "./quotas/slices.ts";
import type { SchedulerState } from "./state.ts";
import { AppliedQuotas, type NeededSlice } from "./steps/apply-quotas.ts";
import { backfill } from "./steps/backfill.ts";
import { explainWaits } from "./steps/explain.ts";
import { type KeptFor, KeptRoom } from "./steps/keep-room.ts";
import { PriorityOrder } from "./steps/order.ts";
import { Preemption } from "./steps/preempt.ts";
import { Prospects } from "./steps/prospects.ts";
import { Starts } from "./steps/start.ts";
import { whyWaitForSwitches } from "./steps/wait-for-switches.ts";
import type { Start, Stop, Waiting } from "./types.ts";
import { chargeUsage } from "./usage.ts";

export interface Snapshot {
  index: PoolIndex;
  state: SchedulerState;
  /** How to choose among hosts, for jobs that do not say. A simulation may bring a policy of its own. */
  policy: "default" | "pack" | "spread" | Policy;
  /** Which waiting job goes first. Left out, it is "default". */
  order?: Order;
  /** Fair-share weights by tenant; a tenant that is not named has 1. */
  shares: Readonly<Record<string, number>>;
  /** By tenant, the weights of its accounts and users. */
  sharesWithin?: Readonly<Record<string, SharesWithin>>;
  quotas?: PoolQuotas | undefined;
  maxStarts: number;
  /** Leaves `waiting` empty, for a caller that shows no reasons. */
  skipReasons?: boolean;
}

export interface Decision {
  /** They all fit together. A key appears once for each copy that starts. */
  starts: Start[];
  /** The preemptible jobs that must make room. One is named again until its allocations are marked as stopping. */
  stops: Stop[];
  /** It stopped at `maxStarts`, and another job could have started. */
  more: boolean;
  /** Why the jobs that are left after these starts must wait. */
  waiting: Waiting[];
  /** What the pool must take of each tenant's quotas before it makes these starts. */
  slices: Map<string, NeededSlice>;
  state: SchedulerState;
}

/**
 * Decides which pending jobs start now, and where. It leaves the snapshot as it was: the caller commits the
 * starts, stores the next state and updates the index.
 *
 * The answer depends only on what the snapshot holds, with one exception. Where the open hosts are in more than
 * 40 different states, the default policy compares only some of them for each job, and which ones depends on
 * what the index has seen, earlier calls included. A job that fits is still placed, but perhaps on another host.
 */
export function decide(snapshot: Snapshot, now: number): Decision {
  const { index, maxStarts } = snapshot;
  const { hosts } = index;
  const queues = index.pending.queues();
  const state = chargeUsage(snapshot.state, index, now);
  const jobMix = learnJobMix(state.jobMix, queues);

  const policyOf = ({ jobClass }: JobClassQueue): Policy => {
    const policy = jobClass.policy ?? snapshot.policy;
    if (typeof policy !== "string") return policy;
    return policy === "default" ? index.defaultPolicy.policyFor(jobMix) : { pack, spread }[policy];
  };

  // A job that would not fit even if every other ended gets no turn, so that no room is kept for it.
  const runnable = index.pending.queues(({ request }) => !hosts.obstacle(request));
  const order = new PriorityOrder(runnable, { ...snapshot, state }, now);
  const keptRoom = new KeptRoom(hosts, state.plannedStarts, order, now);
  const starts = new Starts(hosts, now);
  const quotas = new AppliedQuotas(snapshot.quotas, index, now);
  const blockedBy = new Map<JobClassQueue, KeptFor>();
  const switchWaits = new Map<JobClassQueue, string>();
  /** Where the job may start, or the kept room that it would take, or null if it does not fit. */
  const placeAsAsked = (job: QueuedJob) => {
    starts.occupyHosts();
    const policy = policyOf(job.queue);
    const preferred = selectNearby(eligibleHosts(hosts.freeNow, hosts.calendar.requestFor(job, now)), policy);
    return Array.isArray(preferred) ? backfill(hosts, keptRoom, { job, preferred, policy }, now) : null;
  };
  const place = (job: QueuedJob) => quotas.placeWithin(job, placeAsAsked);
  const preemption = new Preemption({ index, state, starts, maxStarts, quotas, keptRoom, place }, now);
  const prospects = new Prospects(hosts, runnable);
  const nextTurn = () => {
    // Quotas and preemption also act on jobs that cannot start.
    if (quotas.isInForce || preemption.isPossible) return order.next();
    if (queues.length > 1) starts.occupyHosts();
    return prospects.any((queue) => order.isDone(queue)) ? order.next() : undefined;
  };
  let more = false;
  try {
    preemption.keepPromises();
    for (let job = nextTurn(); job; job = nextTurn()) {
      if (preemption.hasServed(order, job) || quotas.holdsBack(order, job)) continue;
      const outcome = preemption.isPossible ? place(job) : prospects.place(job, place);
      if (!Array.isArray(outcome) && preemption.makesRoom(order, job)) continue;
      if (!outcome) {
        keptRoom.keepFor(job);
        const endsInTime = hosts.calendar.shorterThan(job, now);
        if (endsInTime) order.skipTo(endsInTime);
        else order.skipQueue();
        continue;
      }
      if (!Array.isArray(outcome)) {
        if (!blockedBy.has(job.queue)) blockedBy.set(job.queue, outcome.blockedBy);
        order.skipTo(outcome.mayDoBetter);
        continue;
      }
      const switchWait = whyWaitForSwitches(hosts, job, outcome, now);
      if (switchWait) {
        // It waits by its own choice, so no room is kept for it and nobody is preempted.
        switchWaits.set(job.queue, switchWait);
        order.skipQueue();
        continue;
      }
      if (quotas.holdsBack(order, job, outcome)) continue;
      more = starts.list.length >= maxStarts;
      if (more) break;
      order.started(quotas.started(job, starts.add(job, outcome)));
    }

    quotas.lend((job) => {
      const outcome = place(job);
      if (!Array.isArray(outcome)) return false;
      more = starts.list.length >= maxStarts;
      if (!more) quotas.started(job, starts.add(job, outcome));
      return !more;
    });

    const blockerOf = (queue: JobClassQueue) => blockedBy.get(queue) ?? prospects.blockerOf(queue);
    const stillWaits = (resourceClass: string) =>
      index.pending.queuesOfClass(resourceClass).some((queue) => starts.leftIn(queue) > 0);
    return {
      starts: starts.list,
      stops: preemption.stops,
      more: more || preemption.hasMore,
      waiting: snapshot.skipReasons
        ? []
        : explainWaits(hosts, queues, { starts, blockerOf, policyOf, quotas, preemption, switchWaits }, now),
      slices: quotas.neededSlices(),
      state: {
        ...state,
        ...preemption.toSave(),
        jobMix,
        plannedStarts: keptRoom.toSave(stillWaits),
        ...order.toSave(),
      },
    };
  } finally {
    starts.restoreHosts();
  }
}
