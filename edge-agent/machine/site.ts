import type { AgentConfig } from "../../events/agent-config/schema.ts";
import type { Log } from "../../shared/log.ts";
import type { OpenedTree } from "../cgroups/types.ts";
import type { MachineEvents } from "../core/ports.ts";
import type { SecretReader } from "../launch/secrets.ts";
import type { OutputSettings } from "../output/member-output.ts";
import type { JobRoots } from "./job-directory.ts";
import type { Survey } from "./survey.ts";

/** What the jobs on one real host have in common. */
export interface Site {
  config: AgentConfig;
  cgroups: OpenedTree;
  roots: JobRoots;
  survey: Survey;
  output: OutputSettings;
  readSecret: SecretReader;
  bootId: string;
  /** Where members without CPUs of their own run. */
  sharedCpus: readonly number[];
  events: MachineEvents | null;
  log: Log;
}
