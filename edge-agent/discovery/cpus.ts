import type { Cpu } from "../../shared/topology.ts";
import type { KernelFiles } from "./kernel-files.ts";

export type Thread = Omit<Cpu, "node">;

interface Described {
  id: number;
  socket: number | null;
  coreInSocket: number | null;
}

/** What /proc/cpuinfo says of each online CPU, for kernels whose /sys says nothing. */
function readCpuinfo(root: KernelFiles): Described[] {
  const entries = (root.text("proc/cpuinfo") ?? "").split(/^(?=processor\b)/m);
  const described = entries.flatMap((entry) => {
    const field = (name: string) => {
      const digits = new RegExp(`^${name}[ \\t:]+(\\d{1,5})\\b`, "m").exec(entry)?.[1];
      return digits === undefined ? null : Number(digits);
    };
    const id = field("processor");
    return id === null ? [] : [{ id, socket: field("physical id"), coreInSocket: field("core id") }];
  });
  if (described.length > 0) return described;
  // Alpha and SPARC describe the machine there, not each CPU.
  const lines = [...(root.text("proc/stat") ?? "").matchAll(/^cpu(\d{1,5}) /gm)];
  return lines.map(([, id]) => ({ id: Number(id), socket: null, coreInSocket: null }));
}

function onlineIds(system: KernelFiles): number[] {
  const listed = system.list("online");
  const candidates = listed?.length ? listed : system.numbered("cpu");
  // A CPU that cannot be taken offline has no `online` file.
  const online = candidates.filter((id) => system.text(`cpu${id}/online`) !== "0");
  if (listed?.length) return online;
  // Kernels with no list show a topology for online CPUs alone.
  const described = online.filter((id) => system.names(`cpu${id}/topology`).length > 0);
  return described.length > 0 ? described : online;
}

/**
 * Returns a function that gives the lowest id in a CPU's group. Overlapping groups are merged, so that no
 * core is counted twice.
 */
function lowestInGroup(
  ids: readonly number[],
  groupOf: (id: number) => readonly number[],
): (id: number) => number {
  const above = new Map(ids.map((id) => [id, id]));
  function leader(id: number): number {
    let found = id;
    while (above.get(found) !== found) found = above.get(found) ?? found;
    above.set(id, found);
    return found;
  }
  for (const id of ids) {
    for (const sibling of groupOf(id).filter((each) => above.has(each))) {
      const pair = [leader(id), leader(sibling)];
      above.set(Math.max(...pair), Math.min(...pair));
    }
  }
  return leader;
}

/**
 * Lists the online CPUs. A core's id is that of its lowest CPU, since `core_id` repeats even within a socket.
 */
export function readThreads(root: KernelFiles): Thread[] {
  const system = root.system("cpu");
  const topology = (id: number) => system.at(`cpu${id}/topology`);
  const inSys = onlineIds(system);
  // Reading cpuinfo interrupts every CPU, so it is the last resort.
  const cpuinfo = inSys.some((id) => topology(id).names().length > 0) ? [] : readCpuinfo(root);
  const described = new Map(cpuinfo.map((entry) => [entry.id, entry]));
  const ids = inSys.length > 0 ? inSys : [...described.keys()].sort((a, b) => a - b);

  function siblings(id: number): number[] {
    const listed =
      topology(id).cpus("thread_siblings_list", "thread_siblings") ??
      topology(id).cpus("core_cpus_list", "core_cpus");
    const own = described.get(id);
    if (listed || !own || own.coreInSocket === null) return listed ?? [];
    return cpuinfo
      .filter((each) => each.socket === own.socket && each.coreInSocket === own.coreInSocket)
      .map((each) => each.id);
  }
  const coreOf = lowestInGroup(ids, siblings);

  const packages = ids.map(
    (id) => topology(id).count("physical_package_id") ?? described.get(id)?.socket ?? null,
  );
  const sockets = packages.every((socket) => socket !== null) ? packages : numberSockets(ids, topology);
  return ids.map((id, index) => ({ id, core: coreOf(id), socket: sockets[index] ?? 0 }));
}

/**
 * Numbers the sockets from the lists of CPUs that share one, for kernels that give every package the id -1.
 */
function numberSockets(ids: readonly number[], topology: (id: number) => KernelFiles): number[] {
  const socketOf = lowestInGroup(ids, (id) => {
    const listed =
      topology(id).cpus("core_siblings_list", "core_siblings") ??
      topology(id).cpus("package_cpus_list", "package_cpus");
    return listed?.length ? listed : ids.slice(0, 1);
  });
  const leaders = [...new Set(ids.map(socketOf))];
  return ids.map((id) => leaders.indexOf(socketOf(id)));
}
