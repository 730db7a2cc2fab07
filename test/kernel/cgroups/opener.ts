// Stands in for an agent that makes one job's cgroup and exits. It prints what it found.
import { readFileSync } from "node:fs";
import { inspectCgroups, limitsFor, openTree } from "../../../edge-agent/cgroups/index.ts";
import { CgroupSettings } from "../../../events/agent-config/cgroups.ts";
import { Topology } from "../../../shared/topology.ts";
import { allocationOf } from "../../edge-agent/cgroups/samples.ts";

const { name = "one", settings: given = {}, ...wishes } = JSON.parse(process.argv[2]);
const settings = CgroupSettings.parse(given);
const support = inspectCgroups(settings);
const { tree, why } = openTree(settings, "opener");
const found = tree?.list().map((cgroup) => cgroup.name);
const topology = Topology.parse({ cpus: [], nodes: [] });
const made = await tree?.create(
  name,
  limitsFor({ allocation: allocationOf(wishes), pids: null, topology, settings }),
);
console.log(
  JSON.stringify({
    support,
    why,
    found,
    unenforced: made?.unenforced,
    paths: made?.cgroup.location.paths,
    procsFiles: made?.cgroup.procsFiles,
    launcherProcsFiles: tree?.launcherProcsFiles,
    ownCgroup: readFileSync("/proc/self/cgroup", "utf8").trim(),
  }),
);
