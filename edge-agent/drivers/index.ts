import type { AgentSettings } from "../../events/agent-config/schema.ts";
import { messageOf } from "../../shared/input-error.ts";
import { condorDriver } from "./condor.ts";
import { containerDriver } from "./container/container.ts";
import type { Driver, Probe } from "./driver.ts";
import { mpiDriver } from "./mpi/mpi.ts";

export function driversFor(
  config: Pick<AgentSettings, "mpi" | "container" | "condor" | "defaults">,
): Driver[] {
  return [
    mpiDriver(config.mpi),
    containerDriver(config.container, config.defaults.rlimits),
    condorDriver(config.condor),
  ];
}

/** A driver that throws is not offered. */
export function probeDriver(driver: Driver): Promise<Probe> {
  return driver.probe().catch((error: unknown) => ({ available: false, reason: messageOf(error) }));
}

export function probeWarnings(probes: Iterable<Probe>): string[] {
  return [...probes].flatMap((probe) => (!probe.available && probe.unsuitable ? probe.reason : []));
}
