import { isatty } from "node:tty";
import { oddVariables } from "../../client/job-input/raw-process.ts";
import { readLimits } from "../../shared/system/process-limits.ts";
import { CAUGHT_SIGNALS } from "../../shared/system/step-front-end.ts";
import { type CommandContext, NEEDS_OWN_PROCESS, type TaskCommand } from "./context.ts";
import { fromLatin1, variablesOf } from "./raw-text.ts";

function windowSize() {
  if (!process.stdin.isTTY) return null;
  const terminal = [process.stdout, process.stderr].find(({ isTTY }) => isTTY);
  return { rows: terminal?.rows || 24, columns: terminal?.columns || 80 };
}

/**
 * Node's raw mode still adds a return to each newline, which would garble a full-screen program, so stty turns that
 * off. Node restores all of the settings when the process ends.
 */
function makeTerminalRaw(): void {
  if (!process.stdin.isTTY) return;
  process.stdin.setRawMode(true);
  process
    .getBuiltinModule("node:child_process")
    .spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
}

/** Gives the terminal its settings back, so that the lines which follow begin at its edge. */
export function restoreTerminal(): void {
  if (isatty(0) && process.stdin.isRaw) process.stdin.setRawMode(false);
}

/** The context of a command that has this process to itself. */
export function processContext(args: string[]): CommandContext {
  const env = Object.entries(process.env).flatMap(([name, value]) =>
    value === undefined ? [] : [[name, value]],
  );
  // With a listener of their own, closed pipes do not end the process before it has ended its step.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  return {
    args,
    env: { ...Object.fromEntries(env), ...variablesOf(oddVariables().map(fromLatin1)) },
    cwd: process.cwd(),
    pid: process.pid,
    umask: process.umask().toString(8).padStart(4, "0"),
    limits: readLimits(process.pid),
    get stdin() {
      return process.stdin;
    },
    stdout: process.stdout,
    stderr: process.stderr,
    windowSize,
    makeTerminalRaw,
    onSignal(listener) {
      for (const signal of CAUGHT_SIGNALS) process.on(`SIG${signal}`, () => listener(signal));
    },
    inside: null,
  };
}

export async function inOwnProcess(command: TaskCommand, args: string[]): Promise<number> {
  const status = await command(processContext(args)).finally(restoreTerminal);
  if (status === NEEDS_OWN_PROCESS)
    throw new Error("the command asked for a process of its own, and has one");
  return status;
}
