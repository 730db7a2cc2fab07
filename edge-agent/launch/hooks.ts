import { printable, quoteCommand } from "../../shared/text.ts";
import { formatDuration } from "../../shared/units.ts";
import { runTool } from "./tools.ts";

export interface Hook {
  command: string[];
  timeout: number;
}

/** Runs the operator's hook as the agent's user, outside the cgroup. Returns what went wrong, or null. */
export async function runHook(
  name: "prologue" | "epilogue",
  { command, timeout }: Hook,
  env: Record<string, string>,
  signal?: AbortSignal,
): Promise<string | null> {
  const { exitCode, stderr } = await runTool(command, { timeoutMs: timeout, env, signal });
  if (exitCode === 0) return null;
  const hook = `the ${name} (${quoteCommand(command)})`;
  if (exitCode === null) return `${hook} did not end within ${formatDuration(timeout)}`;
  const lastLine = printable(stderr.trim().split("\n").at(-1) ?? "");
  return `${hook} exited ${exitCode}${lastLine && `: ${lastLine}`}`;
}
