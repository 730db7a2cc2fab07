import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { noticeOf, numberNextNotice, takeInReport } from "../../functions/burst/capacity-notices.ts";
import { nominalOffer } from "../../functions/burst/offers.ts";
import { planInstances } from "../../functions/burst/plan-instances.ts";
import { groupBy } from "../../shared/batches.ts";
import { resourceClass } from "../../shared/scheduler/placement/resource-class.ts";
import { formatDuration, HOUR_MS, MINUTE_MS, MiB, SECOND_MS } from "../../shared/units.ts";
import { BurstSettings } from "../../store/burst-records.ts";
import { adoptSettings, countedInstances } from "../../store/instance-groups.ts";
import { TestPool } from "../support/pool.ts";
import { dataDir } from "../support/requires.ts";

const BOOT_MS = 3 * MINUTE_MS;
const HAND_ON_AFTER_MS = MINUTE_MS;
/** The share of its nominal memory that an instance offers. */
const REAL_MEMORY = 0.97;

const table = (name) => parse(readFileSync(join(dataDir, "gpu-trace", name)), { columns: true, cast: true });

function jobOf(pod) {
  const began = pod.scheduled_time === "" ? pod.creation_time : pod.scheduled_time;
  return {
    key: pod.name,
    at: pod.creation_time * SECOND_MS,
    runMs: Math.max(1, pod.deletion_time - began) * SECOND_MS,
    asked: {
      cpus: Math.ceil(pod.cpu_milli / 1000),
      memoryBytes: pod.memory_mib * MiB || null,
      gpus: (pod.num_gpu * pod.gpu_milli) / 1000,
    },
  };
}

/** The trace's commonest node with that many GPUs. */
function shapeWith(nodes, gpus) {
  const kinds = groupBy(
    nodes.filter((node) => node.gpu === gpus),
    (node) => `${node.cpu_milli} ${node.memory_mib} ${node.model}`,
  );
  const [node] = [...kinds.values()].sort((a, b) => b.length - a.length)[0];
  const size = { cpus: node.cpu_milli / 1000, memoryBytes: node.memory_mib * MiB };
  return { ...size, gpus, gpuModel: node.model, threadsPerCore: 1, labels: {}, drivers: [] };
}

function peakGpus(jobs) {
  const steps = jobs.flatMap(({ at, runMs, asked }) => [
    [at, asked.gpus],
    [at + runMs, -asked.gpus],
  ]);
  let [held, peak] = [0, 0];
  for (const [, change] of steps.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    held += change;
    peak = Math.max(peak, held);
  }
  return peak;
}

/** A bursting pool's pass and its provider, without the table and the bus. */
class Cloud {
  pool = new TestPool();
  cloud = { groups: [] };
  hosts = new Map();
  used = { launches: 0, hours: 0, gpuHours: 0, peak: 0 };

  constructor(settings) {
    this.settings = settings;
    adoptSettings(this.cloud, settings);
  }

  /** Returns the jobs that it cannot serve. */
  tick(now, poolSince) {
    const { pool, cloud, hosts, settings } = this;
    for (const [name, host] of hosts) {
      if (!host.offer && now >= host.launchedAt + BOOT_MS) this.boot(name, host);
      host.busy = pool.ledgers.get(name)?.length > 0;
    }
    const jobs = [...pool.pending.values()].map((entry) => {
      entry.resourceClass ??= resourceClass(entry.request);
      return { ...entry, poolSince: poolSince.get(entry.key) };
    });
    const { moves, forecast } = planInstances(cloud, { settings, hosts, jobs, now, ticked: true });
    for (const [name, move] of moves) {
      const host = hosts.get(name);
      Object.assign(host, { drainedAt: move === "undrain" ? null : now, retired: move === "retire" });
      pool.setHost(name, host.offer, move === "undrain" ? null : "drained");
    }
    for (const group of cloud.groups.filter((each) => countedInstances(each) > 0)) this.provide(group, now);
    this.used.peak = Math.max(this.used.peak, hosts.size);
    return forecast.unserved;
  }

  get settled() {
    return [...this.hosts.keys()].every((name) => this.pool.ledgers.get(name)?.length > 0);
  }

  boot(name, host) {
    host.offer = nominalOffer({
      ...host.shape,
      memoryBytes: Math.floor(host.shape.memoryBytes * REAL_MEMORY),
    });
    this.pool.setHost(name, host.offer, null);
    this.pool.ledgers.set(name, []);
  }

  provide(group, now) {
    const { hosts, used } = this;
    for (const instance of group.instances) instance.released = hosts.get(instance.host).retired;
    numberNextNotice(group);
    const { release, instances: wanted, shape, sequence } = noticeOf("cloud", "bench", group);
    for (const name of release) {
      const hours = (now - hosts.get(name).launchedAt) / HOUR_MS;
      used.hours += hours;
      used.gpuHours += hours * shape.gpus;
      hosts.delete(name);
      this.pool.removeHost(name);
      this.pool.ledgers.delete(name);
    }
    const instances = group.instances.flatMap(({ host }) => (hosts.has(host) ? host : []));
    while (instances.length < wanted) {
      instances.push(`i-${used.launches++}`);
      const blank = { offer: null, idleSince: null, drainedAt: null, retired: false, evicted: false };
      hosts.set(instances.at(-1), { ...blank, shape, launchedAt: now });
    }
    takeInReport(
      this.cloud,
      this.settings,
      { group: group.group, sequence, instances, unavailable: null },
      new Set(),
      now,
    );
  }
}

