import type * as z from "zod";
import type { Allocation } from "../shared/allocation.ts";
import { GiB, HOUR_MS } from "../shared/units.ts";
import type { Command } from "./commands.ts";
import type { FactBatch } from "./facts.ts";
import type { JobSpecInput } from "./job-spec.ts";
import type { NOTICES, NoticeType } from "./notices.ts";
import type { Report } from "./reports.ts";
import type { RequestInput, RequestType } from "./requests.ts";

const version = 1;
const at = Date.UTC(2027, 0, 1);
const tenant = "physics";
const jobId = "train-42";
const host = "gpu-03";
const gpu = "GPU-6f1c0a52-0000-4000-8000-000000000001";
const ref = { tenant, jobId, attempt: 1, member: 0 };
const asked = { version, requestId: "request-7", requestedAt: at } as const;
const operationRef = { tenant: null, requestId: asked.requestId };
const operation = {
  kind: "terminate",
  processes: [{ pid: 4711 }],
  tree: true,
} satisfies RequestInput<"Run Operation">["operation"];
const result = {
  ok: true,
  error: null,
  items: [{ id: "4711", ok: true, outcome: "terminated", detail: null }],
};
const usage = { cpuSeconds: 7012.5, peakMemoryBytes: 11 * GiB };

const spec = {
  user: "trainer",
  command: ["python", "train.py"],
  resources: { cpus: 2, memoryBytes: 16 * GiB, gpus: 1 },
  timeLimitMs: 2 * HOUR_MS,
} satisfies JobSpecInput;

const allocation: Allocation = {
  cpus: [0, 1],
  mems: [0],
  memory: [{ node: 0, bytes: 16 * GiB }],
  swapBytes: 0,
  hugepages: [],
  gpus: [{ uuid: gpu, milli: 1000 }],
  mig: [],
  phis: [],
  wholeHost: false,
};

const group = { pool: "cloud", group: "g4dn-xlarge" };
const instance = "i-0123456789abcdef0";

export const REQUEST_EXAMPLES: { [T in RequestType]: RequestInput<T> } = {
  "Submit Job": { version, jobId, spec },
  "Publish Key": { version },
  "Read Script": {
    version,
    requestId: asked.requestId,
    jobId,
    publicKey: "hSDwCYkwp1R0i33ctD73Wg2_Og0mOBr066SpjqqbTmo",
  },
  "Follow Events": { version, requestId: asked.requestId },
  "Cancel Job": { version, jobId, graceMs: 30_000 },
  "Suspend Job": { ...asked, jobId },
  "Resume Job": { ...asked, jobId },
  "Hold Job": { ...asked, jobId },
  "Release Job": { ...asked, jobId },
  "Requeue Job": { ...asked, jobId },
  "Signal Job": { ...asked, jobId, signal: "USR1" },
  "Call Hosts": {
    version,
    requestId: asked.requestId,
    jobId,
    attempt: 1,
    members: [0],
    sealed: "1.key.text",
  },
  "Signal Step": { version, requestId: asked.requestId, jobId, attempt: 1, step: 0, signal: "USR1" },
  "Await Output": {
    version,
    requestId: asked.requestId,
    jobId,
    attempt: 1,
    members: [{ member: 0, stdout: 4096, stderr: 0 }],
  },
  "Change Job": { ...asked, jobId, change: { cpus: 4, memoryBytes: 32 * GiB } },
  "Drain Host": { ...asked, host, reason: "new fans", deadline: at + HOUR_MS },
  "Undrain Host": { ...asked, host },
  "Set Reservation": {
    ...asked,
    name: "course",
    hostList: "gpu-[01-04]",
    startsAt: at,
    durationMs: HOUR_MS,
    users: [spec.user],
  },
  "Remove Reservation": { ...asked, name: "course" },
  "Remove Host": { ...asked, host },
  "Report Capacity": { version, ...group, sequence: 7, instances: [instance], unavailable: "sold out" },
  "Set Quota": { version, requestId: asked.requestId, tenant, scope: { user: "*" }, limits: { gpus: 4 } },
  "Remove Quota": { version, requestId: asked.requestId, tenant, scope: { user: "*" } },
  "Run Operation": { ...asked, host, operation },
};

