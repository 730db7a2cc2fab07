// Keeps ledgers true to job items. A hold grows only by a reservation, and shrinks only to what its job says.
import { jobKey, memberKey } from "../../events/names.ts";
import { type Allocation, spanning } from "../../shared/allocation.ts";
import { mapLimited } from "../../shared/batches.ts";
import { isSame } from "../../shared/plain-data.ts";
import { Conflict } from "../../store/items.ts";
import type { JobRecord, Member } from "../../store/job-record.ts";
import type { Control } from "../control.ts";
import { allMembers, refOf } from "../jobs/owed.ts";
import type { StoredJob } from "../jobs/write-jobs.ts";
import type { PoolState } from "./pool-state.ts";
import type { Round } from "./round.ts";

function heldBy({ allocation, proposed, lent }: Member): Allocation {
  if (lent) return { ...allocation, cpus: [] };
  return proposed ? spanning(allocation, proposed) : allocation;
}

function endOf(job: JobRecord, member: Member, now: number): number | null {
  return job.timeLimitMs === null || member.lent ? null : (member.startedAt ?? now) + job.timeLimitMs;
}

/** Sets aside, in memory, what a member of `commit` will hold once that draft is written. */
export function reserve(state: PoolState, commit: StoredJob, member: Member, now: number): void {
  const id = memberKey(refOf(commit.value, member));
  const hold = {
    id,
    allocation: heldBy(member),
    endsAt: endOf(commit.value, member, now),
    incarnation: member.incarnation,
  };
  state.setHold(member.host, id, { ...hold, commitRev: commit.rev + 1, confirmed: false }, now);
}

/** The member has ended, and this pool's ledger, once written, holds nothing for it. */
export function isFreed(state: PoolState, job: JobRecord, member: Member): boolean {
  const key = memberKey(refOf(job, member));
  return (
    !!member.result && member.pool === state.pool && !state.holds(member.host).some(({ id }) => id === key)
  );
}

/** Raises each job past the `rev` of any commit still open, so that a late commit fails. */
async function fence(round: Round): Promise<void> {
  const open = [...round.jobs].flatMap(([key, { value, rev }]) => {
    const leastRev = Math.max(0, ...round.state.holdsOf(key).map(({ hold }) => hold.commitRev));
    return rev < leastRev ? [{ ref: value, change: () => {}, leastRev }] : [];
  });
  await round.update(open);
}

/** A member with no hold is normal after a crash, but it may also mean that a rival pass has written the ledger. */
async function checkLedgers({ control, state, jobs }: Round): Promise<void> {
  const doubted = [...jobs.values()].flatMap(({ value }) =>
    allMembers(value)
      .filter((member) => member.pool === state.pool && !member.released)
      .filter((member) => !state.holds(member.host).some(({ id }) => id === memberKey(refOf(value, member))))
      .map(({ host }) => host),
  );
  const ledgers = await control.store.ledgers.getMany(doubted);
  for (const [index, host] of doubted.entries()) {
    const ledger = ledgers[index];
    const known = state.hosts.get(host)?.ledger;
    const holdsOurs = () =>
      ledger?.value.holds.some(({ id }) => [...jobs.keys()].some((key) => id.startsWith(`${key}.`)));
    if (known ? known.rev !== (ledger?.rev ?? 0) : holdsOurs())
      throw new Conflict(`the ledger of ${host} is not as remembered`);
  }
}

/** Shrinks or frees, in memory, each hold that its job no longer claims. */
export async function trimHolds(round: Round): Promise<void> {
  await fence(round);
  await checkLedgers(round);
  const { state } = round;
  const now = round.control.now();
  for (const { value: job } of round.jobs.values()) {
    const members = new Map(allMembers(job).map((member) => [memberKey(refOf(job, member)), member]));
    for (const { host, hold } of state.holdsOf(jobKey(job))) {
      const member = members.get(hold.id);
      if (member?.host !== host || member.result) {
        state.setHold(host, hold.id, null, now);
        continue;
      }
      state.confirm(host, hold);
      const endsAt = member.startedAt === null ? hold.endsAt : endOf(job, member, now);
      const wanted = { ...hold, allocation: heldBy(member), endsAt };
      if (!isSame(wanted, hold)) state.setHold(host, hold.id, wanted, now);
    }
  }
}

export async function writeLedgers(
  { store }: Control,
  state: PoolState,
  hosts: Iterable<string> = state.dirty,
): Promise<void> {
  await mapLimited(hosts, async (name) => {
    const host = state.hosts.get(name);
    if (!host) return;
    const written = await store.ledgers.swap(name, host.ledger.value, host.ledger.rev);
    if (!written) throw new Conflict(`another pass has written the ledger of ${name}`);
    host.ledger = written;
    state.dirty.delete(name);
    state.stale.delete(name);
  });
}