function replay(jobs, offers, settings) {
  const own = new TestPool(offers);
  const cloud = settings && new Cloud(settings);
  const pools = cloud ? [own, cloud.pool] : [own];
  const byKey = new Map(jobs.map((job) => [job.key, job]));
  const poolSince = new Map();
  const waits = [];
  const changed = new Set();
  let [running, arrived, now, tickAt] = [[], 0, 0, Infinity];

  const enter = (pool, key) => {
    pool.now = byKey.get(key).at;
    pool.submit(key, byKey.get(key).asked);
    poolSince.set(key, now);
    changed.add(pool);
  };
  const place = (pool) => {
    pool.now = now;
    for (const { key, members } of changed.delete(pool) && pool.pending.size > 0 ? pool.pass() : []) {
      waits.push(now - byKey.get(key).at);
      running.push({ key, pool, host: members[0].host, endsAt: now + byKey.get(key).runMs });
    }
  };
  const handOn = (from, to, keys) => {
    for (const key of keys.filter((each) => now - poolSince.get(each) >= HAND_ON_AFTER_MS)) {
      from.cancel(key);
      enter(to, key);
    }
    place(to);
  };

  for (;;) {
    now = Math.min(jobs[arrived]?.at ?? Infinity, tickAt, ...running.map(({ endsAt }) => endsAt));
    if (now === Infinity) return { waits: waits.sort((a, b) => a - b), used: cloud?.used };
    for (const { key, pool, host } of running.filter(({ endsAt }) => endsAt <= now)) {
      pool.end(key);
      changed.add(pool);
      if (pool !== own) cloud.hosts.get(host).idleSince = now;
    }
    running = running.filter(({ endsAt }) => endsAt > now);
    while (jobs[arrived]?.at <= now) enter(own, jobs[arrived++].key);
    for (const pool of pools) place(pool);
    if (!cloud) continue;
    if (now === tickAt) {
      handOn(own, cloud.pool, [...own.pending.keys()]);
      if (!cloud.settled) changed.add(cloud.pool);
      const unserved = cloud.tick(now, poolSince);
      place(cloud.pool);
      handOn(
        cloud.pool,
        own,
        [...unserved].filter((key) => cloud.pool.pending.has(key)),
      );
    }
    // Ticks that could change nothing are skipped.
    const quiet = cloud.settled && pools.every(({ pending }) => pending.size === 0);
    tickAt = quiet ? Infinity : (Math.floor(now / MINUTE_MS) + 1) * MINUTE_MS;
  }
}

function rowOf({ waits, used }) {
  const time = (ms) => formatDuration(Math.round(ms / SECOND_MS) * SECOND_MS);
  const at = (share) => time(waits[Math.ceil(waits.length * share) - 1]);
  return {
    jobs: waits.length,
    "mean wait": time(waits.reduce((total, wait) => total + wait, 0) / waits.length),
    median: at(0.5),
    p95: at(0.95),
    longest: at(1),
    "instance-hours": Math.round(used?.hours ?? 0),
    "GPU-hours": Math.round(used?.gpuHours ?? 0),
    launches: used?.launches ?? 0,
    peak: used?.peak ?? 0,
  };
}

export default async function burst() {
  if (!existsSync(dataDir)) return console.log(`skipped: no public data in ${dataDir}`);
  const nodes = table("openb_node_list_gpu_node.csv");
  const [small, large] = [shapeWith(nodes, 2), shapeWith(nodes, 8)];
  const all = table("openb_pod_list_default.csv").map(jobOf);
  const fits = ({ asked }) => asked.cpus <= large.cpus && asked.memoryBytes <= large.memoryBytes;
  const jobs = all.filter(fits).sort((a, b) => a.at - b.at);
  const peak = peakGpus(jobs);
  const count = Math.round((peak * 0.6) / large.gpus);
  const offers = Object.fromEntries(
    Array.from({ length: count }, (_, n) => [`own-${n}`, nominalOffer(large)]),
  );
  console.log(
    `${jobs.length} jobs that would hold up to ${Math.round(peak)} GPUs at once, on ${count} hosts of ${large.gpus} GPUs`,
    `(${all.length - jobs.length} that fit no such host are left out).`,
    `Instances have ${small.gpus} or ${large.gpus} GPUs and boot in ${formatDuration(BOOT_MS)}.`,
  );

  const types = [small, large].map((shape) => ({
    group: `gpus-${shape.gpus}`,
    shape,
    hourlyCost: shape.gpus,
  }));
  const bursting = (rules) =>
    rowOf(
      replay(jobs, offers, BurstSettings.parse({ provider: "bench", sender: "{host}", types, ...rules })),
    );
  const show = (name, row) =>
    console.log(
      `${name}: ${Object.entries(row)
        .map((pair) => pair.join(" "))
        .join(", ")}`,
    );
  show("cap 100", bursting({ maxInstances: 100 }));
  show("cap 100, after 30m", bursting({ maxInstances: 100, afterMs: 30 * MINUTE_MS }));
  show("cap 3", bursting({ maxInstances: 3 }));
  show("no bursting", rowOf(replay(jobs, offers, null)));
}
