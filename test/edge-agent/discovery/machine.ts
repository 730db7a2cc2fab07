import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { configFrom } from "../../../edge-agent/config/load.ts";
import { discover } from "../../../edge-agent/discovery/discover.ts";

const made = [];
afterAll(() => {
  for (const directory of made) rmSync(directory, { recursive: true, force: true });
});

/** A directory of these files. `cpu/` and `node/` stand for their places under /sys. */
export function tree(files = {}) {
  const root = mkdtempSync(join(tmpdir(), "berth-hardware-"));
  made.push(root);
  for (const [name, text] of Object.entries(files)) {
    const path = join(root, name.replace(/^(cpu|node)\//, "sys/devices/system/$1/"));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, Buffer.isBuffer(text) ? text : `${text}\n`, { mode: 0o755 });
  }
  return root;
}

export function node(id, cpus, kilobytes, more = {}) {
  const files = { cpulist: cpus, meminfo: `\nNode ${id} MemTotal:  ${kilobytes} kB`, ...more };
  return Object.fromEntries(Object.entries(files).map(([name, text]) => [`node/node${id}/${name}`, text]));
}

/** Topology files for CPUs 0, 1, … */
export function cpus(...each) {
  return Object.fromEntries(
    each.flatMap((files, id) =>
      Object.entries(files).map(([name, text]) => [`cpu/cpu${id}/topology/${name}`, text]),
    ),
  );
}

export function discoverIn(files, options = {}) {
  return discover({ root: tree(files), gpus: configFrom({ gpus: { discover: false } }).gpus, ...options });
}
