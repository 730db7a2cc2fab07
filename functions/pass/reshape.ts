// Finds room on their own hosts for running jobs that are to be resized or resumed.

import { chunksOf, type JobSpec } from "../../events/job-spec.ts";
import { jobKey, memberKey } from "../../events/names.ts";
import { type Allocation, memoryLimitBytes } from "../../shared/allocation.ts";
import { copyOf } from "../../shared/plain-data.ts";
import type { Resources } from "../../shared/resources.ts";
import type { Refusal } from "../../shared/scheduler/placement/types.ts";
import type { JobRecord, Member } from "../../store/job-record.ts";
import { answer, callPool, desire, liveMembers } from "../jobs/lifecycle.ts";
import { currentSpec } from "../jobs/new-job.ts";
import { refOf } from "../jobs/owed.ts";
import type { StoredJob } from "../jobs/write-jobs.ts";
import { reserve } from "./holds.ts";
import type { Round } from "./round.ts";

function reshape(
  { state }: Round,
  job: JobRecord,
  member: Member,
  resources: Resources,
  spec: JobSpec,
): Allocation | Refusal {
  if (!state.hosts.get(member.host)?.record.agent)
    return { reason: `host ${member.host} is not in the pool`, never: true };
  return state.model.reshape(member.host, memberKey(refOf(job, member)), resources, spec.constraints.numa);
}

async function resize(round: Round, stored: StoredJob, spec: JobSpec): Promise<StoredJob | undefined> {
  const draft = copyOf(stored);
  const [member] = draft.value.members;
  const wanted = draft.value.resize;
  if (!member || !wanted || member.proposed) return undefined;
  const found = reshape(round, draft.value, member, wanted.resources, spec);
  if ("reason" in found) {
    await round.change([stored], (job) => {
      if (job.resize?.requestId !== wanted.requestId || job.members[0]?.proposed) return;
      answer(job, ({ id }) => id === wanted.requestId, found.reason);
      job.resize = null;
    });
    return undefined;
  }
  member.proposed = found;
  member.seq += 1;
  reserve(round.state, draft, member, round.control.now());
  return draft;
}

/**
 * A resume takes new CPUs and leaves memory where it is held. The ledger would give the old place to another job
 * at once, while the pages are there until the agent has moved them.
 */
function withHeldMemory(
  found: Allocation,
  { host, allocation }: Member,
  spec: JobSpec,
): Allocation | Refusal {
  const { memory, hugepages } = allocation;
  const left = [...new Set([...memory, ...hugepages].map(({ node }) => node))].filter(
    (node) => !found.mems.includes(node),
  );
  if (left.length > 0 && spec.constraints.numa === "strict")
    return { reason: `needs CPUs on NUMA node ${left} of ${host}, which has its memory`, never: false };
  return { ...found, memory, hugepages, mems: [...found.mems, ...left].sort((a, b) => a - b) };
}

function resume(round: Round, stored: StoredJob, spec: JobSpec): StoredJob | undefined {
  const { state } = round;
  const now = round.control.now();
  const draft = copyOf(stored);
  const job = draft.value;
  const before = state.holdsOf(jobKey(job));
  const shapes = chunksOf(currentSpec(job, spec)).flatMap(({ count, resources }) =>
    Array<Resources>(count).fill(resources),
  );
  for (const member of liveMembers(job)) {
    desire(member, "run");
    if (!member.lent) continue;
    // Memory stays as it is held, whatever the host's default has since become.
    const resources = {
      ...(shapes[member.index] ?? job.resources),
      memoryBytes: memoryLimitBytes(member.allocation),
    };
    const room = reshape(round, job, member, resources, spec);
    const found = "reason" in room ? room : withHeldMemory(room, member, spec);
    if ("reason" in found) {
      for (const { host, hold } of before)
        if (!state.holds(host).includes(hold)) state.setHold(host, hold.id, hold, now);
      round.reasons.set(jobKey(job), `waits to resume: ${found.reason}`);
      return undefined;
    }
    Object.assign(member, { allocation: found, lent: false });
    reserve(state, draft, member, now);
  }
  job.resuming = false;
  job.reason = null;
  callPool(job);
  return draft;
}

/** Reserves for the jobs in hand that want it. Returns their drafts, to commit once the ledgers are written. */
export async function reshapeJobs(round: Round): Promise<StoredJob[]> {
  const drafts: StoredJob[] = [];
  for (const stored of round.owned().filter(({ value }) => value.resuming || value.resize)) {
    const { spec } = await round.control.specOf(stored.value);
    const draft = stored.value.resuming ? resume(round, stored, spec) : await resize(round, stored, spec);
    if (draft) drafts.push(draft);
    // Nothing else would bring the pool back to a resize that waited behind the resume.
    if (draft?.value.resize && stored.value.resuming) round.again.add(jobKey(draft.value));
  }
  return drafts;
}
