import { spawn } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { join } from "node:path";
import { KiB } from "../../shared/units.ts";
import { StartFailure, type ToolResult } from "../drivers/driver.ts";

export const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const MAX_OUTPUT = 1024 * KiB;

const PACKAGES = {
  flock: "util-linux",
  prlimit: "util-linux",
  setpriv: "util-linux",
  setsid: "util-linux",
  taskset: "util-linux",
  env: "coreutils",
  nice: "coreutils",
  tail: "coreutils",
  getent: "libc-bin (glibc-common on RPM systems)",
  busctl: "systemd",
};
export type Tool = keyof typeof PACKAGES;

const found = new Map<Tool, string>();

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function findTool(name: Tool): string | null {
  const path =
    found.get(name) ??
    `${SYSTEM_PATH}:${process.env.PATH ?? ""}`
      .split(":")
      .filter((directory) => directory.startsWith("/"))
      .map((directory) => join(directory, name))
      .find(isProgram);
  if (path) found.set(name, path);
  return path ?? null;
}

export function missingTool(name: Tool): string {
  return `${name} is not installed on this host; install the package ${PACKAGES[name]}`;
}

export function tool(name: Tool): string {
  const path = findTool(name);
  if (path === null) throw new StartFailure("host", missingTool(name));
  return path;
}

export interface ToolOptions {
  timeoutMs: number;
  env?: Record<string, string>;
  input?: string;
  signal?: AbortSignal;
}

/** Runs a program to its end. Out of time, its process group is killed and not waited for. */
export function runTool(
  [program = "", ...args]: readonly string[],
  options: ToolOptions,
): Promise<ToolResult> {
  const { timeoutMs, env, input, signal } = options;
  return new Promise((resolve) => {
    const child = spawn(program, args, { cwd: "/", detached: true, env: { PATH: SYSTEM_PATH, ...env } });
    const output = { stdout: "", stderr: "" };
    let timer = setTimeout(giveUp, signal?.aborted ? 0 : timeoutMs);
    function settle(exitCode: number | null) {
      clearTimeout(timer);
      signal?.removeEventListener("abort", giveUp);
      for (const stream of child.stdio ?? []) stream?.destroy();
      resolve({ exitCode, ...output });
    }
    function giveUp() {
      if (child.pid && child.exitCode === null && child.signalCode === null)
        process.kill(-child.pid, "SIGKILL");
      settle(child.exitCode);
    }
    signal?.addEventListener("abort", giveUp);
    child.on("error", (error) => {
      output.stderr = error.message;
      settle(127);
    });
    if (child.pid === undefined) return;
    for (const name of ["stdout", "stderr"] as const) {
      child[name].setEncoding("utf8").on("data", (text: string) => {
        output[name] = (output[name] + text).slice(-MAX_OUTPUT);
      });
    }
    child.on("exit", (code) => {
      // A daemon that it left behind may hold its output open.
      clearTimeout(timer);
      timer = setTimeout(() => settle(code ?? 128), 200);
    });
    child.on("close", (code) => settle(code ?? 128));
    child.stdin.on("error", () => {}).end(input);
  });
}
