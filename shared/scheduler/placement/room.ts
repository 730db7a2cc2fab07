import { WHOLE_GPU_MILLI } from "../../allocation.ts";
import type { HostPolicy } from "../../host-offer.ts";

/** The `node` of a device that is as near to one CPU as to any other. */
export const ANY_NODE = -1;

/** A GPU, MIG device or Phi card with some of it free. */
export interface Device {
  /** Its place in the host's list of its sort. */
  index: number;
  /** A place in `Room.nodes`, or ANY_NODE. */
  node: number;
  model: string;
  profile: string | null;
  memoryBytes: number;
  freeMilli: number;
}

export const DEVICE_SORTS = ["gpus", "mig", "phis"] as const;
export type DeviceSort = (typeof DEVICE_SORTS)[number];

export interface NodeLayout {
  id: number;
  hasCpus: boolean;
  hasMemory: boolean;
  /** It has memory and no CPUs, or is a GPU's memory, and so is in every job's `mems`. */
  sharedByAll: boolean;
  /** To each node, by its place in the list. */
  distances: number[];
  /** Where a job on this node's CPUs gets local memory: here, or the nearest node that has any. */
  memoryNode: number;
}

/** What does not change as jobs come and go. Hosts that are alike have one `key`. */
export interface Layout {
  key: string;
  policy: HostPolicy;
  labels: Readonly<Record<string, string>>;
  drivers: readonly string[];
  nodes: NodeLayout[];
  threads: number;
  threadsPerCore: number;
  memoryBytes: number;
  gpuMilli: number;
  pageBytes: number;
}

export interface NodeRoom {
  threads: number;
  /** The thread count of each wholly free core, smallest first. */
  cores: readonly number[];
  memoryBytes: number;
  hugepageBytes: number;
  jobs: number;
}

export interface RoomParts extends Record<DeviceSort, readonly Device[]> {
  layout: Layout;
  nodes: readonly NodeRoom[];
  swapBytes: number;
  jobs: number;
  /** Who has the whole host: nobody, the gang being placed, whose members may share it, or a job. */
  owner: "nobody" | "gang" | "job";
}

/** What is free on a host, in amounts. Every decision is made on rooms; CPU ids are named afterwards. */
export interface Room extends RoomParts {
  threads: number;
  cores: number;
  memoryBytes: number;
  hugepageBytes: number;
  gpuMilli: number;
  wholeGpus: number;
  largestShareMilli: number;
}

export function makeRoom({ layout, nodes, gpus, mig, phis, swapBytes, jobs, owner }: RoomParts): Room {
  const room: Room = {
    layout,
    nodes,
    gpus,
    mig,
    phis,
    swapBytes,
    jobs,
    owner,
    threads: 0,
    cores: 0,
    memoryBytes: 0,
    hugepageBytes: 0,
    gpuMilli: 0,
    wholeGpus: 0,
    largestShareMilli: 0,
  };
  for (const node of nodes) {
    room.threads += node.threads;
    room.cores += node.cores.length;
    room.memoryBytes += node.memoryBytes;
    room.hugepageBytes += node.hugepageBytes;
  }
  for (const { freeMilli } of gpus) {
    room.gpuMilli += freeMilli;
    room.largestShareMilli = Math.max(room.largestShareMilli, freeMilli);
    if (freeMilli === WHOLE_GPU_MILLI) room.wholeGpus++;
  }
  return room;
}

/** Devices with one key can stand in for each other. */
export function deviceKey({ node, model, profile, memoryBytes, freeMilli }: Device): string {
  return `${freeMilli}:${node}:${model}:${profile}:${memoryBytes}`;
}

/** Rooms with one key fit the same jobs. */
export function roomKey(room: Room): string {
  const nodes = room.nodes.map(
    (node) => `${node.threads}:${node.memoryBytes}:${node.hugepageBytes}:${node.cores}`,
  );
  const devices = DEVICE_SORTS.map((sort) => room[sort].map(deviceKey).sort());
  return `${room.layout.key}|${room.jobs}|${room.owner}|${room.swapBytes}|${nodes.join(";")}|${devices.join(";")}`;
}

/** Devices with what is free of each changed, less those with nothing left. */
export function withFree(devices: readonly Device[], free: (device: Device) => number): Device[] {
  const left: Device[] = [];
  for (const device of devices) {
    const freeMilli = free(device);
    if (freeMilli > 0) left.push(freeMilli === device.freeMilli ? device : { ...device, freeMilli });
  }
  return left;
}

/** As many of the cores as that many threads can hold. */
export function coresWithin(cores: readonly number[], threads: number): readonly number[] {
  let left = threads;
  return cores.filter((size) => {
    left -= size;
    return left >= 0;
  });
}

/** What is free in both of two states of one host. */
export function overlap(a: Room, b: Room): Room {
  const both = (sort: DeviceSort) =>
    withFree(a[sort], ({ index, freeMilli }) =>
      Math.min(freeMilli, b[sort].find((other) => other.index === index)?.freeMilli ?? 0),
    );
  const nodes = a.nodes.map((node, at) => {
    const other = b.nodes[at] ?? node;
    const threads = Math.min(node.threads, other.threads);
    return {
      threads,
      cores: coresWithin(node.cores.slice(0, other.cores.length), threads),
      memoryBytes: Math.min(node.memoryBytes, other.memoryBytes),
      hugepageBytes: Math.min(node.hugepageBytes, other.hugepageBytes),
      jobs: node.jobs,
    };
  });
  return makeRoom({
    layout: a.layout,
    nodes,
    gpus: both("gpus"),
    mig: both("mig"),
    phis: both("phis"),
    swapBytes: Math.min(a.swapBytes, b.swapBytes),
    jobs: Math.max(a.jobs, b.jobs),
    owner: a.owner === "nobody" && b.owner === "nobody" ? "nobody" : "job",
  });
}
