import { cached, compareText } from "../../lists.ts";
import { fits } from "../placement/fit.ts";
import type { HostIndex } from "../placement/host-index.ts";
import type { PoolHosts } from "../placement/pool-hosts.ts";
import type { JobRequest } from "../placement/request.ts";
import { leastAmounts } from "../quotas/amounts.ts";

/** What a request means for the pool as a whole. */
export interface Footprint {
  /** The part of the open hosts' CPUs, memory or GPUs that it takes, whichever is largest. */
  width: number;
  /** Requests of one kind can use the same hosts, and either all need devices or none does. */
  kind: string;
}

function totalsOf(hostIndex: HostIndex) {
  const totals = { threads: 0, memoryBytes: 0, gpuMilli: 0 };
  for (const { free, hosts } of hostIndex.groups()) {
    totals.threads += free.threads * hosts.length;
    totals.memoryBytes += free.memoryBytes * hosts.length;
    totals.gpuMilli += free.gpuMilli * hosts.length;
  }
  return totals;
}

function measurerOf({ ifEmpty }: PoolHosts) {
  const groups = [...ifEmpty.groups()].sort((a, b) => compareText(a.key, b.key));
  const empty = groups.map(({ free }) => free);
  const all = totalsOf(ifEmpty);
  const partOf = (amount: number, total: number) => (total > 0 ? Math.min(1, amount / total) : 0);
  const measure = (request: JobRequest): Footprint => {
    const { memberGroups, hosts, reservation } = request;
    const { cpus, memoryBytes, gpuMilli } = leastAmounts(request, empty);
    const suited = empty.map((free) => Number(memberGroups.some(({ member }) => fits(free, member))));
    const hasDevices = memberGroups.some(({ member }) => member.devices.length > 0);
    return {
      width: Math.max(
        partOf(cpus, all.threads),
        partOf(memoryBytes, all.memoryBytes),
        partOf(gpuMilli, all.gpuMilli),
      ),
      kind: JSON.stringify([suited.join(""), hasDevices, hosts && [...hosts], reservation]),
    };
  };
  return { version: ifEmpty.version, measure, known: new WeakMap<JobRequest, Footprint>() };
}

const measurers = new WeakMap<PoolHosts, ReturnType<typeof measurerOf>>();

function measurerFor(hosts: PoolHosts) {
  let measurer = measurers.get(hosts);
  if (measurer?.version !== hosts.ifEmpty.version) {
    measurer = measurerOf(hosts);
    measurers.set(hosts, measurer);
  }
  return measurer;
}

export function footprintOf(hosts: PoolHosts, request: JobRequest): Footprint {
  const { measure, known } = measurerFor(hosts);
  return cached(known, request, () => measure(request));
}
