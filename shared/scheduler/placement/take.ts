import { sum } from "../../lists.ts";
import { fits, freeCpus, freeOn, type NodeSet, serves, workingNodes } from "./fit.ts";
import { countsCores, hugepagesOn, ignoresDefaults, memoryOn, type Need, swapOn } from "./need.ts";
import { chooseNodes, fittingNodes } from "./numa.ts";
import {
  coresWithin,
  type Device,
  type DeviceSort,
  deviceKey,
  makeRoom,
  type NodeRoom,
  type Room,
  withFree,
} from "./room.ts";

export interface NodeTake {
  /** A place in `Room.nodes`. */
  at: number;
  /** Cores or threads, as `Take.cores` says. */
  cpus: number;
  memoryBytes: number;
  hugepageBytes: number;
}

type Amount = Exclude<keyof NodeTake, "at">;

/** The amounts and devices that one member takes from one room. */
export interface Take {
  need: Need;
  cores: boolean;
  nodes: NodeTake[];
  devices: { sort: DeviceSort; index: number; milli: number }[];
  swapBytes: number | null;
}

/** Splits an amount as evenly as the limits allow, in whole steps. */
function spread(amount: number, limits: readonly number[], step = 1): number[] {
  if (limits.length === 1) return [Math.min(amount, limits[0] ?? 0)];
  const parts = limits.map(() => 0);
  let left = amount;
  const tightestFirst = [...limits.entries()].sort((a, b) => a[1] - b[1]);
  for (const [done, [at, limit]] of tightestFirst.entries()) {
    const part = Math.min(limit, left, Math.ceil(left / (limits.length - done) / step) * step);
    parts[at] = part;
    left -= part;
  }
  return parts;
}

function nodeTakes(room: Room, need: Need, nodes: NodeSet, kept: readonly NodeTake[]): NodeTake[] {
  const { layout } = room;
  const alone = need.whole === "alone";
  const working = workingNodes(need, nodes);
  const split = (field: Amount, amount: number, free: (node: NodeRoom) => number, step = 1) => {
    const limits = nodes.map((at) =>
      field === "cpus" && !working.includes(at) ? 0 : freeOn(room, [at], free),
    );
    const had = nodes.map((at, n) => Math.min(limits[n] ?? 0, kept.find((it) => it.at === at)?.[field] ?? 0));
    const staying = spread(amount, had, step);
    const more = limits.map((limit, n) => limit - (staying[n] ?? 0));
    return spread(amount - sum(staying, Number), more, step).map((part, n) => part + (staying[n] ?? 0));
  };
  const all = Number.MAX_SAFE_INTEGER;
  const orAll = (field: "memoryBytes" | "hugepageBytes", amount: number) =>
    alone && need.resources[field] === null && ignoresDefaults(need, layout) ? all : amount;
  const cpus = split("cpus", alone ? all : need.resources.cpus, (node) => freeCpus(node, need, layout));
  const memory = split(
    "memoryBytes",
    orAll("memoryBytes", memoryOn(need, layout)),
    (node) => node.memoryBytes,
  );
  const pages = split(
    "hugepageBytes",
    orAll("hugepageBytes", hugepagesOn(need, layout)),
    (node) => node.hugepageBytes,
    layout.pageBytes || 1,
  );
  return nodes.map((at, n) => ({
    at,
    cpus: cpus[n] ?? 0,
    memoryBytes: memory[n] ?? 0,
    hugepageBytes: pages[n] ?? 0,
  }));
}

/**
 * Takes the need from nodes that hold it, and the first devices in the room's order that serve it.
 * The amounts in `kept` stay on their nodes as far as they can.
 */
export function takeOn(room: Room, need: Need, nodes: NodeSet, kept: readonly NodeTake[] = []): Take {
  const cores = countsCores(need, room.layout);
  const devices = need.devices.flatMap((want) =>
    room[want.sort]
      .filter((device) => serves(device, want, workingNodes(need, nodes)))
      .slice(0, want.count)
      .map(({ index }) => ({ sort: want.sort, index, milli: want.milli })),
  );
  const used = need.whole === "alone" && !need.strict ? [...room.nodes.keys()] : nodes;
  return {
    need,
    cores,
    nodes: nodeTakes(room, need, used, kept),
    devices,
    swapBytes: swapOn(need, room.layout),
  };
}

