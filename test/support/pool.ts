import { HostOffer } from "../../shared/host-offer.ts";
import { Chunk, Constraints } from "../../shared/resources.ts";
import { createPoolModel } from "../../shared/scheduler/placement/pool-model.ts";
import { GiB } from "../../shared/units.ts";

/** An offer from a short sketch. A node's `cores` is a count, or the thread count of each core. */
export function offer({
  nodes = [{}],
  smt = 1,
  gpus = [],
  phis = [],
  swapBytes = 0,
  pageBytes = 0,
  ...rest
} = {}) {
  const cpus = [];
  let core = 0;
  const described = nodes.map(({ id, cores = 4, gib = 16, hugepageBytes = 0, distances = {} }, at) => {
    const node = id ?? at;
    for (const size of Array.isArray(cores) ? cores : Array(cores).fill(smt)) {
      for (let n = 0; n < size; n++) cpus.push({ id: cpus.length, core, socket: 0, node });
      core++;
    }
    return { id: node, memoryBytes: gib * GiB, hugepageBytes, distances };
  });
  const cards = gpus.map((gpu, minor) => ({
    uuid: `GPU-${minor}`,
    minor,
    model: "Tesla T4",
    memoryBytes: null,
    ...gpu,
  }));
  const topology = { cpus, nodes: described, gpus: cards, phis, swapBytes, hugepageSizeBytes: pageBytes };
  return HostOffer.parse({ topology, ...rest });
}

export function slice(uuid, profile, gib) {
  return { uuid, profile, memoryBytes: gib * GiB, gpuInstance: 1, computeInstance: 0 };
}

/** A request from one member's resources, or from `chunks` of [count, resources]. */
export function request({
  chunks,
  nodes,
  drivers = [],
  timeLimitMs = null,
  constraints = {},
  ...resources
} = {}) {
  return {
    chunks: (chunks ?? [[nodes ?? 1, resources]]).map(([count, each]) =>
      Chunk.parse({ count, resources: each }),
    ),
    distinctHosts: nodes !== undefined,
    constraints: Constraints.parse(constraints),
    drivers,
    timeLimitMs,
  };
}

/** Drives a pool model as the pool pass does. */
export class TestPool {
  now = 0;
  ledgers = new Map();
  pending = new Map();
  serial = 0;

  constructor(offers = {}, options = {}) {
    this.model = createPoolModel({ policy: "default", shares: {}, memory: null, ...options });
    for (const [name, host] of Object.entries(offers)) {
      this.model.setHost(name, host, null);
      this.ledgers.set(name, []);
    }
  }

  submit(key, { tenant = "a", priority = 0, count = 1, ...asked } = {}) {
    const entry = {
      key,
      tenant,
      priority,
      count,
      submittedAt: this.now + ++this.serial / 1e6,
      request: request(asked),
    };
    this.pending.set(key, entry);
    this.model.enqueue(entry);
    return this;
  }

  cancel(key) {
    this.pending.delete(key);
    this.model.dequeue(key);
  }

  setHolds(host, holds) {
    this.ledgers.set(host, holds);
    this.model.setHolds(host, holds);
  }

  /** Plans, commits the plan, and returns its starts. */
  pass(limit = 1000) {
    const { starts } = this.model.plan(this.now, limit);
    for (const { key, members } of starts) {
      const entry = { ...this.pending.get(key) };
      const { timeLimitMs } = entry.request;
      const endsAt = timeLimitMs === null ? null : this.now + timeLimitMs;
      for (const { host, allocation } of members) {
        const hold = { id: `${key}/${++this.serial}`, tenant: entry.tenant, allocation, endsAt };
        this.setHolds(host, [...this.ledgers.get(host), hold]);
      }
      if (--entry.count === 0) this.cancel(key);
      else {
        this.pending.set(key, entry);
        this.model.enqueue(entry);
      }
    }
    return starts;
  }

  started(limit) {
    return this.pass(limit).map(({ key }) => key);
  }

  /** Starts one job and returns its members, or withdraws it and returns why it cannot start. */
  place(asked, key = `job-${this.serial}`) {
    const start = this.submit(key, asked)
      .pass()
      .find((it) => it.key === key);
    if (start)
      return { key, members: start.members, host: start.members[0].host, ...start.members[0].allocation };
    const [{ reason, never }] = this.model.waiting(this.now);
    this.cancel(key);
    return { reason, never };
  }

  end(key) {
    const others = (holds) => holds.filter(({ id }) => !id.startsWith(`${key}/`));
    for (const [host, holds] of this.ledgers)
      if (others(holds).length < holds.length) this.setHolds(host, others(holds));
  }
}
