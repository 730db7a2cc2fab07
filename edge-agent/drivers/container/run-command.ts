import type { Container } from "../../../events/job-spec.ts";
import { passVariables } from "../../../shared/container-variables.ts";
import { containerGpuDevices } from "../../devices/gpu-ids.ts";
import { type DriverJob, type Launch, StartFailure } from "../driver.ts";
import {
  commandOf,
  mountsOf,
  sharedMemoryBytes,
  usesEntrypoint,
  variablesOf,
  workingDirectoryOf,
} from "./engine-driver.ts";
import { containerName, memberLabel } from "./names.ts";
import type { Engine } from "./podman.ts";

export const NO_ENTRYPOINT = "--entrypoint=";

export interface RunPlan {
  engine: Engine;
  job: DriverJob;
  container: Container;
  /** The image's id. */
  image: string;
  /** The environment of podman itself. */
  engineEnv: Record<string, string>;
  cgroupV2: boolean;
  /** Directories of devices that the container gets besides its GPUs. */
  devices: readonly string[];
  rlimits: Record<string, { soft: number; hard: number }>;
}

/** The container stays in the cgroup that podman was started in, or in one beneath it. */
function cgroupOptions({ engine, job, cgroupV2 }: RunPlan): string[] {
  if (engine.runtime === "crun") return ["--cgroups=disabled"];
  // Without root, runc makes no cgroups. As root on v1, it takes a relative parent to be beneath its own
  // cgroup.
  if (job.unixUser.uid !== 0) return ["--cgroups=no-conmon"];
  if (!cgroupV2) return ["--cgroups=no-conmon", "--cgroup-parent=.", "--pids-limit=-1"];
  throw new StartFailure("host", "a container of root's needs crun on cgroup v2; it is in the package crun");
}

function ulimitOptions({ rlimits }: RunPlan): string[] {
  return Object.entries(rlimits).map(([name, { soft, hard }]) => `--ulimit=${name}=${soft}:${hard}`);
}

/**
 * A podman that gets TERM, as it does when its host shuts down, exits 0 whatever became of the container. So an exit
 * of 0 is replaced by the container's own status.
 */
function confirmation({ engine, job }: RunPlan): string[] {
  const script = `state=$("$@"); case $state in "exited "* | "stopped "*) exit "\${state#* }" ;; esac
echo "berth: podman was ended before the job's container had finished" >&2; exit 143`;
  const state = "--format={{.State.Status}} {{.State.ExitCode}}";
  return [
    "/bin/sh",
    "-c",
    script,
    "berth-confirm",
    ...engine.command,
    "container",
    "inspect",
    state,
    containerName(job),
  ];
}

export function containerLaunch(plan: RunPlan, launch: Launch): Launch {
  const { engine, job, image, engineEnv } = plan;
  const { spec, ref, allocation, shell, batch } = job.command;
  const variables = passVariables(variablesOf(job, launch), Object.keys(spec.secrets));
  const directory = workingDirectoryOf(job);
  const options = [
    `--name=${containerName(job)}`,
    `--label=berth.tenant=${ref.tenant}`,
    `--label=berth.job=${ref.jobId}`,
    `--label=${memberLabel(job)}`,
    "--pull=never",
    // As pid 1, the program would ignore every signal that it has no handler for.
    "--init",
    ...(batch?.tether ? ["--interactive"] : []),
    // Otherwise Ctrl-P and Ctrl-Q on stdin would make podman exit 0 while the program runs.
    "--detach-keys=",
    "--network=host",
    "--log-driver=none",
    ...ulimitOptions(plan),
    ...(shell?.umask ? [`--umask=${shell.umask}`] : []),
    "--security-opt=no-new-privileges",
    `--shm-size=${sharedMemoryBytes(job)}b`,
    // Only crun can leave a process the groups that it has on the host.
    ...(engine.runtime === "crun" ? ["--group-add=keep-groups"] : []),
    ...plan.devices.map((path) => `--device=${path}`),
    ...cgroupOptions(plan),
    ...containerGpuDevices(allocation, job.hostGpus).map((device) => `--device=${device}`),
    ...mountsOf(job, plan.container, launch).map(
      ({ source, target, readOnly }) => `--volume=${source}:${target}${readOnly ? ":ro" : ""}`,
    ),
    ...(directory ? [`--workdir=${directory}`] : []),
    ...(usesEntrypoint(job) ? [] : [NO_ENTRYPOINT]),
    ...variables.options,
  ];
  return {
    steps: [[...engine.command, "run", ...options, image, ...commandOf(job, launch)], confirmation(plan)],
    env: { ...engineEnv, ...variables.env },
  };
}
