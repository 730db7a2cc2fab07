import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SECOND_MS } from "../shared/units.ts";
import { findTool, runTool } from "./launch/tools.ts";

const WAIT_MS = 3 * SECOND_MS;

export interface UserSession {
  /** Holds `sys` and `proc`. */
  root: string;
  busctl: string | null;
  runtimeDirectory: string | undefined;
}

function thisSession(): UserSession {
  return { root: "/", busctl: findTool("busctl"), runtimeDirectory: process.env.XDG_RUNTIME_DIR };
}

/**
 * Asks the user's systemd to move this process into a scope in which it may make cgroups. Returns whether it
 * did.
 */
export async function enterDelegatedScope(session = thisSession()): Promise<boolean> {
  const { root, busctl, runtimeDirectory: XDG_RUNTIME_DIR } = session;
  // systemd delegates no controller to a user on cgroup v1.
  const isV2 = existsSync(join(root, "sys/fs/cgroup/cgroup.controllers"));
  if (!busctl || !isV2 || !XDG_RUNTIME_DIR || !existsSync(`${XDG_RUNTIME_DIR}/bus`)) return false;
  const scope = `berth-agent-${process.pid}.scope`;
  // systemd-run cannot be used, because it starts a new process, and whoever started the agent tracks this
  // pid.
  const manager = [
    "org.freedesktop.systemd1",
    "/org/freedesktop/systemd1",
    "org.freedesktop.systemd1.Manager",
  ];
  const properties = ["2", "PIDs", "au", "1", String(process.pid), "Delegate", "b", "true"];
  const call = ["StartTransientUnit", "ssa(sv)a(sa(sv))", scope, "fail", ...properties, "0"];
  const { exitCode } = await runTool([busctl, "--user", "call", ...manager, ...call], {
    timeoutMs: WAIT_MS,
    env: { XDG_RUNTIME_DIR },
  });
  for (const deadline = Date.now() + WAIT_MS; exitCode === 0 && Date.now() < deadline; await sleep(10)) {
    if (readFileSync(join(root, "proc/self/cgroup"), "utf8").includes(`/${scope}`)) return true;
  }
  return false;
}
