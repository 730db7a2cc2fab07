// A host on which every job fails at once is always the first to be free, so it would take a whole batch.
import type { JobSpec } from "../../events/job-spec.ts";
import { parseJobKey } from "../../events/names.ts";
import { mapLimited } from "../../shared/batches.ts";
import { parseTaskId } from "../../shared/job-array.ts";
import { MINUTE_MS } from "../../shared/units.ts";
import type { AttemptRecord } from "../../store/attempt-record.ts";
import type { FailingBatch } from "../../store/health-records.ts";
import type { Job } from "../../store/job-record.ts";
import type { Round } from "../pass/round.ts";
import { batchOf, storedBatchOf } from "./batch.ts";
import {
  hostsToAvoid,
  MOMENT_MS,
  type Outcome,
  runsElsewhere,
  type Surroundings,
  suspectsOf,
  withOutcome,
} from "./suspects.ts";

const MAX_BATCHES = 16;
/** A batch is forgotten this long after its latest job ended, unless others wait and keep off a host. */
const FORGET_AFTER_MS = 2 * MINUTE_MS;
/** Only so many specs are read to learn which of a user's running jobs belong to a batch. */
const MAX_JOBS_COMPARED = 32;
/** The end of a larger gang says too little about any one of its hosts. */
const MAX_GANG_MEMBERS = 8;
/** A later attempt is never declined, so that a task which fails on every host comes to its end. */
const MAX_TRIED_ATTEMPTS = 3;

/** Whether the host may decline the task. If the pool already suspects that host, it has chosen it knowingly. */
export function isOnTrial(
  { pool, failingBatches, now }: Round,
  job: Job,
  spec: JobSpec,
  [place, ...others]: readonly { host: string }[],
): boolean {
  if (!spec.array || !place || others.length > 0) return false;
  if (pool.hosts.size < 2 || job.attempt > MAX_TRIED_ATTEMPTS) return false;
  const known = failingBatches.find(({ batch }) => batch === batchOf(job, spec));
  return !known || !suspectsOf(known, now).includes(place.host);
}

function hasFailed({ result }: AttemptRecord["members"][number]): boolean {
  if (result?.cause === "exited") return result.exitCode !== 0;
  return result?.cause === "not-started" || result?.cause === "output-lost";
}

/** What the attempt says about each of its hosts. */
function outcomesOf({ state, members, placedAt, startedAt, endedAt }: AttemptRecord): Outcome[] {
  const on = (chosen: typeof members, hasFailedAtOnce: boolean) =>
    [...new Set(chosen.map(({ host }) => host))].map((host) => ({ host, placedAt, hasFailedAtOnce }));
  if (members.length > MAX_GANG_MEMBERS) return [];
  const hasLasted = startedAt !== null && (endedAt ?? 0) - startedAt >= MOMENT_MS;
  if (hasLasted || state === "COMPLETED") return on(members, false);
  const failed = members.filter(hasFailed);
  // A script fails on its first host when a step of it has failed on any.
  const isSpread = members.some(({ idle }) => idle) && failed.some((member) => member.startedAt !== null);
  return on(isSpread ? members : failed, true);
}

/** Counts the attempts whose ends the pool has not yet reviewed. A pass that dies may count one twice. */
export async function countOutcomes(round: Round): Promise<void> {
  const { control, pool, now } = round;
  const ended = [...round.jobs.values()].flatMap(({ value: job }) =>
    job.endedAttempts
      .filter((attempt) => attempt.pool === pool.name && job.reviewedVersion < job.queueVersion)
      .flatMap((attempt) =>
        outcomesOf(attempt).map((outcome) => ({ job, outcome, at: attempt.endedAt ?? now })),
      ),
  );
  const owners = [
    ...round.failingBatches,
    ...ended.flatMap((it) => (it.outcome.hasFailedAtOnce ? it.job : [])),
  ];
  const telling = await mapLimited(
    ended.filter(({ job }) => owners.some(({ tenant, user }) => tenant === job.tenant && user === job.user)),
    async (each) => ({ ...each, batch: await storedBatchOf(control, each.job) }),
  );
  for (const { job, outcome, batch } of telling.sort((a, b) => a.at - b.at)) {
    const known = round.failingBatches.find((each) => each.batch === batch);
    if (!known && !outcome.hasFailedAtOnce) continue;
    const { tenant, user } = job;
    const fresh = {
      batch,
      tenant,
      user,
      heardAt: now,
      suspectedAt: null,
      passed: 0,
      ownFailures: 0,
      hosts: [],
    };
    const others = round.failingBatches.filter((each) => each !== known);
    round.failingBatches = [withOutcome(known ?? fresh, outcome, now), ...others]
      .sort((a, b) => Number(a.suspectedAt === null) - Number(b.suspectedAt === null))
      .slice(0, MAX_BATCHES);
  }
}

