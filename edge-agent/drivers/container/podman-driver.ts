import { existsSync } from "node:fs";
import type { AgentSettings } from "../../../events/agent-config/schema.ts";
import type { Rlimits, SoftLimits } from "../../../events/job-spec.ts";
import { SYSTEM_PATH } from "../../../shared/system/find-program.ts";
import { HOUR_MS, MINUTE_MS } from "../../../shared/units.ts";
import { isAmdGpu, realGpuIds } from "../../devices/gpu-ids.ts";
import { jobRlimits } from "../../launch/shell-limits.ts";
import { type DriverJob, StartFailure } from "../driver.ts";
import { describeFailure, notInstalled, probeTool } from "../tool.ts";
import { readCdiFiles, whyNoGpus } from "./cdi.ts";
import { deviceDirectories, type EngineDriver } from "./engine-driver.ts";
import { containerName, tenantImage } from "./names.ts";
import {
  findEngine,
  forceRemove,
  hasOwnCgroups,
  type Podman,
  podmanOf,
  podmanTool,
  sessionEnvironment,
} from "./podman.ts";
import { reachableRlimits } from "./rlimits.ts";
import { containerLaunch } from "./run-command.ts";

/**
 * Returns the id of the image. It tries the tenant's own image of that name, then the user's, and then pulls
 * it.
 */
async function resolveImage(
  podman: Podman,
  tenant: string,
  image: string,
  stopped: AbortSignal,
): Promise<string> {
  for (const name of [tenantImage(tenant, image), image]) {
    const found = await podman(["image", "inspect", "--format={{.Id}}", name], MINUTE_MS, stopped);
    if (found.exitCode === 0) return found.stdout.trim();
  }
  const pulled = await podman(["pull", "--quiet", image], HOUR_MS, stopped);
  if (pulled.exitCode === 0) return pulled.stdout.trim().split("\n").at(-1) ?? image;
  const working = await podman(["images", "--quiet"], MINUTE_MS, stopped);
  if (working.exitCode !== 0) throw new StartFailure("host", describeFailure("podman", working));
  throw new StartFailure(
    "user",
    `the image ${image} is not on this host, and ${describeFailure("podman pull", pulled)}`,
  );
}

/** podman runs as the job's user in the job's cgroup, and so does its container. `stepLimits` win over the job's. */
export function podmanDriver(
  settings: AgentSettings["container"],
  hostRlimits: Rlimits,
  stepLimits: SoftLimits = {},
): EngineDriver {
  const probeVersion = () => probeTool(podmanTool(settings), ["--version"]);

  async function requireGpuSupport({ command: { allocation } }: DriverJob): Promise<void> {
    const ids = realGpuIds(allocation).filter((id) => !isAmdGpu(id));
    if (ids.length === 0) return;
    const probe = await probeVersion();
    const why = probe.available ? whyNoGpus(probe.version, readCdiFiles(), ids) : probe.reason;
    if (why) throw new StartFailure("host", why);
  }

  return {
    async probe() {
      const engine = findEngine(settings);
      if ("missing" in engine) return { available: false, reason: notInstalled(engine.missing) };
      const probe = await probeVersion();
      return probe.available ? { ...probe, withoutGpus: whyNoGpus(probe.version, readCdiFiles()) } : probe;
    },
    async prepare(job, container, launch, stopped) {
      const { ref } = job.command;
      const engine = findEngine(settings);
      if ("missing" in engine) throw new StartFailure("host", notInstalled(engine.missing));
      await requireGpuSupport(job);
      const image = await resolveImage(podmanOf(engine, job), ref.tenant, container.image, stopped);
      const { home, name } = job.unixUser;
      const engineEnv = {
        HOME: home,
        USER: name,
        LOGNAME: name,
        PATH: SYSTEM_PATH,
        ...sessionEnvironment(job),
      };
      const rlimits = reachableRlimits(
        { ...hostRlimits, ...jobRlimits(job.command, hostRlimits) },
        stepLimits,
      );
      const cgroupV2 = existsSync("/sys/fs/cgroup/cgroup.controllers");
      return containerLaunch(
        { engine, job, container, image, engineEnv, cgroupV2, rlimits, devices: deviceDirectories() },
        launch,
      );
    },
    // For root, runc makes a cgroup of its own and removes it, and v1 counts a kill only there. podman does not
    // know of the kill either, so the kernel's log is the only record.
    async hadOomKill(job) {
      const engine = findEngine(settings);
      if ("missing" in engine || !hasOwnCgroups(engine, job)) return false;
      const [joinFile] = job.cgroupJoinFiles;
      if (!joinFile) return false;
      const beneath = `/${joinFile.split("/").slice(-3, -1).join("/")}/libpod-`;
      const search = ["/bin/sh", "-c", 'dmesg | grep -aF oom-kill: | grep -qF -e "$0"', beneath];
      return (await job.runAsUser(search, { timeoutMs: MINUTE_MS })).exitCode === 0;
    },
    async cleanUp(job) {
      const engine = findEngine(settings);
      if (!("missing" in engine)) await forceRemove(engine, job, [containerName(job)]);
    },
  };
}
