import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentSettings } from "../../../events/agent-config/schema.ts";
import type { Rlimits } from "../../../events/job-spec.ts";
import type { Signal } from "../../../events/names.ts";
import { namespacePids } from "../../../shared/system/container-init.ts";
import { sendSignal } from "../../../shared/system/send-signal.ts";
import type { Driver, DriverJob } from "../driver.ts";
import { dockerDirectory } from "./names.ts";
import { podmanDriver } from "./podman-driver.ts";

const POLL_MS = 50;

/** The engine's processes and the container's init each pass a signal on, so signalling them would repeat it. */
function isContained(pid: number): boolean {
  const ids = namespacePids(pid);
  return ids.length > 1 && ids.at(-1) !== "1";
}

/** A signal that comes while the container is being made waits for its program. */
async function signalOnceStarted(job: DriverJob, signal: Signal): Promise<void> {
  for (let pids = job.pids(); pids.length > 0; pids = job.pids()) {
    const contained = pids.filter(isContained);
    if (contained.length > 0) return sendSignal(contained, signal);
    await sleep(POLL_MS);
  }
}

/** With either engine, a container has no more rights or resources than its job. */
export function containerDriver(settings: AgentSettings["container"], hostRlimits: Rlimits = {}): Driver {
  const podman = podmanDriver(settings, hostRlimits);
  const engine = async (isDocker: boolean) =>
    isDocker ? (await import("./docker/driver.ts")).dockerDriver(settings, hostRlimits) : podman;
  const chosen = () => engine(settings.engine === "docker");
  // The host's engine may have been changed since the job started.
  const usedBy = (job: DriverJob) => engine(existsSync(dockerDirectory(job)));
  return {
    name: "container",
    probe: async () => (await chosen()).probe(),
    handles: (spec) => spec.container !== undefined,
    async prepare(job, launch, stopped) {
      const { idle, spec } = job.command;
      if (idle || !spec.container) return launch;
      return (await chosen()).prepare(job, spec.container, launch, stopped);
    },
    async signal(job, signal, { pids }) {
      if (signal === "KILL" && !pids.some(isContained)) sendSignal(pids, signal);
      // This is not awaited, so that the KILL of a stop still comes on time.
      else void signalOnceStarted(job, signal).catch(() => {});
    },
    hadOomKill: async (job) => (await (await usedBy(job)).hadOomKill?.(job)) ?? false,
    async cleanUp(job) {
      if (!job.command.idle) await (await usedBy(job)).cleanUp(job);
    },
  };
}
