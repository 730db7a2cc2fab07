import { formatIdList } from "../../../shared/id-list.ts";
import type { Limits } from "../types.ts";
import {
  type Controller,
  type HostResources,
  NO_COUNTERPART,
  type PlannedWrite,
  writesTo,
} from "./controller.ts";

const write = writesTo("cpuset");

function placement({ cpus, mems }: NonNullable<Limits["cpuset"]>, host: HostResources): PlannedWrite[] {
  // The kernel refuses a node that has no memory.
  const usable = mems.filter((node) => host.mems.includes(node));
  return [
    write("cpuset.cpus", formatIdList(cpus.length > 0 ? cpus : host.sharedCpus), "cpuset"),
    write("cpuset.mems", formatIdList(usable.length > 0 ? usable : host.mems), "cpuset"),
  ];
}

export const cpuset: Controller = {
  writes: {
    v1: ({ cpuset }, host) =>
      cpuset === null
        ? []
        : [
            // This makes a job's pages follow it to new NUMA nodes, as they always do on v2.
            write("cpuset.memory_migrate", 1, null),
            ...placement(cpuset, host),
            ...(cpuset.hardwall ? [write("cpuset.mem_hardwall", 1, "memory hardwall")] : []),
            ...(cpuset.spreadPages ? [write("cpuset.memory_spread_page", 1, "memory spread")] : []),
          ],
    v2: ({ cpuset }, host) =>
      cpuset === null
        ? []
        : [
            ...placement(cpuset, host),
            ...(cpuset.hardwall ? [{ limit: "memory hardwall", why: NO_COUNTERPART }] : []),
            ...(cpuset.spreadPages ? [{ limit: "memory spread", why: NO_COUNTERPART }] : []),
          ],
  },
};
