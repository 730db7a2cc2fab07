import { parseExport } from "../../../client/job-input/environment.ts";
import type { StepHost } from "../../../client/steps/types.ts";
import type { JobAllocation } from "../../../events/step-plan.ts";
import { formatCounts, formatHostList } from "../../../shared/host-list.ts";
import { defined, type Variables } from "../../../shared/slurm-variables.ts";
import { listed } from "./command-line.ts";
import type { Distribution } from "./distribution.ts";
import type { StepOptions } from "./options.ts";

/** These go to a task whatever `--export` says. */
const ALWAYS_EXPORTED = /^(SLURM|BERTH_|TMPDIR$|CUDA_(VISIBLE_DEVICES|DEVICE_ORDER)$)/;
/** These would lead an MPI library to the server of the step in which srun itself runs. */
const OUTER_PMI = /^(PMI_(FD|PORT|RANK|SIZE|JOBID)$|PMIX_(SERVER_|NAMESPACE$|RANK$|HOSTNAME$))/;
/** The job's variables whose value in the caller is true only of the caller's host. */
const OF_THE_HOST = [
  "ROCR_VISIBLE_DEVICES",
  "SLURM_TMPDIR",
  "SLURM_JOB_GPUS",
  "SLURM_TOPOLOGY_ADDR",
  "SLURM_TOPOLOGY_ADDR_PATTERN",
  "PBS_NODEFILE",
  "PBS_NODENUM",
];
/** These would mislead a container even if its image does not set them, so it gets them only by `--container-env`. */
const IMAGES_OWN = /^(PATH|LD_LIBRARY_PATH|LANG|LANGUAGE|LC_\w+)$/;

/** The caller's variables that `--export` lets through. With ALL, the caller's own value counts over a listed one. */
export function exportedVariables(
  { given }: StepOptions,
  caller: Record<string, string>,
): Record<string, string> {
  const { export: wanted, env: values } = parseExport(given.get("export")?.value ?? "ALL");
  const isAll = wanted?.base === "all";
  const forced = given.has("container-image") ? listed({ given }, "container-env") : [];
  const isKeptBack = (name: string) =>
    OUTER_PMI.test(name) || (given.has("container-image") && IMAGES_OWN.test(name));
  const passed = Object.fromEntries(
    Object.entries(caller).filter(
      ([name]) =>
        forced.includes(name) ||
        wanted?.names.includes(name) ||
        ((isAll || ALWAYS_EXPORTED.test(name)) && !isKeptBack(name)),
    ),
  );
  return isAll ? { ...values, ...passed } : { ...passed, ...values };
}

export interface StepFacts {
  number: number;
  /** All of its hosts, over all of its components. */
  hosts: readonly StepHost[];
  tasks: number;
  umask: string;
}

/** What every task of a step's component is told. */
export function stepVariables(options: StepOptions, distribution: Distribution, step: StepFacts) {
  const { given, cpuBind } = options;
  const on = (name: string) => (given.has(name) ? 1 : undefined);
  const tasksPerNode = formatCounts(step.hosts.map(({ tasks }) => tasks));
  const verbosity = cpuBind.isVerbose ? "verbose" : "quiet";
  const counts: Variables = {
    SLURM_NTASKS: step.tasks,
    SLURM_NPROCS: step.tasks,
    SLURM_NNODES: step.hosts.length,
    SLURM_TASKS_PER_NODE: tasksPerNode,
  };
  const binding: Variables = {
    SLURM_CPU_BIND: `${verbosity}${cpuBind.type && ","}${cpuBind.type}${cpuBind.list}`,
    SLURM_CPU_BIND_VERBOSE: verbosity,
    SLURM_CPU_BIND_TYPE: cpuBind.type,
    SLURM_CPU_BIND_LIST: cpuBind.list,
  };
  return defined({
    ...(!given.has("preserve-env") && counts),
    ...(given.has("cpu-bind") && binding),
    SLURM_STEP_ID: step.number,
    SLURM_STEPID: step.number,
    SLURM_STEP_NODELIST: formatHostList(step.hosts.map(({ name }) => name)),
    SLURM_STEP_NUM_NODES: step.hosts.length,
    SLURM_STEP_NUM_TASKS: step.tasks,
    SLURM_STEP_TASKS_PER_NODE: tasksPerNode,
    SLURM_DISTRIBUTION: distribution.text,
    SLURM_DIST_PLANESIZE: distribution.hosts === "plane" ? distribution.planeSize : undefined,
    SLURM_JOB_NAME: given.get("job-name")?.value,
    SLURM_CPUS_PER_TASK: options.cpusPerTask,
    SLURM_LABELIO: on("label"),
    SLURM_OVERCOMMIT: on("overcommit"),
    SLURM_UMASK: step.umask,
    SRUN_DEBUG: given.has("quiet") ? 2 : given.has("verbose") ? 4 : 3,
  });
}

/** In a hetjob, a step is told of the groups that it runs in as if they were the whole job. */
export function hetJobVariables({ hosts }: JobAllocation, step: StepFacts): Record<string, string> {
  if (hosts[0]?.hetGroup === undefined) return {};
  const groups = new Set(step.hosts.map(({ member }) => hosts[member]?.hetGroup));
  const own = hosts.filter(({ hetGroup }) => groups.has(hetGroup));
  const list = formatHostList(own.map(({ name }) => name));
  return defined({
    SLURM_JOB_NODELIST: list,
    SLURM_NODELIST: list,
    SLURM_JOB_NUM_NODES: own.length,
    SLURM_JOB_CPUS_PER_NODE: formatCounts(own.map(({ cpus }) => cpus)),
  });
}

export interface TaskPlace {
  rank: number;
  host: StepHost;
  /** The host's index in the step, and the ranks that it runs. */
  hostIndex: number;
  neighbours: readonly number[];
  gpus: readonly string[];
}

export function taskVariables({
  rank,
  host,
  hostIndex,
  neighbours,
  gpus,
}: TaskPlace): Record<string, string> {
  const onHost = host.job.variables.SLURM_JOB_GPUS?.split(",");
  const devices: Variables = {
    CUDA_VISIBLE_DEVICES: gpus.join(","),
    GPU_DEVICE_ORDINAL: host.job.variables.GPU_DEVICE_ORDINAL && gpus.join(","),
    SLURM_GPUS_ON_NODE: host.gpus.length,
    SLURM_STEP_GPUS: host.gpus.map((gpu) => onHost?.[host.job.gpus.indexOf(gpu)] ?? gpu).join(","),
  };
  return defined({
    ...(host.job.gpus.length > 0 && devices),
    ...Object.fromEntries(OF_THE_HOST.map((name) => [name, host.job.variables[name]])),
    SLURM_PROCID: rank,
    SLURM_LOCALID: neighbours.indexOf(rank),
    SLURM_NODEID: hostIndex,
    SLURM_GTIDS: neighbours.join(","),
    SLURM_CPUS_ON_NODE: Math.max(1, host.cpus.length),
    SLURM_LAUNCH_NODE_IPADDR: host.callerAddress,
    SLURM_SRUN_COMM_HOST: host.callerAddress,
    SLURMD_NODENAME: host.name,
  });
}
