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
  run: {
    group: "Jobs",
    summary: "run a job, stream its output and exit with its status",
    load: () => import("./commands/run.ts"),
  },
  submit: {
    group: "Jobs",
    summary: "queue a command or a batch script, and print its id",
    load: () => import("./commands/submit.ts"),
  },
  status: {
    group: "Jobs",
    summary: "show a job's state, placement and usage",
    load: () => import("./commands/status.ts"),
  },
  queue: { group: "Jobs", summary: "list jobs", load: () => import("./commands/queue.ts") },
  logs: {
    group: "Jobs",
    summary: "print or follow a job's output",
    load: () => import("./commands/logs.ts"),
  },
  wait: { group: "Jobs", summary: "wait for jobs to end", load: () => import("./commands/wait.ts") },
  cancel: { group: "Jobs", summary: "stop jobs", load: () => import("./commands/cancel.ts") },
  suspend: {
    group: "Jobs",
    summary: "freeze running jobs and lend out their CPUs",
    load: async () => (await import("./commands/control.ts")).control("suspend"),
  },
  resume: {
    group: "Jobs",
    summary: "thaw suspended jobs",
    load: async () => (await import("./commands/control.ts")).control("resume"),
  },
  hold: {
    group: "Jobs",
    summary: "keep pending jobs from starting",
    load: async () => (await import("./commands/control.ts")).control("hold"),
  },
  release: {
    group: "Jobs",
    summary: "let held jobs start",
    load: async () => (await import("./commands/control.ts")).control("release"),
  },
  resize: {
    group: "Jobs",
    summary: "change a running job's CPUs or memory",
    load: async () => (await import("./commands/change.ts")).resize,
  },
  update: {
    group: "Jobs",
    summary: "change a pending job",
    load: async () => (await import("./commands/change.ts")).update,
  },
  signal: {
    group: "Jobs",
    summary: "send a signal to running jobs",
    load: () => import("./commands/signal.ts"),
  },
  hosts: {
    group: "Hosts",
    summary: "draw each host's hardware and who holds it",
    load: () => import("./commands/hosts.ts"),
  },
  drain: {
    group: "Hosts",
    summary: "give hosts no new jobs",
    load: async () => (await import("./commands/drain.ts")).drain,
  },
  undrain: {
    group: "Hosts",
    summary: "give drained hosts jobs again",
    load: async () => (await import("./commands/drain.ts")).undrain,
  },
  doctor: {
    group: "Cluster",
    summary: "check this machine and the cluster, and name what is wrong",
    load: () => import("./commands/doctor.ts"),
  },
  // Containers and host operations
  commit: {
    group: "Jobs",
    summary: "save a running job's container as an image",
    load: () => import("./commands/commit.ts"),
  },
  containers: {
    group: "Hosts",
    summary: "find, stop or commit a host's containers",
    load: () => import("./commands/containers.ts"),
  },
  "retire-workers": {
    group: "Hosts",
    summary: "remove HTCondor pilot workers and sweep their directories",
    load: () => import("./commands/retire-workers.ts"),
  },
  terminate: {
    group: "Hosts",
    summary: "end processes that are outside any job",
    load: () => import("./commands/terminate.ts"),
  },
  watch: {
    group: "Hosts",
    summary: "wait for the main process beside an agent that runs as a sidecar",
    load: () => import("./commands/watch.ts"),
  },
  // The local cluster
  local: {
    group: "Cluster",
    summary: "run a whole cluster on this machine",
    load: () => import("./commands/local.ts"),
  },
  // Deployment
  deploy: {
    group: "Cluster",
    summary: "create or upgrade a cluster on AWS",
    load: () => import("./commands/deploy.ts"),
  },
  connect: {
    group: "Cluster",
    summary: "use a cluster that is deployed",
    load: () => import("./commands/connect.ts"),
  },
  tenants: {
    group: "Cluster",
    summary: "list or change who may run jobs",
    load: () => import("./commands/tenants.ts"),
  },
  pools: {
    group: "Cluster",
    summary: "list or change the pools of hosts",
    load: () => import("./commands/pools.ts"),
  },
  redrive: {
    group: "Cluster",
    summary: "replay messages that failed too often",
    load: () => import("./commands/redrive.ts"),
  },
  // Simulation
};
