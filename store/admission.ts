// Whether a cluster takes a job, and on what terms. Intake asks for each submit and change, and so can a client.
import { latestStart } from "../events/batch-fields.ts";
import { type JobSpec, placementRequest } from "../events/job-spec.ts";
import { isAgentFeature } from "../shared/agent-features.ts";
import { InputError } from "../shared/input-error.ts";
import type { Resources } from "../shared/resources.ts";
import { describeGuests, isOpenTo, type Window } from "../shared/scheduler/calendar/window.ts";
import { someOf } from "../shared/scheduler/placement/reasons.ts";
import { allowsHost, jobRequestOf } from "../shared/scheduler/placement/request.ts";
import { isoSeconds, printable } from "../shared/text.ts";
import { formatDuration, SECOND_MS } from "../shared/units.ts";
import { exactDuration } from "../shared/written-values.ts";
import type { PoolFit } from "./pool-fit.ts";
import { asPart, labelsIn, type PoolPart, partsOf, queuesOf } from "./pool-parts.ts";
import type { PoolPolicy } from "./pool-policy.ts";
import type { PoolRecord } from "./pool-records.ts";
import { readWindows } from "./reservations.ts";
import type { Store } from "./store.ts";

export class Inadmissible extends InputError {
  constructor(
    /** The field of the spec that is at fault. */
    readonly field: "pools" | "timeLimitMs" | "resources" | "reservation" | "deadlineAt",
    reason: string,
  ) {
    super(reason);
  }
}

interface Cluster {
  store: Store;
  poolFit: PoolFit;
  now(): number;
}

/** A submit gets every check. A change gets those that it bears on, so that a later rule does not block it. */
export type Checks = Partial<
  Record<"access" | "defaults" | "time" | "deadline" | "reservation" | "fit", boolean>
>;
const EVERY_CHECK: Checks = {
  access: true,
  defaults: true,
  time: true,
  deadline: true,
  reservation: true,
  fit: true,
};

export interface Application {
  tenant: string;
  spec: JobSpec;
  /** The record of each of the spec's pools. */
  pools: readonly PoolRecord[];
  checks?: Checks;
  /** Whether the job must keep this pool, as it must the one in which it runs. */
  mustKeep?(part: PoolPart): boolean;
}

export interface Admitted {
  /** With its pool's defaults, and only the pools that take it. What is unchanged is the same object. */
  spec: JobSpec;
  poolParts: PoolPart[] | undefined;
}

interface Candidate {
  record: PoolRecord;
  part: PoolPart;
  policy: PoolPolicy;
}

/** The default pool may only stand for another, and then has that one's policy. */
async function candidateOf(store: Store, record: PoolRecord): Promise<Candidate> {
  const part = asPart(record);
  const policy = part.name === record.pool ? record : ((await store.pools.get(part.name))?.value ?? {});
  return { record, part, policy };
}

function whyNoAccess({ part, policy }: Candidate, { tenant, spec }: Application): string | null {
  const lists = [
    ["tenant", policy.tenants, tenant],
    ["user", policy.users, spec.user],
    ["account", policy.accounts, spec.account],
  ] as const;
  for (const [kind, list, name] of lists) {
    // As in Slurm's commands, a job that names no account has its tenant's name for one.
    if (!list || list.includes(name || tenant)) continue;
    if (list.length === 0) return `pool ${part.name} takes no jobs from any ${kind}`;
    // A tenant is not told of other tenants.
    const open = kind === "tenant" ? "" : `; it is for ${someOf(list)}`;
    return `${name ? `${kind} ${printable(name)}` : "a job with no --account"} may not use pool ${part.name}${open}`;
  }
  return null;
}

function whyTooLong({ part, policy: { maxTimeMs } }: Candidate, timeLimitMs: number | null): string | null {
  if (!maxTimeMs || (timeLimitMs ?? Infinity) <= maxTimeMs) return null;
  const asked =
    timeLimitMs === null ? "a job with no time limit" : `a time limit of ${exactDuration(timeLimitMs)}`;
  return `${asked} is over ${exactDuration(maxTimeMs)}, the longest that pool ${part.name} allows`;
}

