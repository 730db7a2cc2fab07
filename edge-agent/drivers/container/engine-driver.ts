// What podman and Docker each do for the container driver, and what both must give a job's container.
import { existsSync, readdirSync } from "node:fs";
import { totalmem } from "node:os";
import { basename, dirname, join } from "node:path";
import * as z from "zod";
import type { Container } from "../../../events/job-spec.ts";
import { memoryLimitBytes } from "../../../shared/allocation.ts";
import { HOST_VARIABLES } from "../../../shared/container-variables.ts";
import { quoted } from "../../../shared/text.ts";
import { redirectsOf } from "../../launch/output-pattern.ts";
import { CHAIN_TRAPS, oomCheck } from "../../launch/script.ts";
import { type Driver, type DriverJob, type Launch, StartFailure } from "../driver.ts";

export interface EngineDriver extends Pick<Driver, "probe" | "hadOomKill"> {
  prepare(job: DriverJob, container: Container, launch: Launch, stopped: AbortSignal): Promise<Launch>;
  cleanUp(job: DriverJob): Promise<void>;
}

/** A list in an engine's answer, such as an image's command. */
export const Words = z.array(z.string()).nullish();

/** Reads an engine's list of variables, each of which is NAME=VALUE. */
export function variablesIn(pairs: z.infer<typeof Words>): Map<string, string> {
  return new Map(
    pairs?.map((pair) => {
      const [name = "", ...value] = pair.split("=");
      return [name, value.join("=")];
    }),
  );
}

/** InfiniBand, RoCE and EFA cards all have their devices here. Without them NCCL and MPI quietly use TCP. */
const RDMA_DEVICES = "/dev/infiniband";

/** The directories whose devices every container gets. The job's cgroup still decides which it may open. */
export function deviceDirectories(): string[] {
  return existsSync(RDMA_DEVICES) && readdirSync(RDMA_DEVICES).length > 0 ? [RDMA_DEVICES] : [];
}

/** The default of 64 MiB is too little for PyTorch, and the job's memory limit counts it anyway. */
export function sharedMemoryBytes({ command }: DriverJob): number {
  return memoryLimitBytes(command.allocation) ?? totalmem();
}

/** Where a container that runs several steps sees the job's memory cgroup. */
const CGROUP_MOUNT = "/.berth-cgroup";

/** The job's mounts with absolute paths, and those that its script or its steps need. */
export function mountsOf(job: DriverJob, container: Container, { steps }: Launch): Container["mounts"] {
  const script = job.command.spec.script
    ? [{ source: job.directory, target: job.directory, readOnly: true }]
    : [];
  const cgroup =
    job.fatalOomCounter && steps.length > 1
      ? [{ source: dirname(job.fatalOomCounter), target: CGROUP_MOUNT, readOnly: true }]
      : [];
  return [...container.mounts, ...script, ...cgroup].map(({ source, target, readOnly }) => {
    const from = source.startsWith("/") ? source : join(job.workingDirectory, source);
    const odd = [from, target].find((path) => path.includes(":") || !path.startsWith("/"));
    if (odd)
      throw new StartFailure(
        "user",
        `cannot mount ${quoted(odd)}: give an absolute path with no colon in it`,
      );
    return { source: from, target, readOnly };
  });
}

/** The job's `chdir` is a directory inside the container. Without it, the image's own is used. */
export function workingDirectoryOf({ command }: DriverJob): string | undefined {
  const { chdir } = command.spec;
  if (chdir === undefined || chdir.startsWith("/")) return chdir;
  throw new StartFailure(
    "user",
    `in a container the working directory must be absolute, not ${quoted(chdir)}`,
  );
}

export function variablesOf({ command: { spec } }: DriverJob, { env }: Launch): [string, string][] {
  return Object.entries(env).filter(
    ([name]) =>
      !HOST_VARIABLES.includes(name) || Object.hasOwn(spec.env, name) || Object.hasOwn(spec.secrets, name),
  );
}

/**
 * An engine carries the two streams apart, which loses their order. So where they go to one file and the image is
 * known to have a shell, that shell joins them.
 */
function joinLines({ command, workingDirectory }: DriverJob): string[] {
  return redirectsOf(command, { host: "", workingDirectory }).stderr === "stdout" ? ["exec 2>&1"] : [];
}

function scriptCommand(job: DriverJob, argv: string[]): string[] {
  const shellAt = argv.slice(0, 2).findIndex((word) => /(^|\/)(a|ba|da|k|z)?sh$/.test(word));
  const lines = joinLines(job);
  if (shellAt < 0 || lines.length === 0) return argv;
  // Only bash passes on bash's functions. With -p it reads no BASH_ENV, which would otherwise run twice.
  const shell = argv[shellAt]?.endsWith("bash") ? [...argv.slice(0, shellAt + 1), "-p"] : ["/bin/sh"];
  return [...shell, "-c", [...lines, 'exec "$@"'].join("; "), "berth-script", ...argv];
}

/** An entrypoint could take a script or a chain of steps for arguments of its own, and exit 0 without running it. */
export function usesEntrypoint({ command: { spec } }: DriverJob): boolean {
  return !spec.script && !spec.steps;
}

/**
 * All steps run in one container, chained by a shell. Their words are passed as parameters, so the shell
 * never parses them.
 */
export function commandOf(job: DriverJob, { steps }: Launch): string[] {
  const { command, fatalOomCounter } = job;
  if (steps.length < 2) return command.spec.script ? scriptCommand(job, steps.flat()) : steps.flat();
  const check = fatalOomCounter ? [oomCheck(join(CGROUP_MOUNT, basename(fatalOomCounter)))] : [];
  let position = 0;
  const chain = steps.flatMap((step, index) => [
    ...(index > 0 ? check : []),
    `(exec ${step.map(() => `"\${${++position}}"`).join(" ")}) || exit`,
  ]);
  const lines = [...joinLines(job), ...CHAIN_TRAPS, ...chain];
  return ["/bin/sh", "-c", lines.join("; "), "berth-steps", ...steps.flat()];
}
