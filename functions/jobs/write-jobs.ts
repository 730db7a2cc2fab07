import { type JobRef, jobKey } from "../../events/names.ts";
import { mapLimited } from "../../shared/batches.ts";
import { copyOf, isSame } from "../../shared/plain-data.ts";
import { Conflict, MAX_TRIES, type Stored } from "../../store/items.ts";
import type { JobRecord } from "../../store/job-record.ts";
import { newDueKey } from "../../store/layout.ts";
import type { Control } from "../control.ts";
import { isSettled } from "./owed.ts";

export type StoredJob = Stored<JobRecord>;

/**
 * Writes each job over the `rev` given with it; undefined where a rival came first. A job that is left
 * with something to follow up has its due row in the table before the job itself.
 */
export async function swapJobs(
  control: Control,
  jobs: readonly StoredJob[],
): Promise<(StoredJob | undefined)[]> {
  const { store } = control;
  const writes = jobs.map(({ value, rev }) => {
    const due = isSettled(value) ? null : (value.due ?? newDueKey(control));
    return {
      job: { ...value, due },
      rev,
      added: value.due === null ? due : null,
      retired: due === null ? value.due : null,
    };
  });
  const dueRows = writes.flatMap(({ job: { tenant, jobId }, rev, added: sk }) =>
    sk === null ? [] : [store.due.row(sk, { type: "job", tenant, jobId, rev: rev + 1, sk })],
  );
  await store.table.write(dueRows, []);
  const written = await mapLimited(writes, ({ job, rev }) => store.jobs.swap(job, job, rev));
  const spent = writes.flatMap(({ added, retired }, index) => (written[index] ? retired : added) ?? []);
  await store.table.write(
    [],
    spent.map((sk) => store.due.key(sk)),
  );
  return written;
}

export interface JobUpdate {
  ref: JobRef;
  /** The job as last read or written, to save a read. A `rev` of 0 is a job to create. */
  known?: StoredJob;
  /** Changes a draft, and may be called again with a fresher one. */
  change(job: JobRecord): void | Promise<void>;
  /** Stands in for a job that does not exist. */
  orCreate?(): JobRecord | undefined;
  /** Write even an unchanged job until its `rev` is this high. */
  leastRev?: number;
}

export interface Updated {
  before: JobRecord | undefined;
  after: StoredJob | undefined;
}

async function draftOf(update: JobUpdate, current: StoredJob | undefined): Promise<StoredJob | undefined> {
  const value = current ? copyOf(current.value) : update.orCreate?.();
  if (!value) return undefined;
  await update.change(value);
  const rev = current?.rev ?? 0;
  const unchanged = rev >= (update.leastRev ?? 1) && isSame(value, current?.value);
  // A settled job that still has a due row is written to retire it.
  return unchanged && !(value.due !== null && isSettled(value)) ? undefined : { value, rev };
}

/** Applies each change to its job, again where a rival got between. Results are in the order of `updates`. */
export async function updateJobs(control: Control, updates: readonly JobUpdate[]): Promise<Updated[]> {
  const slots = updates.map((update) => ({
    update,
    current: update.known,
    before: undefined as JobRecord | undefined,
  }));
  let open = slots;
  for (let tries = 0; open.length > 0; tries++) {
    if (tries === MAX_TRIES)
      throw new Conflict(`job ${open.map(({ update }) => jobKey(update.ref))} kept changing`);
    const unread = open.filter((slot) => !slot.current);
    const read = await control.store.jobs.getMany(unread.map(({ update }) => update.ref));
    for (const [index, slot] of unread.entries()) slot.current = read[index];

    const drafts = await mapLimited(open, async (slot) => {
      slot.before = slot.current?.rev ? slot.current.value : undefined;
      return { slot, draft: await draftOf(slot.update, slot.current) };
    });
    const changed = drafts.flatMap(({ slot, draft }) => (draft ? [{ slot, draft }] : []));
    const written = await swapJobs(
      control,
      changed.map(({ draft }) => draft),
    );
    for (const [index, { slot }] of changed.entries()) slot.current = written[index];
    open = changed.map(({ slot }) => slot).filter((slot) => !slot.current);
  }
  return slots.map(({ before, current }) => ({ before, after: current }));
}
