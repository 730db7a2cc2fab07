import { LRUCache } from "lru-cache";
import * as z from "zod";
import type { BerthClient } from "../../client/client.ts";
import { RequestRejected } from "../../client/errors.ts";
import type { DependencyGraph, JobSpec, JobStatus } from "../../client/index.ts";
import { formatDependencies } from "../../client/job-input/dependencies.ts";
import { memoryLimitOf } from "../../client/memory-limit.ts";
import { mayTouch } from "../../client/ownership.ts";
import { taskId } from "../../shared/job-array.ts";
import { quoteCommand, redact } from "../../shared/text.ts";
import { SECOND_MS } from "../../shared/units.ts";
import { type Cluster, clientOf, JobName, Window, within } from "./cluster.ts";
import { gpusOf } from "./host-map.ts";
import { jobRow, shown } from "./job-row.ts";

const MAX_STEPS = 200;
const MAX_MEMBERS = 64;
const ENDED_JOB_MS = 30 * SECOND_MS;
const MS_PER_ITEM = 20;

/** What is read less often than a job's status: it seldom changes, or costs more. */
const specs = new LRUCache<string, { spec: JobSpec | undefined }>({ max: 20 });
const graphs = new LRUCache<string, DependencyGraph>({ max: 20, ttl: 10 * SECOND_MS });

function programOf({ script, command, steps }: JobSpec): string {
  if (script) return redact(Buffer.from(script.text, script.encoding).toString());
  return (steps ?? [command ?? []])
    .map((words) => quoteCommand(words.map((word) => redact(word))))
    .join("\n");
}

/** Only these parts of a spec are sent. Variables and secrets go by name alone. */
function settingsOf(spec: JobSpec) {
  const settings = {
    Account: spec.account,
    QOS: spec.qos,
    Reservation: spec.reservation,
    After: formatDependencies(spec.after),
    Image: spec.container?.image,
    Arguments: spec.script && quoteCommand(spec.script.args),
    Directory: spec.chdir,
    "Output file": spec.output,
    "Error file": spec.error,
    Variables: Object.keys(spec.env).join(" "),
    Secrets: Object.keys(spec.secrets).join(" "),
    Comment: spec.comment,
  };
  return Object.entries(settings).flatMap(([label, value]) =>
    value ? [{ label, value: shown(value) }] : [],
  );
}

type JobPage = Awaited<ReturnType<typeof readJob>>;
const pages = new LRUCache<string, { page: JobPage; copy: JobStatus | undefined }>({
  max: 20,
  ttl: ENDED_JOB_MS,
});

/** Use and steps change with no event, so a job that is active is read again, and less often the more that costs. */
export async function showJob(cluster: Cluster, name: JobName): Promise<JobPage> {
  const { live } = cluster;
  const copyOf = ({ tenant, id }: JobPage) => live.jobs.get({ tenant, jobId: id });
  const key = `${name.tenant} ${name.id}`;
  const known = pages.get(key);
  if (known) await live.update();
  const copy = known && copyOf(known.page);
  if (known && known.copy === copy) return known.page;
  const page = await readJob(cluster, name);
  const ttl = page.endedAt === null ? 900 + MS_PER_ITEM * (page.members + page.stepCount) : ENDED_JOB_MS;
  pages.set(key, { page, copy }, { ttl });
  return page;
}

/** A job whose script the cluster can no longer open still has a page, which says why it failed. */
async function specOf(client: BerthClient, job: JobStatus): Promise<JobSpec | undefined> {
  const script = mayTouch(client)(job, true);
  const [spec] = await client.specsOf([job], { script }).catch((error: unknown) => {
    if (error instanceof RequestRejected) return client.specsOf([job]);
    throw error;
  });
  return spec;
}

