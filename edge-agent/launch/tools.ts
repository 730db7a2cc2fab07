import { findSystemProgram, SYSTEM_PATH } from "../../shared/system/find-program.ts";
import { JOB_TOOLS, OPTIONAL_TOOLS } from "../../shared/system/host-tools.ts";
import { type RunOptions, runProcess } from "../../shared/system/run-process.ts";
import { StartFailure, type ToolResult } from "../drivers/driver.ts";

const PACKAGES = { ...JOB_TOOLS, ...OPTIONAL_TOOLS };
export type SystemTool = keyof typeof PACKAGES;

const found = new Map<SystemTool, string>();

export function findTool(name: SystemTool): string | null {
  const path = found.get(name) ?? findSystemProgram(name);
  if (path) found.set(name, path);
  return path;
}

export function missingTool(name: SystemTool): string {
  return `${name} is not installed on this host; install the package ${PACKAGES[name]}`;
}

export function tool(name: SystemTool): string {
  const path = findTool(name);
  if (path === null) throw new StartFailure("host", missingTool(name));
  return path;
}

export type ToolOptions = Pick<RunOptions, "timeoutMs" | "env" | "input" | "signal">;

/** Runs a program in the root directory, with the system's PATH and none of the agent's own variables. */
export function runTool(argv: readonly string[], options: ToolOptions): Promise<ToolResult> {
  return runProcess(argv, { ...options, cwd: "/", env: { PATH: SYSTEM_PATH, ...options.env } });
}
