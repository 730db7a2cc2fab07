import { existsSync, readFileSync, statSync } from "node:fs";
import type { AgentSettings } from "../../../events/agent-config/schema.ts";
import { findProgram } from "../../../shared/system/find-program.ts";
import { MINUTE_MS } from "../../../shared/units.ts";
import type { DriverJob, ToolResult } from "../driver.ts";
import type { Tool } from "../tool.ts";

export interface Engine {
  /** podman, with the options that every call needs. */
  command: string[];
  runtime: "crun" | "runc";
}

/** Runs podman on one user's store of containers and images. */
export type Podman = (
  args: readonly string[],
  timeoutMs: number,
  signal?: AbortSignal,
) => Promise<ToolResult>;

export function podmanTool({ podman }: AgentSettings["container"]): Tool {
  return { program: podman, packages: "podman" };
}

/** crun refuses to run if v1 is in use and the v2 hierarchy beside it also has controllers. */
function hybridCgroups(): boolean {
  const controllers = "/sys/fs/cgroup/unified/cgroup.controllers";
  return existsSync(controllers) && readFileSync(controllers, "utf8").trim() !== "";
}

/** Finds podman and a runtime, or returns the first tool that is missing. */
export function findEngine(settings: AgentSettings["container"]): Engine | { missing: Tool } {
  const podman = findProgram(settings.podman);
  if (!podman) return { missing: podmanTool(settings) };
  const runtimes = hybridCgroups() ? (["runc"] as const) : (["crun", "runc"] as const);
  const runtime = runtimes.find(findProgram);
  if (!runtime) return { missing: { program: runtimes[0], packages: runtimes[0] } };
  if (!["catatonit", "/usr/libexec/podman/catatonit", "/usr/libexec/catatonit/catatonit"].some(findProgram)) {
    return { missing: { program: "catatonit", packages: "catatonit" } };
  }
  // Given systemd as its cgroup manager, podman would move itself and the container out of the job's cgroup.
  return {
    command: [podman, "--cgroup-manager=cgroupfs", `--runtime=${runtime}`, "--log-level=error"],
    runtime,
  };
}

/** podman needs XDG_RUNTIME_DIR to find the same state as in the user's own sessions. */
export function sessionEnvironment({ unixUser }: Owner): Record<string, string> {
  const directory = `/run/user/${unixUser.uid}`;
  return statSync(directory, { throwIfNoEntry: false })?.uid === unixUser.uid
    ? { XDG_RUNTIME_DIR: directory }
    : {};
}

type Owner = Pick<DriverJob, "unixUser" | "runAsUser">;

export function podmanOf({ command }: Engine, job: Owner): Podman {
  return (args, timeoutMs, signal) =>
    job.runAsUser([...command, ...args], { timeoutMs, signal, env: sessionEnvironment(job) });
}

/** For root, runc gives each container a cgroup of its own. */
export function hasOwnCgroups({ runtime }: Engine, { unixUser }: Owner): boolean {
  return runtime === "runc" && unixUser.uid === 0;
}

/** Removes containers by name or id, whether they run or not. */
export async function forceRemove(engine: Engine, job: Owner, containers: readonly string[]): Promise<void> {
  const podman = podmanOf(engine, job);
  const inspect = ["container", "inspect", "--format={{.Id}}", ...containers];
  const ids = hasOwnCgroups(engine, job) ? (await podman(inspect, MINUTE_MS)).stdout.match(/\w+/g) : null;
  const remove = ["rm", "--force", "--ignore", "--volumes", "--time=0", ...containers];
  // If conmon was killed too, the first call may only find out that the container is dead.
  if ((await podman(remove, MINUTE_MS)).exitCode !== 0) await podman(remove, MINUTE_MS);
  // podman then does not tell runc, whose cgroups for the container would stay until the next boot.
  for (const id of ids ?? [])
    await job.runAsUser(["runc", "delete", "--force", id], { timeoutMs: MINUTE_MS });
}

export async function removeLabelled(engine: Engine, job: Owner, labels: readonly string[]): Promise<void> {
  const filters = labels.map((label) => `--filter=label=${label}`);
  const listed = await podmanOf(engine, job)(["ps", "--all", "--quiet", ...filters], MINUTE_MS);
  const found = listed.stdout.match(/\w+/g);
  if (found) await forceRemove(engine, job, found);
}
