import type { AgentConfig } from "../../events/agent-config/schema.ts";
import type { KeyPair } from "../../events/sealing.ts";
import type { Log } from "../../shared/log.ts";
import type { MachineEvents } from "../core/ports.ts";
import type { OutputSettings } from "../output/stored-stream.ts";
import type { Confinement } from "./confinement.ts";
import type { HostInspector } from "./host-inspector.ts";
import type { JobRoots } from "./job-directory.ts";
import type { Watchdog } from "./watchdog.ts";

/** The parts of the real machine that all its members use. */
export interface MachineContext {
  config: AgentConfig;
  cgroups: Confinement;
  roots: JobRoots;
  watchdog: Watchdog;
  inspector: HostInspector;
  output: OutputSettings;
  hostKey: KeyPair;
  bootId: string;
  /** Where members without CPUs of their own run. */
  sharedCpus: readonly number[];
  events: MachineEvents | null;
  log: Log;
}
