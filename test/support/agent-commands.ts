import { RunCommand } from "../../events/commands.ts";

export const refOf = (jobId, more = {}) => ({ tenant: "lab", jobId, attempt: 1, member: 0, ...more });

export function allocationOf({ memoryBytes, ...more } = {}) {
  const memory = memoryBytes ? [{ node: 0, bytes: memoryBytes }] : [];
  const none = { cpus: [], mems: [], swapBytes: null, hugepages: [], gpus: [], mig: [], phis: [] };
  return { ...none, memory, wholeHost: false, ...more };
}

/** A `run` command as the control plane would send it. By default the job holds no CPU. */
export function runCommand(jobId, { spec = {}, allocation, ...more } = {}) {
  const program = spec.script || spec.steps ? {} : { command: ["true"] };
  return RunCommand.parse({
    version: 1,
    type: "run",
    ref: refOf(jobId),
    seq: 1,
    incarnation: "",
    grant: { users: ["*"], secretPrefixes: [] },
    suspended: false,
    idle: false,
    peers: [{ host: "node1", address: null, cpus: 1 }],
    signals: [],
    spawns: [],
    ...more,
    spec: { user: "nobody", ...program, ...spec },
    allocation: allocationOf(allocation),
  });
}

export function stopCommand(jobId, more = {}) {
  return { version: 1, type: "stop", ref: refOf(jobId), seq: 9, graceMs: null, ...more };
}

export const receipt = (jobId) => ({ version: 1, type: "receipt", ref: refOf(jobId) });
