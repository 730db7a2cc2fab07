import { launchOf } from "../../events/job-spec.ts";
import { jobKey, parseJobKey } from "../../events/names.ts";
import { groupBy, mapLimited } from "../../shared/batches.ts";
import { copyOf } from "../../shared/plain-data.ts";
import type { MemberPlace } from "../../shared/scheduler/placement/types.ts";
import type { Member } from "../../store/job-record.ts";
import { commandMembers, newlyCommanded } from "../jobs/follow-up.ts";
import { callPool, setState } from "../jobs/lifecycle.ts";
import { type StoredJob, swapJobs } from "../jobs/write-jobs.ts";
import { nextTasks } from "./arrays.ts";
import { isFreed, reserve, writeLedgers } from "./holds.ts";
import type { Round } from "./round.ts";

/** Bounds a round's time; the pass goes on in another. */
const MAX_STARTS = 250;

function newMember(
  { state }: Round,
  { host, allocation }: MemberPlace,
  role: Pick<Member, "attempt" | "index" | "idle">,
): Member {
  const profile = state.hosts.get(host)?.profile;
  if (!profile) throw new Error(`a job was placed on ${host}, which has no profile`);
  const { incarnation, address } = profile;
  return {
    ...role,
    host,
    pool: state.pool,
    incarnation,
    askedOf: incarnation,
    address,
    allocation,
    proposed: null,
    lent: false,
    desired: "run",
    graceMs: null,
    seq: 1,
    ack: 0,
    signals: [],
    spawns: [],
    phase: "starting",
    startedAt: null,
    observedAt: 0,
    unenforced: [],
    usage: null,
    result: null,
    abandoned: false,
    released: false,
  };
}

async function draftStart(
  round: Round,
  stored: StoredJob,
  places: readonly MemberPlace[],
): Promise<StoredJob> {
  const now = round.control.now();
  const firstOnly = launchOf((await round.control.specOf(stored.value)).spec) === "first";
  const draft = copyOf(stored);
  const job = draft.value;
  // One item has no room for two attempts of the largest gang.
  job.leftovers = job.leftovers.filter((member) => !isFreed(round.state, job, member));
  job.attempt += 1;
  job.members = places.map((place, index) =>
    newMember(round, place, { attempt: job.attempt, index, idle: firstOnly && index > 0 }),
  );
  setState(job, "STARTING", null, now);
  callPool(job);
  for (const member of job.members) reserve(round.state, draft, member, now);
  return draft;
}

/** Asks the model what to start and reserves it. `more` says that another round could start more. */
export async function reserveStarts(round: Round): Promise<{ drafts: StoredJob[]; more: boolean }> {
  const { control, state } = round;
  const plan = state.model.plan(control.now(), MAX_STARTS);
  const starts = groupBy(plan.starts, ({ key }) => key);
  const unread = [...starts.keys()].filter((key) => !round.jobs.has(key));
  const read = new Map(
    (await control.store.jobs.getMany(unread.map(parseJobKey))).map((job, index) => [unread[index], job]),
  );

  const drafts = await mapLimited(starts, async ([key, copies]) => {
    const stored = round.jobs.get(key) ?? read.get(key);
    // A job that its pool has yet to review gets its review first.
    const unreviewed = stored && read.has(key) && stored.value.seen < stored.value.ticket;
    if (!stored || unreviewed || stored.value.ticket !== state.pending.get(key)?.ticket) {
      round.again.add(key);
      return [];
    }
    round.keep(stored);
    const jobs = stored.value.tasks
      ? (await nextTasks(round, stored.value, copies.length)).map((value) => ({ value, rev: 0 }))
      : [stored];
    if (jobs.length < copies.length) round.again.add(key);
    return Promise.all(jobs.map((job, index) => draftStart(round, job, copies[index]?.members ?? [])));
  });
  return { drafts: drafts.flat(), more: plan.more };
}

/** Reserve on each ledger, commit on each job item, then send. A job that has changed meanwhile is tried again. */
export async function commit(round: Round, drafts: readonly StoredJob[]): Promise<void> {
  const { control, state } = round;
  await writeLedgers(control, state);
  const written = await swapJobs(control, drafts);
  const commanded = drafts.flatMap(({ value }, index) => {
    const key = jobKey(value);
    const stored = written[index];
    if (!stored) {
      round.jobs.delete(key);
      round.again.add(key);
      return [];
    }
    const members = newlyCommanded(round.jobs.get(key)?.value, stored.value);
    round.keep(stored);
    for (const { host, hold } of state.holdsOf(key))
      if (hold.commitRev === stored.rev) state.confirm(host, hold);
    return [{ job: stored.value, members }];
  });
  await commandMembers(control, commanded);
}
