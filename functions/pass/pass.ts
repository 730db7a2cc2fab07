import type { Fact } from "../../events/facts.ts";
import { jobKey, parseJobKey } from "../../events/names.ts";
import { SECOND_MS } from "../../shared/units.ts";
import { burst } from "../burst/burst.ts";
import { withOutlook } from "../burst/outlook.ts";
import type { Control } from "../control.ts";
import { applyHostTrouble } from "../jobs/host-trouble.ts";
import { sendFacts } from "../messages.ts";
import { emitMetrics } from "../metrics.ts";
import { countTasks, tendArrays } from "./arrays.ts";
import { followDependencies, tellWaiters } from "./dependencies.ts";
import { trimHolds, writeLedgers } from "./holds.ts";
import { doubtfulJobs, refreshHosts } from "./load.ts";
import { commit, reserveStarts } from "./place.ts";
import type { PoolState } from "./pool-state.ts";
import { syncQueue } from "./queue.ts";
import { reshapeJobs } from "./reshape.ts";
import { Round } from "./round.ts";
import { settle } from "./settle.ts";
import { classKey, dealWithUnplaced, isOverdue } from "./unplaced.ts";

const MAX_ROUNDS = 4;
const MAX_REVISITED = 1000;

async function readInto(round: Round, keys: Iterable<string>): Promise<void> {
  const unread = [...new Set(keys)].filter((key) => !round.jobs.has(key));
  const jobs = await round.control.store.jobs.getMany(unread.map(parseJobKey));
  for (const [index, key] of unread.entries()) {
    const job = jobs[index];
    if (job) round.keep(job);
    else round.state.setPending(key, null);
  }
}

/** Brings jobs, ledgers and the queue in memory into agreement. */
async function review(round: Round, keys: Iterable<string>): Promise<void> {
  const { control, state } = round;
  await readInto(round, keys);
  await tendArrays(round);
  await followDependencies(round);
  const placed = [...round.jobs.values()].filter(
    ({ value }) => value.members.length + value.leftovers.length > 0,
  );
  await round.change(placed, (job) =>
    applyHostTrouble(job, (name) => state.hosts.get(name)?.record, control.now()),
  );
  await trimHolds(round);
  // A suspended job gets the first chance at CPUs freed on its hosts.
  const resumable = [...state.resuming].filter(
    (key) => !round.jobs.has(key) && state.hostsOf(key).some((host) => state.dirty.has(host)),
  );
  if (resumable.length > 0) return review(round, resumable);
  await countTasks(round);
  await tellWaiters(round);
}

/** Reviews the jobs named, starts what fits, and writes it all down. */
async function runRound(control: Control, state: PoolState, keys: Iterable<string>) {
  const round = new Round(control, state);
  await review(round, keys);
  const reshaped = await reshapeJobs(round);
  await syncQueue(round);
  const { drafts, more } = await reserveStarts(round);
  await commit(round, [...reshaped, ...drafts]);
  await syncQueue(round);
  const waiting = new Map(
    state.model
      .waiting(control.now())
      .map((why) => [classKey(why), withOutlook(why, state.settings.record.burst, state.outlook)]),
  );
  await dealWithUnplaced(round, waiting);
  await syncQueue(round);
  await settle(round, waiting.values());
  return { again: [...round.again], more: more || reshaped.length > 0, started: drafts.length };
}

function timedWork(state: PoolState, now: number): string[] {
  // A job that keeps off some hosts is held if the others have gone meanwhile.
  const due = [...state.pending].filter(([, row]) => row.retried || isOverdue(state, row, now));
  return [...doubtfulJobs(state, now), ...state.resuming, ...due.slice(0, MAX_REVISITED).map(([key]) => key)];
}

/** Asks for instances or gives them up. Returns null if it had no cause to look, else the jobs that it cannot help. */
async function tendInstances(control: Control, state: PoolState, facts: readonly Fact[], ticked: boolean) {
  const settings = state.settings.record.burst;
  const reports = facts.filter((fact) => fact.type === "capacity");
  if (!settings || !(ticked || reports.length > 0 || !state.outlook)) return null;
  await burst(control, state, settings, { reports, ticked });
  const unserved = [...(state.outlook?.unserved ?? [])];
  return unserved.filter((key) => state.pending.get(key)?.roams).slice(0, MAX_REVISITED);
}

async function keepHouse(control: Control, state: PoolState): Promise<void> {
  await writeLedgers(control, state, state.stale);
  await control.store.memories.put(state.pool, state.model.memory());
  const now = control.now();
  const oldest = [...state.pending.values()].reduce((least, row) => Math.min(least, row.submittedAt), now);
  emitMetrics(
    control,
    { PendingJobs: state.pending.size, OldestPendingSeconds: (now - oldest) / SECOND_MS },
    state.pool,
  );
}

/** One pass over a pool. `suspects` are jobs to review beside those that the facts name. */
export async function runPass(
  control: Control,
  state: PoolState,
  facts: readonly Fact[],
  suspects: readonly string[],
): Promise<void> {
  const { store } = control;
  const hostFacts = facts.filter((fact) => fact.type === "host");
  const ticked = facts.some((fact) => fact.type === "tick");
  let again = [
    ...suspects,
    ...facts.filter((fact) => fact.type === "job").map(jobKey),
    ...(await refreshHosts(
      control,
      state,
      hostFacts.map(({ host }) => host),
    )),
    ...(ticked ? timedWork(state, control.now()) : []),
  ];
  let more = true;
  let started = 0;
  for (let rounds = 0; rounds < MAX_ROUNDS && (more || again.length > 0); rounds++) {
    const result = await runRound(control, state, again);
    ({ again, more } = result);
    started += result.started;
  }
  // While jobs that fit are still being started, the queue says nothing of what is lacking.
  const unserved = more ? null : await tendInstances(control, state, facts, ticked);
  if (unserved) {
    const result = await runRound(control, state, [...again, ...unserved]);
    ({ again, more } = result);
    started += result.started;
  }
  await store.table.write(
    [],
    hostFacts.flatMap(({ due }) => (due === null ? [] : store.due.key(due))),
  );
  if (ticked) await keepHouse(control, state);

  // The chain of passes goes on only while it starts jobs; without that, the tick takes over.
  const left: Fact[] = [
    ...again.map((key) => ({ type: "job" as const, ...parseJobKey(key) })),
    { type: "more" },
  ];
  if ((more || again.length > 0) && started > 0)
    await sendFacts(
      control,
      left.map((fact) => ({ pool: state.pool, fact })),
    );
  if (started > 0)
    control.log.info({ pool: state.pool, facts: facts.length, started, pending: state.pending.size }, "pass");
}
