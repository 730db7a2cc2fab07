import { basename } from "node:path";
import type { RunCommand } from "../../events/commands.ts";
import type { JobSpec } from "../../events/job-spec.ts";
import { memoryLimitBytes } from "../../shared/allocation.ts";
import { formatIdList } from "../../shared/id-list.ts";
import { MiB } from "../../shared/units.ts";
import { deviceEnvironment } from "../devices/environment.ts";

export interface JobLocation {
  host: string;
  directory: string;
  workingDirectory: string;
}

type Variables = Record<string, string | number | undefined | null>;

export function nameOf(spec: JobSpec): string {
  return (
    spec.name ?? basename(spec.command?.[0] ?? spec.steps?.[0]?.[0] ?? spec.container?.image ?? "script")
  );
}

export function arrayTaskOf(jobId: string): { arrayId: string; index: string | undefined } {
  const [arrayId = jobId, index] = jobId.split("_");
  return { arrayId, index };
}

function defined(variables: Variables): Record<string, string> {
  return Object.fromEntries(
    Object.entries(variables).flatMap(([name, value]) =>
      value === undefined || value === null ? [] : [[name, String(value)]],
    ),
  );
}

/** SLURM_JOBID and PBS_ENVIRONMENT are left out: they make mpirun look for srun or a PBS server. */
function batchVariables(
  own: Record<string, string>,
  { spec, allocation }: RunCommand,
  location: JobLocation,
): Variables {
  const memoryBytes = memoryLimitBytes(allocation);
  const cpus = Math.max(1, allocation.cpus.length);
  return {
    SLURM_JOB_ID: own.BERTH_JOB_ID,
    SLURM_JOB_NAME: own.BERTH_JOB_NAME,
    SLURM_JOB_USER: spec.user,
    SLURM_ARRAY_JOB_ID: own.BERTH_ARRAY_ID,
    SLURM_ARRAY_TASK_ID: own.BERTH_ARRAY_INDEX,
    SLURM_JOB_NODELIST: own.BERTH_HOSTS,
    SLURM_JOB_NUM_NODES: own.BERTH_NUM_NODES,
    SLURM_NNODES: own.BERTH_NUM_NODES,
    SLURM_NODEID: own.BERTH_NODE_RANK,
    SLURMD_NODENAME: own.BERTH_HOST,
    SLURM_CPUS_ON_NODE: cpus,
    SLURM_CPUS_PER_TASK: spec.env.SLURM_CPUS_PER_TASK ?? cpus,
    SLURM_GPUS_ON_NODE: allocation.gpus.length + allocation.mig.length || null,
    SLURM_MEM_PER_NODE: memoryBytes && Math.floor(memoryBytes / MiB),
    SLURM_RESTART_COUNT: Number(own.BERTH_ATTEMPT) - 1 || null,
    SLURM_SUBMIT_DIR: spec.env.SLURM_SUBMIT_DIR ?? location.workingDirectory,
    PBS_JOBID: own.BERTH_JOB_ID,
    PBS_JOBNAME: own.BERTH_JOB_NAME,
    PBS_ARRAY_ID: own.BERTH_ARRAY_ID,
    PBS_ARRAY_INDEX: own.BERTH_ARRAY_INDEX,
    PBS_ARRAYID: own.BERTH_ARRAY_INDEX,
    PBS_NODEFILE: own.BERTH_NODE_FILE,
    PBS_NODENUM: own.BERTH_NODE_RANK,
    PBS_O_WORKDIR: spec.env.PBS_O_WORKDIR ?? location.workingDirectory,
    NCPUS: cpus,
  };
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
    ...(spec.script && defined(batchVariables(own, command, location))),
    ...deviceEnvironment(allocation),
  };
}

/** One line for each member, as PBS writes it. */
export function nodeFile({ peers }: RunCommand): string {
  return peers.map(({ host }) => `${host}\n`).join("");
}

/** Reads `#!` as the kernel does. Doing it here lets a script run from a `noexec` file system. */
export function interpreterOf(script: string): string[] {
  const [, program, argument] = /^#![ \t]*(\S+)[ \t]*([^\r\n]*)/.exec(script) ?? [];
  if (!program) return ["/bin/sh"];
  return argument?.trim() ? [program, argument.trim()] : [program];
}