async function runningJobs({ control, pool }: Round, { batch, tenant, user }: FailingBatch) {
  const owned = [...pool.index.allocationsByHost].flatMap(([host, allocations]) =>
    allocations
      .filter((each) => each.tenant === tenant && each.user === user)
      .map(({ id, startedAt }) => ({ id, host, startedAt })),
  );
  const arrayOf = (id: string) => parseTaskId(parseJobKey(id).jobId)?.arrayId;
  if (batch.startsWith(`${tenant}.`)) return owned.filter(({ id }) => `${tenant}.${arrayOf(id)}` === batch);
  const latest = owned
    .filter(({ id }) => arrayOf(id) === undefined)
    .sort((a, b) => b.startedAt - a.startedAt || (a.id < b.id ? -1 : 1))
    .slice(0, MAX_JOBS_COMPARED);
  const batches = await mapLimited(latest, ({ id }) => storedBatchOf(control, parseJobKey(id)));
  return latest.filter((_, at) => batches[at] === batch);
}

/** Drops the batches that are over, and what is known of the hosts that an operator has undrained since. */
function forgetOld(round: Round): void {
  const { pool, now } = round;
  const isWaiting = (batch: string) => [...pool.pending.values()].some((row) => row.batch === batch);
  round.failingBatches = round.failingBatches
    .filter(
      (each) => now - each.heardAt < FORGET_AFTER_MS || (each.suspectedAt !== null && isWaiting(each.batch)),
    )
    .map((each) => ({
      ...each,
      hosts: each.hosts.filter(
        ({ host, failures, failedAt }) =>
          failures === 0 || failedAt > (pool.hosts.get(host)?.record.drainRequestedAt ?? Infinity),
      ),
    }));
}

export interface Judgement {
  /** For each batch, the hosts that its jobs keep off. */
  avoided: Map<string, string[]>;
  /** The hosts that fail jobs which run well on others. */
  proven: Set<string>;
}

export async function judgeHosts(round: Round): Promise<Judgement> {
  const { pool, now } = round;
  forgetOld(round);
  const judgement: Judgement = { avoided: new Map(), proven: new Set() };
  let openHosts: Surroundings["openHosts"] | undefined;
  for (const batch of round.failingBatches.filter((each) => suspectsOf(each, now).length > 0)) {
    openHosts ??= [...pool.index.hosts.all()]
      .filter(({ closed }) => closed === null)
      .map(({ name, allocations }) => ({ name, isIdle: allocations.length === 0 }));
    const running = await runningJobs(round, batch);
    const { hosts, isProven } = hostsToAvoid(batch, { running, openHosts }, now);
    if (hosts.length > 0) judgement.avoided.set(batch.batch, hosts.toSorted());
    if (isProven) for (const host of hosts) judgement.proven.add(host);
  }
  return judgement;
}

/** Whether an array's tasks have failed on other hosts too, and run on none. Null if nothing is known of it. */
export async function failsEverywhere(round: Round, array: string, host: string): Promise<boolean | null> {
  const batch = round.failingBatches.find((each) => each.batch === array);
  if (!batch) return null;
  if (!batch.hosts.some((each) => each.host !== host && each.failures > 0)) return false;
  return !runsElsewhere(batch, [host], { running: await runningJobs(round, batch) }, round.now);
}