function withDefaultMemory(spec: JobSpec, perCpuBytes: number | null | undefined): JobSpec {
  // A job that takes whole hosts and names no memory is to have all of theirs.
  if (!perCpuBytes || spec.constraints.wholeHost) return spec;
  const filled = (resources: Resources): Resources => ({
    ...resources,
    memoryBytes: resources.memoryBytes ?? perCpuBytes * (resources.cpus || 1),
  });
  const { components, select, resources } = spec;
  return {
    ...spec,
    resources: components?.[0]?.constraints?.wholeHost ? resources : filled(resources),
    ...(select && { select: select.map((chunk) => ({ ...chunk, resources: filled(chunk.resources) })) }),
    ...(components && {
      components: components.map((it) =>
        (it.memoryPerCpuBytes ?? it.memoryPerGpuBytes ?? it.resources.memoryBytes) ||
        it.constraints?.wholeHost
          ? it
          : { ...it, memoryPerCpuBytes: perCpuBytes },
      ),
    }),
  };
}

function withDefaults(spec: JobSpec, policy: PoolPolicy = {}): JobSpec {
  if (spec.timeLimitMs !== null) return withDefaultMemory(spec, policy.defaultMemoryPerCpuBytes);
  return {
    ...withDefaultMemory(spec, policy.defaultMemoryPerCpuBytes),
    timeLimitMs: (spec.longestTime ? null : policy.defaultTimeMs) ?? policy.maxTimeMs ?? null,
  };
}

/**
 * The job on the terms of the first pool that can give it the least time that will do. As in Slurm, a job that
 * names that time gets the pool's longest, where it asked for more.
 */
function onTermsOfFirst(spec: JobSpec, open: readonly Candidate[]): JobSpec {
  const { timeLimitMs, minTimeMs } = spec;
  if (timeLimitMs === null) return withDefaults(spec, open[0]?.policy);
  const leastMs = Math.min(timeLimitMs, minTimeMs ?? Infinity);
  const first = open.find((candidate) => whyTooLong(candidate, leastMs) === null);
  if (!first) return spec;
  const allowedMs = Math.min(timeLimitMs, first.policy.maxTimeMs ?? Infinity);
  return withDefaults(allowedMs < timeLimitMs ? { ...spec, timeLimitMs: allowedMs } : spec, first.policy);
}

/** A job that named no time limit, or named the least that will do, makes do with the time before its deadline. */
function withinDeadline(spec: JobSpec, namedTime: boolean, earliest: number): JobSpec {
  const { deadlineAt } = spec;
  if (deadlineAt === undefined) return spec;
  const minTimeMs = spec.minTimeMs ?? (namedTime ? undefined : SECOND_MS);
  const startBy = latestStart({ ...spec, minTimeMs });
  if (startBy < earliest)
    throw new Inadmissible(
      "deadlineAt",
      `it cannot end by its deadline, ${isoSeconds(deadlineAt)}: it needs ${formatDuration(deadlineAt - startBy)}, and can start at ${isoSeconds(earliest)} at the earliest`,
    );
  if (minTimeMs === undefined) return spec;
  return { ...spec, minTimeMs, timeLimitMs: Math.min(spec.timeLimitMs ?? Infinity, deadlineAt - earliest) };
}

