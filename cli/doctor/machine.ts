import { accessSync, constants, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { findSystemProgram } from "../../shared/system/find-program.ts";
import { JOB_TOOLS } from "../../shared/system/host-tools.ts";
import { type CheckResult, type Finding, fail, ok, skip, warn } from "./finding.ts";

const CGROUP_ROOT = "/sys/fs/cgroup";

function may(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

function checkNode(): CheckResult {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  const recent = major > 20 || (major === 20 && minor >= 20);
  return recent ? ok(process.version) : fail(`${process.version} is too old; Berth needs 20.20 or later`);
}

function checkCgroups(): CheckResult {
  const unified = existsSync(join(CGROUP_ROOT, "cgroup.controllers"));
  const own = existsSync("/proc/self/cgroup") ? readFileSync("/proc/self/cgroup", "utf8") : "";
  const path = (unified ? /^0::(.*)$/m : /^\d+:memory:(.*)$/m).exec(own)?.[1];
  if (path === undefined) return warn("none are mounted, so a local cluster cannot enforce limits");
  const version = unified ? "v2" : "v1";
  const mount = unified ? CGROUP_ROOT : join(CGROUP_ROOT, "memory");
  // In a container, the mount may itself be the process's own cgroup.
  const directory = existsSync(join(mount, path)) ? join(mount, path) : mount;
  if (may(directory, constants.W_OK))
    return ok(`${version}, writable; "berth-agent check" lists what it can enforce`);
  return warn(
    `${version}, not writable by you; a local cluster asks systemd for one, or says what is unenforced`,
  );
}

function checkTools(): CheckResult {
  const missing = Object.entries(JOB_TOOLS).filter(([tool]) => !findSystemProgram(tool));
  if (missing.length === 0) return ok(Object.keys(JOB_TOOLS).join(", "));
  const packages = new Set(missing.map(([, name]) => name));
  return warn(
    `no ${missing.map(([tool]) => tool).join(" or ")}; a host needs ${[...packages].join(" and ")}`,
  );
}

/** Whether this machine can run the CLI, and be a host of a local cluster. */
export function* checkMachine(): Generator<Finding> {
  yield { name: "node", ...checkNode() };
  if (process.platform !== "linux") {
    yield { name: "cgroups", ...skip("jobs run only on Linux; this machine can be a client") };
    return;
  }
  yield { name: "cgroups", ...checkCgroups() };
  yield { name: "tools", ...checkTools() };
}
