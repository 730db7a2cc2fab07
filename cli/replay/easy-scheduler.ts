// First come, first served with EASY backfill (Lifka, 1995). It is the yardstick, so it uses nothing of `decide`.
import TinyQueue from "tinyqueue";
import { cached, firstPassing } from "../../shared/lists.ts";
import { DAY_MS } from "../../shared/units.ts";
import type { Amounts, Site } from "./history.ts";
import type { Part, Shape, ShapedJob } from "./shapes.ts";
import type { Scheduler } from "./timeline.ts";

/** As in Slurm, a job with no time limit is planned for as if it ran for a year. */
const NO_LIMIT_MS = 365 * DAY_MS;

/** The amounts are what is free now. */
interface Host extends Amounts {
  /** What will be free when the first waiting job starts, after it has taken its part. */
  later: Amounts;
  /** The latest placement that put a member here, whether or not it started. */
  takenBy: Placement | null;
}

interface Waiter {
  position: number;
  shape: Shape;
  limitMs: number;
}

type Placement = { host: Host; part: Part }[];

interface Running {
  dueAt: number;
  placement: Placement;
}

function holds(free: Amounts, part: Amounts): boolean {
  return free.cpus >= part.cpus && free.gpus >= part.gpus && free.memoryBytes >= part.memoryBytes;
}

function add(free: Amounts, part: Amounts, times: number): void {
  free.cpus += times * part.cpus;
  free.gpus += times * part.gpus;
  free.memoryBytes += times * part.memoryBytes;
}

function fullestFirst(a: Host, b: Host): number {
  return a.gpus - b.gpus || a.cpus - b.cpus;
}

/** Each member takes the fullest host that has room for it. The largest members choose first. */
function place(
  hosts: readonly Host[],
  shape: Shape,
  hasRoom: (host: Host, part: Part) => boolean,
): Placement | null {
  const placement: Placement = [];
  for (const part of shape) {
    if (hosts.length < placement.length + part.count) return null;
    const roomy = hosts.filter((host) => hasRoom(host, part) && host.takenBy !== placement);
    if (roomy.length < part.count) return null;
    for (const host of roomy.sort(fullestFirst).slice(0, part.count)) {
      host.takenBy = placement;
      placement.push({ host, part });
    }
  }
  return placement;
}

export class EasyScheduler implements Scheduler {
  private readonly hosts: Host[];
  /** Oldest first. If one job of a shape has no room, none has, so a long queue is not walked at each pass. */
  private readonly waiting = new Map<Shape, Waiter[]>();
  /** The first that is due to end comes first. */
  private readonly running: Running[] = [];
  private readonly runningByJob = new Map<number, Running>();

  constructor(
    private readonly jobs: readonly Pick<ShapedJob, "shape" | "timeLimitMs">[],
    { hosts, cpus, gpus, memoryBytes }: Site,
  ) {
    this.hosts = Array.from({ length: hosts }, () => ({
      cpus,
      gpus,
      memoryBytes,
      later: { cpus, gpus, memoryBytes },
      takenBy: null,
    }));
  }

  submit(position: number): void {
    const { shape = [], timeLimitMs } = this.jobs[position] ?? {};
    cached(this.waiting, shape, () => []).push({ position, shape, limitMs: timeLimitMs ?? NO_LIMIT_MS });
  }

  end(position: number): void {
    const job = this.runningByJob.get(position);
    if (!job) return;
    for (const { host, part } of job.placement) add(host, part, 1);
    this.running.splice(this.running.indexOf(job), 1);
    this.runningByJob.delete(position);
  }

  private start(waiter: Waiter, placement: Placement, now: number): void {
    const { position, shape, limitMs } = waiter;
    const queue = this.waiting.get(shape) ?? [];
    queue.splice(queue.indexOf(waiter), 1);
    if (queue.length === 0) this.waiting.delete(shape);
    for (const { host, part } of placement) add(host, part, -1);
    const job = { dueAt: now + limitMs, placement };
    const at = firstPassing(this.running.length, (n) => (this.running[n]?.dueAt ?? 0) > job.dueAt);
    this.running.splice(at, 0, job);
    this.runningByJob.set(position, job);
  }

  /** Finds when the shape will have room if every job runs to its limit, and sets each host's `later`. */
  private reserve(shape: Shape): number {
    for (const host of this.hosts) {
      host.later.cpus = host.cpus;
      host.later.gpus = host.gpus;
      host.later.memoryBytes = host.memoryBytes;
    }
    // A host that holds one part holds every later one, so counting hosts is enough.
    let members = 0;
    const needs = shape.map((part) => {
      members += part.count;
      return { part, hostsShort: members - this.hosts.filter((host) => holds(host, part)).length };
    });
    let at = -Infinity;
    for (const { dueAt, placement } of this.running) {
      if (dueAt > at && needs.every(({ hostsShort }) => hostsShort <= 0)) break;
      at = dueAt;
      for (const { host, part } of placement) {
        for (const need of needs) need.hostsShort += Number(holds(host.later, need.part));
        add(host.later, part, 1);
        for (const need of needs) need.hostsShort -= Number(holds(host.later, need.part));
      }
    }
    const reserved = place(this.hosts, shape, (host, part) => holds(host.later, part));
    for (const { host, part } of reserved ?? []) add(host.later, part, -1);
    return at;
  }

  pass(now: number): number[] {
    const firsts = [...this.waiting.values()].flatMap((queue) => queue[0] ?? []);
    const turns = new TinyQueue(firsts, (a, b) => a.position - b.position);
    const open = this.hosts.filter((host) => host.cpus > 0 || host.gpus > 0);
    const started: number[] = [];
    let blocked: Shape | undefined;
    let reservedAt: number | undefined;
    for (let waiter = turns.pop(); waiter; waiter = turns.pop()) {
      const { position, shape, limitMs } = waiter;
      let placement = place(open, shape, holds);
      if (!placement) {
        blocked ??= shape;
        continue;
      }
      if (blocked) reservedAt ??= this.reserve(blocked);
      const gapMs = (reservedAt ?? Infinity) - now;
      if (limitMs > gapMs) {
        placement = place(open, shape, (host, part) => holds(host, part) && holds(host.later, part));
        for (const { host, part } of placement ?? []) add(host.later, part, -1);
      }
      const next = this.waiting
        .get(shape)
        ?.find((other) => other.position > position && (placement !== null || other.limitMs <= gapMs));
      if (next) turns.push(next);
      if (!placement) continue;
      this.start(waiter, placement, now);
      started.push(position);
    }
    return started;
  }
}
