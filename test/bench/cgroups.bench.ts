import { limitsFor, openTree } from "../../edge-agent/cgroups/index.ts";
import { inspectCgroups } from "../../edge-agent/cgroups/inspect.ts";
import { CgroupSettings } from "../../events/agent-config/cgroups.ts";
import { Topology } from "../../shared/topology.ts";
import { MiB } from "../../shared/units.ts";
import { allocationOf } from "../edge-agent/cgroups/samples.ts";

const ROUNDS = 500;
const TARGET_MS = 5;

/** Creating, limiting and removing one job's cgroup, on a host without GPUs and on one with eight. */
export default async function cgroups() {
  const settings = CgroupSettings.parse({});
  const { tree, why } = openTree(settings, `bench-${process.pid}`);
  if (!tree) return console.log(`cgroups: not measured: ${why}`);
  const cpus = inspectCgroups(settings).allowance.cpus?.slice(0, 1) ?? [];
  const gpus = Array.from({ length: 8 }, (_, minor) => ({
    uuid: `GPU-${minor}`,
    minor,
    model: "",
    memoryBytes: null,
  }));
  const hosts = { "no GPUs": [], "device rules for 1 GPU of 8": gpus };
  try {
    for (const [label, offered] of Object.entries(hosts)) {
      const topology = Topology.parse({ cpus: [], nodes: [], gpus: offered });
      const own = offered.slice(0, 1).map(({ uuid }) => ({ uuid, milli: 1000 }));
      const allocation = allocationOf({ cpus, memoryBytes: 64 * MiB, gpus: own });
      const times = [];
      for (let round = 0; round < ROUNDS; round++) {
        const start = performance.now();
        const { cgroup } = await tree.create(
          `${round}`,
          limitsFor({ allocation, pids: null, topology, settings }),
        );
        await cgroup.remove();
        times.push(performance.now() - start);
      }
      times.sort((a, b) => a - b);
      const [median, p99] = [0.5, 0.99].map((share) => times[Math.floor(ROUNDS * share)]);
      console.log(
        `cgroup ${tree.version} create, limit, remove (${label}): median ${median.toFixed(2)} ms, p99 ${p99.toFixed(2)} ms; ` +
          `target: median under ${TARGET_MS} ms, ${median < TARGET_MS ? "met" : "MISSED"}`,
      );
    }
  } finally {
    tree.close();
  }
}