async function readJob(cluster: Cluster, name: JobName) {
  const client = await clientOf(cluster, name);
  const job = await client.status(name.id);
  const key = JSON.stringify([job.tenant, job.id, job.changed]);
  const spec = specs.get(key)?.spec ?? (await specOf(client, job));
  specs.set(key, { spec });
  const steps = job.attempt > 0 ? await client.steps(job.id) : [];
  const isOwn = mayTouch(client)(job, true);
  const { usage, resources, members, unenforced, priority, preemptible, restarts, reasonCode, array } = job;
  return {
    ...jobRow(job),
    ...{ usage, resources, members, priority, preemptible, restarts, reasonCode, array, isOwn },
    unenforced: unenforced.map(shown),
    startedAt: job.startedAt,
    suggestion: job.suggestion?.text,
    memoryLimitBytes: memoryLimitOf(job),
    heldCpus: job.placement.reduce((cpus, member) => cpus + member.cpus.length, 0),
    attempts: job.attempts.map(({ number, state, reason, placedAt, startedAt, endedAt, placement }) => ({
      ...{ number, state, placedAt, startedAt, endedAt, members: placement.length },
      reason: reason && shown(reason),
    })),
    steps: steps.slice(-MAX_STEPS).map(({ attempt, number, name, state, startedAt, endedAt, tasks }) => ({
      ...{ attempt, number, name: shown(name), state, startedAt, endedAt, tasks },
    })),
    stepCount: steps.length,
    placement: await placementOf(cluster, job),
    hiddenMembers: Math.max(0, job.placement.length - MAX_MEMBERS),
    isScript: spec?.script !== undefined,
    program: spec && isOwn ? programOf(spec) : null,
    settings: spec ? settingsOf(spec) : [],
  };
}

const hardware = new LRUCache<string, ReturnType<typeof gpusOf>>({ max: 1000, ttl: 300 * SECOND_MS });

/** A GPU is known to people by its index and model, which only its host's profile has. */
async function placementOf({ client }: Cluster, { placement, usage }: JobStatus) {
  const members = placement.slice(0, MAX_MEMBERS);
  const names = members
    .filter(({ host, gpus }) => gpus.length > 0 && !hardware.has(host))
    .map(({ host }) => host);
  if (names.length > 0) {
    for (const name of names) hardware.set(name, []);
    // A host that has left the cluster's records leaves its GPUs with only their ids.
    for (const host of await client.hosts({ names }).catch(() => [])) hardware.set(host.host, gpusOf(host));
  }
  return members.map((member) => ({
    ...member,
    gpus: member.gpus.map((uuid) => {
      const gpu = hardware.get(member.host)?.find((each) => each.uuid === uuid);
      const use = usage.gpus?.find((each) => each.uuid === uuid);
      return { uuid, use, name: gpu ? `GPU ${gpu.index} · ${gpu.model}` : "GPU" };
    }),
  }));
}

export async function showGraph(cluster: Cluster, name: JobName) {
  const client = await clientOf(cluster, name);
  const { tenant } = client.config;
  const key = `${tenant} ${name.id}`;
  const graph = graphs.get(key) ?? (await client.dependencyGraph(name.id));
  if (!graphs.has(key)) graphs.set(key, graph);
  await cluster.live.update();
  const jobs = graph.jobs.map(({ id, status }) => {
    const latest = cluster.live.jobs.get({ tenant, jobId: id }) ?? status;
    return { id, job: latest && jobRow(latest) };
  });
  return { ...graph, jobs };
}

export const TasksQuery = JobName.extend({
  ...Window.shape,
  limit: z.coerce.number().int().min(0).max(100).default(25),
  show: z.enum(["started", "active", "failed"]).default("started"),
});

/** Reads `3-9,12,20-40:10`. A list that was too long to keep ends in dots, which give nothing. */
function indexesIn(list: string): number[] {
  return [...list.matchAll(/(\d+)(?:-(\d+))?(?::(\d+))?/g)].flatMap(([, first, last = first, step = 1]) =>
    Array.from(
      { length: Math.floor((Number(last) - Number(first)) / Number(step)) + 1 },
      (_, at) => Number(first) + at * Number(step),
    ),
  );
}

export async function listTasks(cluster: Cluster, query: z.infer<typeof TasksQuery>) {
  const client = await clientOf(cluster, query);
  const [array, [tasks]] = await Promise.all([client.status(query.id), client.arrayTasks([query.id])]);
  const indexes = {
    started: tasks?.handedOut ?? [],
    active: tasks?.active ?? [],
    failed: indexesIn(array.array?.failedIndexes ?? ""),
  }[query.show];
  const statuses = await client.statuses(within(indexes, query).map((index) => taskId(array.id, index)));
  return { total: indexes.length, tasks: statuses.filter((task) => task !== undefined).map(jobRow) };
}