export const NOTICE_EXAMPLES: { [T in NoticeType]: z.input<(typeof NOTICES)[T]> } = {
  "Job State Changed": {
    version,
    sequence: 4,
    id: jobId,
    tenant,
    name: "python",
    user: spec.user,
    state: "COMPLETED",
    exitCode: 0,
    reason: null,
    unenforced: [],
    placement: [{ host, cpus: [0, 1], mems: [0], gpus: [gpu], memoryBytes: 16 * GiB }],
    usage,
    resources: spec.resources,
    members: 1,
    timeLimitMs: spec.timeLimitMs,
    priority: 0,
    pool: "default",
    attempt: 1,
    submittedAt: at,
    startedAt: at + 400,
    endedAt: at + HOUR_MS,
    tasks: null,
    waitedMs: null,
  },
  "Request Rejected": {
    version,
    tenant,
    requestId: jobId,
    requestType: "Submit Job",
    field: "spec.comand",
    reason: "is not a known field",
    at,
  },
  "Host State Changed": { version, host, pool: "default", state: "DRAINED", reason: "new fans", at },
  "Capacity Wanted": {
    version,
    provider: "auto-scaling",
    ...group,
    sequence: 7,
    release: [],
    instances: 2,
    shape: { cpus: 4, threadsPerCore: 2, memoryBytes: 16 * GiB, gpus: 1, gpuModel: "Tesla T4" },
    askedAt: at,
  },
  "Host Idle": { version, provider: "auto-scaling", ...group, host: instance },
  "Operation Finished": { version, ...operationRef, host, kind: operation.kind, result },
};

const incarnation = "5d41402abc4b2a76";

export const COMMAND_EXAMPLES: z.input<typeof Command>[] = [
  {
    version,
    type: "run",
    ref,
    seq: 1,
    incarnation,
    spec,
    grant: { users: [spec.user], secretPrefixes: [] },
    allocation,
    suspended: false,
    idle: false,
    peers: [{ host, address: null, cpus: 2 }],
    signals: [],
    spawns: [],
  },
  { version, type: "stop", ref, seq: 2, incarnation, graceMs: null },
  { version, type: "receipt", ref },
  { version, type: "describe" },
  { version, type: "undrain", requestedAt: at },
  { version, type: "operate", ref: operationRef, byOperator: true, requestedAt: at, operation },
  {
    version,
    type: "relayed",
    id: "call-1",
    answerId: "answer-1",
    part: 0,
    parts: 1,
    text: "q1YqSi0uzSkpVrKKjq0FAA==",
  },
  {
    version,
    type: "step",
    ref,
    requestId: asked.requestId,
    action: { type: "signal", step: 0, signal: "USR1" },
  },
  { version, type: "await-output", ref, requestId: asked.requestId, read: { stdout: 4096, stderr: 0 } },
];

const topology = {
  cpus: [0, 1].map((id) => ({ id, core: 0, socket: 0, node: 0 })),
  nodes: [{ id: 0, memoryBytes: 64 * GiB }],
  gpus: [{ uuid: gpu, minor: 0, model: "Tesla T4", memoryBytes: 15 * GiB }],
};

export const REPORT_EXAMPLES: z.input<typeof Report>[] = [
  {
    version,
    type: "hello",
    host,
    profile: {
      incarnation,
      revision: 1,
      offer: { topology },
      agentVersion: "0.1.0",
      address: null,
      cgroups: "v2",
      warnings: [],
      drain: null,
    },
  },
  { version, type: "heartbeat", host, incarnation, revision: 1, jobs: 1 },
  {
    version,
    type: "member",
    host,
    ref,
    ack: 1,
    phase: "ended",
    refusal: null,
    startedAt: at + 400,
    observedAt: at + HOUR_MS,
    unenforced: [],
    usage,
    result: {
      cause: "exited",
      failure: null,
      exitCode: 0,
      reason: null,
      endedAt: at + HOUR_MS,
      output: { stdoutBytes: 512, stderrBytes: 0, truncated: false },
    },
  },
  { version, type: "spawn", host, ref, target: 1, spawn: { id: "daemon-1", argv: ["orted"] } },
  {
    version,
    type: "steps",
    host,
    ref,
    steps: [
      {
        ...{ jobId, attempt: 1, number: 0, name: "python", state: "COMPLETED", exitCode: 0 },
        ...{ startedAt: at + 500, endedAt: at + HOUR_MS, hosts: [host], tasks: 1, cpus: 2, usage },
      },
    ],
  },
  { version, type: "step-answer", host, ref, requestId: asked.requestId, refusal: null },
  { version, type: "output", host, ref, requestId: asked.requestId },
  { version, type: "operated", host, ref: operationRef, result },
  { version, type: "relay", host, ref, id: "call-1", calls: "i65WSk7MyVGyUkpPLVHSUcpOrSxWsoqOrY0FAA==" },
];

export const FACTS_EXAMPLE: z.input<typeof FactBatch> = {
  version,
  pool: "default",
  facts: [{ type: "job", tenant, jobId }],
};
