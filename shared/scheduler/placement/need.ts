import { WHOLE_GPU_MILLI } from "../../allocation.ts";
import { sum } from "../../lists.ts";
import type { PlacementRequest, Resources } from "../../resources.ts";
import { modelFilter } from "./gpu-model.ts";
import type { Device, DeviceSort, Layout } from "./room.ts";

export interface DeviceNeed {
  sort: DeviceSort;
  count: number;
  /** Of each device. */
  milli: number;
  accepts(device: Device): boolean;
}

export interface Rules {
  strict: boolean;
  /** `alone` gets all of a host; `gang` keeps out all but the other members of its job. */
  whole: "no" | "alone" | "gang";
  labels: readonly (readonly [string, string])[];
  drivers: readonly string[];
}

/** One member's request, in the form that is quick to test against many rooms. */
export interface Need extends Rules {
  /** Needs with one key fit the same rooms. */
  key: string;
  resources: Resources;
  /** Whole GPUs; 0 for a share. */
  wholeGpus: number;
  /** A share of one GPU; 0 for whole ones. */
  shareMilli: number;
  devices: DeviceNeed[];
  allowsModel(model: string): boolean;
}

export const NO_RULES: Rules = { strict: false, whole: "no", labels: [], drivers: [] };

export function needOf(resources: Resources, rules: Rules = NO_RULES): Need {
  const { gpus, gpuModels, mig, phis } = resources;
  const allowed = modelFilter(gpuModels);
  const wholeGpus = Math.floor(gpus);
  const shareMilli = gpus < 1 ? Math.round(gpus * WHOLE_GPU_MILLI) : 0;
  const devices: DeviceNeed[] = [];
  if (gpus > 0) {
    const milli = shareMilli || WHOLE_GPU_MILLI;
    devices.push({ sort: "gpus", count: wholeGpus || 1, milli, accepts: ({ model }) => allowed(model) });
  }
  if (mig) {
    const profile = mig.profile?.toLowerCase().replace(/^mig[\s-]*/, "");
    const accepts = (device: Device) =>
      allowed(device.model) &&
      (profile === undefined || device.profile === profile) &&
      device.memoryBytes >= (mig.minMemoryBytes ?? 0);
    devices.push({ sort: "mig", count: mig.count, milli: WHOLE_GPU_MILLI, accepts });
  }
  if (phis > 0) devices.push({ sort: "phis", count: phis, milli: WHOLE_GPU_MILLI, accepts: () => true });
  const { strict, whole, labels, drivers } = rules;
  const key = JSON.stringify([resources, strict, whole, labels, drivers]);
  return {
    key,
    strict,
    whole,
    labels,
    drivers,
    resources,
    wholeGpus,
    shareMilli,
    devices,
    allowsModel: allowed,
  };
}

/** Members of one shape. */
export interface Part {
  need: Need;
  /** Their places among the job's members. */
  ranks: number[];
}

/** A whole request, in the same form. */
export interface Demand {
  /** Those that ask for whole cores come first, since threads can go wherever cores can. */
  parts: Part[];
  members: number;
  distinctHosts: boolean;
  /** Null allows any. */
  hosts: ReadonlySet<string> | null;
  excludeHosts: ReadonlySet<string>;
}

export function demandOf({ chunks, distinctHosts, constraints, drivers }: PlacementRequest): Demand {
  const members = sum(chunks, (chunk) => chunk.count);
  const owning = distinctHosts || members === 1 ? "alone" : "gang";
  const rules: Rules = {
    strict: constraints.numa === "strict",
    whole: constraints.wholeHost ? owning : "no",
    labels: Object.entries(constraints.labels),
    drivers,
  };
  const parts = new Map<string, Part>();
  let rank = 0;
  for (const { count, resources } of chunks) {
    const need = needOf(resources, rules);
    const part = parts.get(need.key) ?? { need, ranks: [] };
    parts.set(need.key, part);
    for (let n = 0; n < count; n++) part.ranks.push(rank++);
  }
  return {
    parts: [...parts.values()].sort((a, b) => hardestFirst(a.need.resources, b.need.resources)),
    members,
    distinctHosts,
    hosts: constraints.hosts.length > 0 ? new Set(constraints.hosts) : null,
    excludeHosts: new Set(constraints.excludeHosts),
  };
}

function hardestFirst(a: Resources, b: Resources): number {
  return (
    Number(b.cpuUnit === "core") - Number(a.cpuUnit === "core") ||
    Number(b.gpuModels.length > 0) - Number(a.gpuModels.length > 0) ||
    b.gpus - a.gpus ||
    b.cpus - a.cpus ||
    (b.memoryBytes ?? 0) - (a.memoryBytes ?? 0)
  );
}

export function allowsHost({ hosts, excludeHosts }: Demand, name: string): boolean {
  return (hosts?.has(name) ?? true) && !excludeHosts.has(name);
}

export function countsCores(need: Need, layout: Layout): boolean {
  return need.resources.cpuUnit === "core" || layout.policy.cpusAreCores;
}

/** Exact unless the host's cores differ in size, so it is for ranking only. */
export function threadsOn(need: Need, layout: Layout): number {
  return need.resources.cpus * (countsCores(need, layout) ? layout.threadsPerCore : 1);
}

export function ignoresDefaults(need: Need, layout: Layout): boolean {
  return need.whole !== "no" && layout.policy.wholeHostIgnoresDefaults;
}

/** The memory to set aside on such a host; 0 for none. */
export function memoryOn(need: Need, layout: Layout): number {
  return (
    need.resources.memoryBytes ??
    (ignoresDefaults(need, layout) ? 0 : (layout.policy.defaultMemoryBytes ?? 0))
  );
}

/** Rounded up to whole pages. */
export function hugepagesOn(need: Need, layout: Layout): number {
  const { pageBytes, policy } = layout;
  // One config serves a fleet, so its default must not shut every job out of a host with no hugepages.
  const usual = ignoresDefaults(need, layout) || pageBytes === 0 ? 0 : policy.defaultHugepageBytes;
  const bytes = need.resources.hugepageBytes ?? usual;
  return bytes === 0 || pageBytes === 0 ? bytes : Math.ceil(bytes / pageBytes) * pageBytes;
}

/** The limit on swap; null for none. */
export function swapOn(need: Need, layout: Layout): number | null {
  return need.resources.swapBytes ?? (ignoresDefaults(need, layout) ? null : layout.policy.defaultSwapBytes);
}

export function scheduledSwapOn(need: Need, layout: Layout): number {
  return layout.policy.scheduleSwap ? (swapOn(need, layout) ?? 0) : 0;
}
