import type { RunCommand } from "../../events/commands.ts";
import { arrayTaskOf } from "../../events/job-names.ts";
import { nameOf } from "../../events/job-spec.ts";
import { memoryLimitBytes } from "../../shared/allocation.ts";
import { formatIdList } from "../../shared/id-list.ts";
import { defined } from "../../shared/slurm-variables.ts";
import { deviceEnvironment } from "../devices/environment.ts";
import { batchVariables, rankFileName, ranksOfMembers } from "./batch-variables.ts";
import type { JobLocation } from "./job-location.ts";

/**
 * Later sets win. The result has no prototype, so V8 keeps it as a plain table. Spreading a shell's hundred
 * variables would make a hidden class for each of them.
 */
export function mergeVariables(...sets: Record<string, string>[]): Record<string, string> {
  return Object.assign(Object.create(null), ...sets);
}

/** What Berth tells a job about itself. These win over the job's own variables. */
export function jobVariables(command: RunCommand, location: JobLocation): Record<string, string> {
  const { ref, spec, allocation, peers } = command;
  const { arrayId, index } = arrayTaskOf(ref.jobId);
  const own = defined({
    BERTH_JOB_ID: ref.jobId,
    BERTH_JOB_NAME: nameOf(spec),
    BERTH_JOB_USER: spec.user,
    BERTH_JOB_TENANT: ref.tenant,
    BERTH_ATTEMPT: ref.attempt,
    BERTH_ARRAY_ID: index && arrayId,
    BERTH_ARRAY_INDEX: index,
    BERTH_HOST: location.host,
    BERTH_HOSTS: peers.map(({ host }) => host).join(","),
    BERTH_NUM_NODES: peers.length,
    BERTH_NODE_RANK: ref.member,
    BERTH_LEAD_ADDRESS: peers[0]?.address ?? peers[0]?.host,
    BERTH_CPUS: formatIdList(allocation.cpus),
    BERTH_NUM_CPUS: allocation.cpus.length,
    BERTH_MEMS: formatIdList(allocation.mems),
    BERTH_MEMORY_BYTES: memoryLimitBytes(allocation),
    BERTH_NODE_FILE: `${location.directory}/nodes`,
    BERTH_ENV_FILE: `${location.directory}/env`,
  });
  return {
    ...own,
    ...deviceEnvironment(allocation, location),
    ...((spec.script || command.batch?.submission?.command) && batchVariables(command, location)),
  };
}

/** The files that list a job's hosts, by name. `nodes` has a line for each member, or in a PBS script for each rank. */
export function nodeFiles(command: RunCommand): Record<string, string> {
  const lines = (counts: number[]) =>
    command.peers.map(({ host }, member) => `${host}\n`.repeat(counts[member] ?? 1)).join("");
  return { nodes: lines([]), [rankFileName(command)]: lines(ranksOfMembers(command)) };
}

/** Reads `#!` as the kernel does. Doing it here lets a script run from a `noexec` file system. */
export function interpreterOf(script: string, usual = "/bin/sh"): string[] {
  const [, program, argument] = /^#![ \t]*(\S+)[ \t]*([^\r\n]*)/.exec(script) ?? [];
  if (!program) return [usual];
  return argument?.trim() ? [program, argument.trim()] : [program];
}
