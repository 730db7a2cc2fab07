import type { Command } from "commander";

interface Entry {
  group: "Jobs" | "Hosts" | "Cluster";
  summary: string;
  /** `define` gives the command its arguments, flags and action. */
  load(): Promise<{ define(command: Command): void }>;
}

/** In the order of `berth --help`. */
export const COMMANDS: Record<string, Entry> = {
  // Jobs
  // Containers and host operations
  // The local cluster
  local: {
    group: "Cluster",
    summary: "run a whole cluster on this machine",
    load: () => import("./commands/local.ts"),
  },
  // Deployment
  // Simulation
};
