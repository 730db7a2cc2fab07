// Compares the members that a host says it runs with its ledger. The host's list may be old by the time it is read,
// so a difference never ends a member. It only makes a command go out, and the host's answer settles the matter.
import { jobKey, type MemberRef, memberKey, parseMemberKey, VERSION } from "../../events/names.ts";
import type { RollCall } from "../../events/reports.ts";
import { groupBy } from "../../shared/batches.ts";
import { allMembers, readJobs, refOf } from "../../store/jobs.ts";
import type { Control } from "../control.ts";
import { commandMembers } from "../jobs/commands.ts";
import { type HostCommand, type PoolFact, sendCommands, sendFacts } from "../messages.ts";

/** The members that only one side has, and those of which the host has forgotten a command that it had applied. */
async function differences({ store }: Control, acks: Map<string, number>, inLedger: Set<string>) {
  const refs = [...new Set([...inLedger, ...acks.keys()])].flatMap((key) => parseMemberKey(key) ?? []);
  const items = await store.members.getMany(refs);
  return refs.filter((ref, at) => {
    const ack = acks.get(memberKey(ref));
    return ack === undefined || !inLedger.has(memberKey(ref)) || ack < (items[at]?.value.ack ?? 0);
  });
}

export async function takeRollCall(
  control: Control,
  { host, incarnation }: { host: string; incarnation: string },
  rollCall: RollCall,
): Promise<void> {
  const acks = new Map(rollCall);
  const inLedger = new Set((await control.store.ledgers.get(host))?.value.entries.map(({ id }) => id));
  const groups = [...groupBy(await differences(control, acks, inLedger), jobKey).values()];
  const jobs = await readJobs(
    control.store,
    groups.flatMap((refs) => refs.slice(0, 1)),
  );

  const stops: HostCommand[] = [];
  const facts: PoolFact[] = [];
  const stop = (ref: MemberRef, ack: number) =>
    stops.push({
      host,
      command: { version: VERSION, type: "stop", ref, seq: ack + 1, incarnation, graceMs: null },
    });
  const repeats = groups.flatMap((refs, at) => {
    const job = jobs[at]?.value;
    const live = job ? allMembers(job).filter((each) => each.host === host && !each.reported.result) : [];
    const members = refs.flatMap((ref) => {
      const key = memberKey(ref);
      const ack = acks.get(key);
      const member = job && live.find((each) => memberKey(refOf(job, each)) === key);
      if (!member) {
        if (ack !== undefined) stop(ref, ack);
        return [];
      }
      if (!inLedger.has(key))
        facts.push({ pool: member.pool, fact: { type: "job", tenant: ref.tenant, jobId: ref.jobId } });
      return (ack ?? 0) < member.reported.ack ? [member] : [];
    });
    return job && members.length > 0 ? [{ job, members }] : [];
  });
  await Promise.all([
    commandMembers(control, repeats),
    sendCommands(control, stops),
    sendFacts(control, facts),
  ]);
}