async function reservationOf({ store, now }: Cluster, tenant: string, spec: JobSpec, isChecked?: boolean) {
  const { reservation: name, user, account = "", beginAt = 0 } = spec;
  if (!name) return undefined;
  const own = (await readWindows(store, now())).find((window) => window.name === name);
  if (!isChecked) return own;
  const refuse = (reason: string) => new Inadmissible("reservation", reason);
  if (!own)
    throw refuse(
      `there is no reservation ${printable(name)}, or it has ended; berth reservations lists them`,
    );
  if (own.kind === "maintenance") throw refuse(`reservation ${name} is for maintenance, and takes no jobs`);
  if (!isOpenTo(own, { tenant, user, account })) {
    const within = account ? ` in account ${printable(account)}` : " with no --account";
    const who = `user ${user}${own.accounts.length > 0 ? within : ""}`;
    throw refuse(`${who} may not use reservation ${name}; it is for ${describeGuests(own, someOf)}`);
  }
  if (beginAt >= own.endsAt)
    throw refuse(`reservation ${name} ends at ${isoSeconds(own.endsAt)}, before the job may begin`);
  return own;
}

async function whyNeverFits(
  cluster: Cluster,
  { spec, poolParts }: Admitted,
  pools: readonly PoolRecord[],
  own: Window | undefined,
): Promise<string | null> {
  const queues = queuesOf(poolParts, spec.pools);
  const asked = placementRequest(spec);
  // An agent's age says nothing about its host, and an upgrade lets the job start.
  const drivers = asked.drivers.filter((it) => !isAgentFeature(it));
  const reasons: string[] = [];
  for (const pool of queues) {
    const record = pools.find((it) => it.pool === pool) ?? (await cluster.store.pools.get(pool))?.value;
    if (record?.burst && !own) return null;
    const request = jobRequestOf({ ...asked, drivers, anyLabel: labelsIn(poolParts, pool) });
    if (own) request.hosts = new Set([...own.hosts].filter((host) => allowsHost(request, host)));
    const reason = await cluster.poolFit.whyNever(pool, request);
    if (reason === null) return null;
    const shown = poolParts?.find((part) => part.pool === pool)?.name ?? pool;
    reasons.push(`in pool ${shown}${own ? ` and reservation ${own.name}` : ""}, ${reason}`);
  }
  return reasons.join("; ");
}

/** Throws `Inadmissible` for a job that its pools do not take, or that could never run. */
export async function admit(cluster: Cluster, application: Application): Promise<Admitted> {
  const { pools, checks = EVERY_CHECK, mustKeep } = application;
  let { spec } = application;
  let open = await Promise.all(pools.map((record) => candidateOf(cluster.store, record)));
  const keepOnly = (field: Inadmissible["field"], whyNot: (candidate: Candidate) => string | null) => {
    const barred = open.filter((candidate) => whyNot(candidate) !== null);
    const fatal = barred.length === open.length ? barred : barred.filter(({ part }) => mustKeep?.(part));
    if (fatal.length > 0) throw new Inadmissible(field, fatal.map(whyNot).join("; "));
    open = open.filter((candidate) => !barred.includes(candidate));
  };

  if (checks.access) keepOnly("pools", (candidate) => whyNoAccess(candidate, application));
  if (checks.defaults) spec = onTermsOfFirst(spec, open);
  const own = await reservationOf(cluster, application.tenant, spec, checks.reservation);
  if (checks.deadline) {
    const earliest = Math.max(cluster.now(), spec.beginAt ?? 0, own?.startsAt ?? 0);
    spec = withinDeadline(spec, application.spec.timeLimitMs !== null, earliest);
  }
  if (checks.time) keepOnly("timeLimitMs", (candidate) => whyTooLong(candidate, spec.timeLimitMs));

  if (open.length < pools.length) spec = { ...spec, pools: open.map(({ record }) => record.pool) };
  const admitted = { spec, poolParts: partsOf(open.map(({ record }) => ({ value: record }))) };
  const reason = checks.fit && !spec.waitForHosts ? await whyNeverFits(cluster, admitted, pools, own) : null;
  if (reason === null) return admitted;
  const isPoolsMemory =
    spec.resources.memoryBytes !== application.spec.resources.memoryBytes && reason.includes("memory");
  const cause = isPoolsMemory ? `${reason}. That memory is the pool's default, which --mem replaces` : reason;
  throw new Inadmissible(
    "resources",
    `${cause}. To queue it until there are such hosts, add --wait-for-hosts`,
  );
}
