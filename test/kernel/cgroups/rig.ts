import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { totalmem } from "node:os";
import { pollUntil } from "../../../edge-agent/cgroups/freezer.ts";
import { inspectCgroups, limitsFor, openTree } from "../../../edge-agent/cgroups/index.ts";
import { CgroupSettings } from "../../../events/agent-config/cgroups.ts";
import { parseIdList } from "../../../shared/id-list.ts";
import { Topology } from "../../../shared/topology.ts";
import { MiB } from "../../../shared/units.ts";
import { allocationOf } from "../../edge-agent/cgroups/samples.ts";

export const PATIENCE_MS = 40_000;

export async function until(condition) {
  assert(await pollUntil(condition, PATIENCE_MS), `never came true: ${condition}`);
}

export function statusOf(pid, field) {
  return new RegExp(`^${field}:\\s*(.*)$`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1];
}

export const cpusOf = (pid) => parseIdList(statusOf(pid, "Cpus_allowed_list"));

/** Starts a program inside a cgroup, as the agent's launcher does. */
export function startIn(cgroup, argv) {
  const join = 'while [ "$1" != -- ]; do echo 0 > "$1" || exit 99; shift; done; shift; exec "$@"';
  const child = spawn("sh", ["-c", join, "sh", ...cgroup.procsFiles, "--", ...argv]);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  return {
    pid: child.pid,
    ready: () => until(() => output.startsWith("ok")),
    ended: once(child, "close").then(([exitCode, signal]) => ({ exitCode, signal, output: output.trim() })),
  };
}

/** Trees, cgroups and a scratch directory for one scenario, all gone after it. */
export class Rig {
  trees = [];
  // Not /tmp, which may be memory and may forbid device nodes.
  directory = mkdtempSync("/var/tmp/berth-kernel-");
  support = inspectCgroups(CgroupSettings.parse({}));
  version = this.support.version;
  cpus = this.support.allowance.cpus;

  constructor(tools) {
    Object.assign(this, tools);
  }

  open(settings = {}, instance = randomUUID()) {
    const { tree, why } = openTree(CgroupSettings.parse(settings), instance);
    assert.equal(why, null);
    this.trees.push(tree);
    return tree;
  }

  limits({ settings = {}, pids = null, topology = {}, root = "/", ...allocation } = {}) {
    const input = {
      allocation: allocationOf(allocation),
      pids,
      topology: Topology.parse({
        cpus: [],
        nodes: [{ id: 0, memoryBytes: totalmem() }],
        hugepageSizeBytes: 2 * MiB,
        ...topology,
      }),
      settings: CgroupSettings.parse(settings),
    };
    return limitsFor(input, root);
  }

  async job({ tree = undefined, name = randomUUID(), ...wishes } = {}) {
    const limits = this.limits(wishes);
    const { cgroup, unenforced } = await (tree ?? this.open(wishes.settings)).create(name, limits);
    const start = (...args) => startIn(cgroup, [this.probe, ...args.map(String)]);
    return {
      cgroup,
      limits,
      unenforced,
      probe: (...args) => start(...args).ended,
      sh: (script) => startIn(cgroup, ["sh", "-c", script]),
      /** Resolves once the probe has done its work and is still running. */
      hold: async (...args) => {
        const running = start(...args, "hold");
        await running.ready();
        return running;
      },
      resize: (changes) => cgroup.update(this.limits({ ...wishes, ...changes })),
    };
  }

  async cleanUp() {
    for (const tree of this.trees) {
      for (const cgroup of tree.list()) {
        await cgroup.kill(PATIENCE_MS);
        await cgroup.remove();
      }
      tree.close();
    }
    rmSync(this.directory, { recursive: true, force: true });
  }
}
