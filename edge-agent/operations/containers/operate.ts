import { existsSync } from "node:fs";
import type { AgentSettings } from "../../../events/agent-config/schema.ts";
import type { OperateCommand } from "../../../events/commands.ts";
import type { ContainerSelector, Operation } from "../../../events/operations.ts";
import { mapLimited } from "../../../shared/batches.ts";
import { stoppedMark } from "../../../shared/container-names.ts";
import { messageOf } from "../../../shared/input-error.ts";
import { containedPids, holdOpen, isInit } from "../../../shared/system/container-init.ts";
import { plural, shorten } from "../../../shared/text.ts";
import { MINUTE_MS, SECOND_MS } from "../../../shared/units.ts";
import { pollUntil } from "../../cgroups/freezer.ts";
import { dockerAt } from "../../drivers/container/docker/api.ts";
import { dockerDirectory, tenantImage } from "../../drivers/container/names.ts";
import { findEngine, type Podman, podmanOf } from "../../drivers/container/podman.ts";
import type { DriverJob } from "../../drivers/driver.ts";
import { notInstalled, runAsAgent } from "../../drivers/tool.ts";
import { failed, type ResultItem, succeeded } from "../result.ts";
import { dockerContainers } from "./docker.ts";
import { podmanContainers } from "./podman.ts";
import type { HostContainer } from "./store.ts";

type ContainerOperation = Extract<Operation, { container: ContainerSelector }>;

export interface ContainerContext {
  settings: AgentSettings["container"];
  jobs: readonly DriverJob[];
}

const isRunning = ({ state }: HostContainer) => ["running", "stopping", "paused"].includes(state);
const shortId = (id: string) => id.slice(0, 12);

function matches({ id, labels, command, member }: HostContainer, selector: ContainerSelector): boolean {
  if ("jobId" in selector) return member?.command.ref.jobId === selector.jobId;
  if ("id" in selector) return id.startsWith(selector.id);
  if ("command" in selector) return command.includes(selector.command);
  return Object.entries(labels).some(([key, value]) => [key, `${key}=${value}`].includes(selector.label));
}

/**
 * Searches Docker if the host uses it, and the podman store of each user who has a container job here. For an
 * operator, it also searches the agent's own store.
 */
async function find(
  command: OperateCommand,
  selector: ContainerSelector,
  { settings, jobs: all }: ContainerContext,
): Promise<HostContainer[]> {
  const { tenant } = command.ref;
  const byJob = "jobId" in selector;
  const jobs = all.filter(({ command: { ref } }) => {
    const reachable = ref.tenant === tenant || (command.byOperator && (tenant === null || !byJob));
    return reachable && (!byJob || ref.jobId === selector.jobId);
  });
  const inDocker = jobs.filter((job) => job.command.spec.container && existsSync(dockerDirectory(job)));
  const usesDocker = settings.engine === "docker" || inDocker.length > 0;
  const searches = usesDocker ? [() => dockerContainers(dockerAt(settings.dockerSocket), inDocker)] : [];
  const engine = findEngine(settings);
  if ("missing" in engine) {
    if (!usesDocker) throw new Error(notInstalled(engine.missing));
  } else {
    const inPodman = jobs.filter(
      (job) => (job.command.spec.container && !inDocker.includes(job)) || job.hasHadStepContainers(),
    );
    const stores = new Map<number, Podman>(inPodman.map((job) => [job.unixUser.uid, podmanOf(engine, job)]));
    const own = process.getuid?.() ?? 0;
    if (!byJob && !stores.has(own))
      stores.set(own, (args, timeoutMs) => runAsAgent([...engine.command, ...args], timeoutMs));
    for (const [uid, podman] of stores) {
      const theirs = inPodman.filter(({ unixUser }) => unixUser.uid === uid);
      searches.push(() => podmanContainers(podman, theirs));
    }
  }
  const found = await mapLimited(searches, (search) => search(), 4);
  return found.flat().filter((container) => matches(container, selector));
}

function tooMany(found: readonly HostContainer[], rule: string): Error {
  const names = found.map(({ name, id }) => `${name} (${shortId(id)})`).join(", ");
  return new Error(`${plural(found.length, "container")} match, and ${rule}: ${names}`);
}

/** An engine sends TERM only to the first process, and a wrapper that dies of it would take the others with it. */
async function stopWithGrace({ name, member, init, stop }: HostContainer, graceMs: number): Promise<void> {
  if (member?.isSuspended())
    throw new Error(
      "its job is suspended, so it could not use its grace period; resume the job, or cancel it",
    );
  member?.createFile(stoppedMark(name), "", 0o600);
  const pids = init ? containedPids(init) : [];
  if (!init || pids.length === 0) return stop(Math.ceil(graceMs / SECOND_MS), graceMs + MINUTE_MS);
  const hasEnded = () => !isInit(init);
  const [, endedInTime] = await Promise.all([holdOpen(init, graceMs, pids), pollUntil(hasEnded, graceMs)]);
  if (!endedInTime) await stop(0, MINUTE_MS);
}

function stop(container: HostContainer, graceMs: number): Promise<ResultItem> {
  return stopWithGrace(container, graceMs).then(
    () => succeeded(container.name, "stopped"),
    (error) => failed(container.name, "failed", messageOf(error)),
  );
}

/** A job's container has no cgroup of its own for the engine to pause, so the agent pauses the job's. */
function commit(container: HostContainer, image: string, changes: readonly string[]): Promise<ResultItem> {
  const { name, job, member, state } = container;
  const target = job ? tenantImage(job.command.ref.tenant, image) : image;
  const saved = member
    ? member.whilePaused(() => container.commit(target, changes, false))
    : container.commit(target, changes, state !== "paused");
  return saved.then(
    (id) => succeeded(name, "committed", `${target} ${shortId(id)}`),
    (error) => failed(name, "failed", messageOf(error)),
  );
}

/** If a job has several members on this host, the first one's container is committed. */
function onlyOne(found: readonly HostContainer[], selector: ContainerSelector): HostContainer {
  const refOf = ({ job }: HostContainer) => job?.command.ref;
  const [first, ...more] = found.toSorted((a, b) => (refOf(a)?.member ?? 0) - (refOf(b)?.member ?? 0));
  if (!first)
    throw new Error(
      "no such container is running on this host; a job's container lasts only while the job runs",
    );
  if (more.some((other) => !("jobId" in selector) || refOf(other)?.tenant !== refOf(first)?.tenant))
    throw tooMany(found, "a commit takes one");
  return first;
}

export async function operateContainers(
  command: OperateCommand,
  operation: ContainerOperation,
  context: ContainerContext,
): Promise<ResultItem[]> {
  const selector = operation.container;
  const found = await find(command, selector, context);
  const running = found.filter(isRunning);
  switch (operation.kind) {
    case "find-containers":
      return found.map(({ id, name, state, image, command }) =>
        succeeded(name, state, `${shortId(id)} ${image} ${shorten(command, 500)}`),
      );
    case "stop-containers":
      if ("id" in selector && running.length > 1) throw tooMany(running, "an id must name one");
      return mapLimited(running, (container) => stop(container, operation.graceMs), 64);
    case "commit-container": {
      // A job's id names its own container here, since its steps may have any number.
      const named = running.filter(({ job }) => job || !("jobId" in selector));
      return [await commit(onlyOne(named, selector), operation.image, operation.changes)];
    }
  }
}