/** The best take for a need that fits the room. A share goes on one of `gpus`. */
export function takeFrom(room: Room, need: Need, gpus: readonly Device[] = room.gpus): Take {
  const narrowed = gpus === room.gpus ? room : { ...room, gpus };
  return takeOn(narrowed, need, chooseNodes(narrowed, need));
}

function rotations(devices: readonly Device[]): (readonly Device[])[] {
  const sorts = [...new Set(devices.map(deviceKey))];
  if (sorts.length <= 1) return [devices];
  const first = sorts.map((key) =>
    devices.toSorted((a, b) => Number(deviceKey(b) === key) - Number(deviceKey(a) === key)),
  );
  return sorts.length === 2 ? first : [...first, ...first.map((order) => order.toReversed())];
}

function smallestCores(room: Room, need: Need): NodeTake[] {
  const cores = room.nodes.flatMap((node, at) => node.cores.map((size) => ({ at, size })));
  const chosen = cores.sort((a, b) => a.size - b.size).slice(0, need.resources.cpus);
  return room.nodes.map((_, at) => ({
    at,
    cpus: sum(chosen, (core) => Number(core.at === at)),
    memoryBytes: 0,
    hugepageBytes: 0,
  }));
}

/** The takes that leave different things for other members: each node, and each sort of device first and last. */
export function* everyTake(room: Room, need: Need): Generator<Take> {
  if (!fits(room, need)) return;
  const orders = (sort: DeviceSort) =>
    need.devices.some((want) => want.sort === sort) ? rotations(room[sort]) : [room[sort]];
  const places = (need.strict ? fittingNodes(room, need) : [chooseNodes(room, need)]).map((nodes) => ({
    nodes,
    kept: [] as NodeTake[],
  }));
  // The devices and cores that leave most for other members may lie on any node.
  if (!need.strict && room.nodes.length > 1 && (need.devices.length > 0 || countsCores(need, room.layout)))
    places.push({ nodes: [...room.nodes.keys()], kept: smallestCores(room, need) });
  for (const { nodes, kept } of places)
    for (const gpus of orders("gpus"))
      for (const mig of orders("mig"))
        for (const phis of orders("phis")) yield takeOn({ ...room, gpus, mig, phis }, need, nodes, kept);
}

function nodeAfter(node: NodeRoom, taken: NodeTake, cores: boolean): NodeRoom {
  const threads = node.threads - (cores ? sum(node.cores.slice(0, taken.cpus), (size) => size) : taken.cpus);
  return {
    threads,
    cores: cores ? node.cores.slice(taken.cpus) : coresWithin(node.cores, threads),
    memoryBytes: node.memoryBytes - taken.memoryBytes,
    hugepageBytes: node.hugepageBytes - taken.hugepageBytes,
    jobs: node.jobs + 1,
  };
}

const OWNERS = { no: "nobody", gang: "gang", alone: "job" } as const;

export function after(room: Room, take: Take): Room {
  const left = (sort: DeviceSort) =>
    withFree(room[sort], ({ index, freeMilli }) => {
      return freeMilli - (take.devices.find((it) => it.sort === sort && it.index === index)?.milli ?? 0);
    });
  return makeRoom({
    layout: room.layout,
    nodes: room.nodes.map((node, at) => {
      const taken = take.nodes.find((it) => it.at === at);
      return taken ? nodeAfter(node, taken, take.cores) : node;
    }),
    gpus: left("gpus"),
    mig: left("mig"),
    phis: left("phis"),
    swapBytes: room.swapBytes - (room.layout.policy.scheduleSwap ? (take.swapBytes ?? 0) : 0),
    jobs: room.jobs + 1,
    owner: OWNERS[take.need.whole],
  });
}
