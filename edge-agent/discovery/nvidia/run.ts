import type { ChildProcess } from "node:child_process";
import type { AgentSettings } from "../../../events/agent-config/schema.ts";
import { codeOf, messageOf } from "../../../shared/input-error.ts";
import { isAlive, runProcess } from "../../../shared/system/run-process.ts";
import { printable, shorten } from "../../../shared/text.ts";
import { formatDuration, formatSize, MiB } from "../../../shared/units.ts";

export type GpuSettings = AgentSettings["gpus"];
export const MAX_OUTPUT_BYTES = 32 * MiB;

/** What the tool printed, which may be of use even where it failed. */
export interface NvidiaSmiOutput {
  text: string;
  fault: string | null;
  missing?: boolean;
}

/** A hung driver makes nvidia-smi unkillable, and starting another each minute would fill the process table. */
const abandoned = new Map<string, ChildProcess>();

/** Returns within the timeout, whether or not the process can be killed. */
export async function runNvidiaSmi(
  { nvidiaSmi, timeout }: GpuSettings,
  args: readonly string[],
): Promise<NvidiaSmiOutput> {
  const hung = `${nvidiaSmi} gave no answer in ${formatDuration(timeout)}`;
  const earlier = abandoned.get(nvidiaSmi);
  if (earlier && isAlive(earlier)) return { text: "", fault: hung };

  let child: ChildProcess | undefined;
  const { exitCode, stdout, stderr, killedBy, startError, printedTooMuch } = await runProcess(
    [nvidiaSmi, ...args],
    {
      timeoutMs: timeout,
      maxOutputBytes: MAX_OUTPUT_BYTES,
      onSpawn: (spawned) => {
        child = spawned;
      },
    },
  );
  if (exitCode === 0) return { text: stdout, fault: null };
  if (codeOf(startError) === "ENOENT")
    return { text: "", missing: true, fault: `${nvidiaSmi} was not found` };
  if (startError) return { text: "", fault: `cannot run ${nvidiaSmi}: ${messageOf(startError)}` };
  if (exitCode === null) {
    if (child) abandoned.set(nvidiaSmi, child);
    return {
      text: "",
      fault: printedTooMuch ? `${nvidiaSmi} printed more than ${formatSize(MAX_OUTPUT_BYTES)}` : hung,
    };
  }
  // nvidia-smi prints most of its errors on stdout, among the lines of XML.
  const cause = `${stderr}\n${stdout}`.split("\n").find((line) => /^\s*[^<\s]/.test(line));
  const ending = killedBy ? `was killed by ${killedBy}` : `exited ${exitCode}`;
  return {
    text: stdout,
    fault: `${nvidiaSmi} ${ending}${cause ? `: ${printable(shorten(cause.trim(), 300))}` : ""}`,
  };
}
