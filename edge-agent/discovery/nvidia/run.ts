import { type ChildProcess, spawn } from "node:child_process";
import type { Settings } from "../../../events/agent-config/schema.ts";
import { codeOf, messageOf } from "../../../shared/input-error.ts";
import { printable, shorten } from "../../../shared/text.ts";
import { formatDuration, formatSize, MiB } from "../../../shared/units.ts";

export type GpuSettings = Settings["gpus"];
export const MAX_OUTPUT_BYTES = 32 * MiB;

/** What the tool printed, which may be of use even where it failed. */
export interface Answer {
  text: string;
  fault: string | null;
  missing?: boolean;
}

/** A wedged driver leaves its callers unkillable; starting one a minute would fill the process table. */
const stuck = new Map<string, ChildProcess>();

/** Never throws, and returns within the timeout whether or not the process can be killed. */
export function runNvidiaSmi({ nvidiaSmi, timeout }: GpuSettings, args: readonly string[]): Promise<Answer> {
  const earlier = stuck.get(nvidiaSmi);
  const hung = `${nvidiaSmi} gave no answer in ${formatDuration(timeout)}`;
  if (earlier?.exitCode === null && earlier.signalCode === null)
    return Promise.resolve({ text: "", fault: hung });
  return new Promise((resolve) => {
    const child = spawn(nvidiaSmi, args, { stdio: ["ignore", "pipe", "pipe"], detached: true });
    const chunks: Buffer[] = [];
    let bytes = 0;
    let complaint = "";
    const timer = setTimeout(() => abandon(hung), timeout);

    function abandon(fault: string): void {
      clearTimeout(timer);
      stuck.set(nvidiaSmi, child);
      try {
        // The whole group, in case the tool is a wrapper script.
        if (child.pid !== undefined) process.kill(-child.pid, "SIGKILL");
      } catch {
        // It has ended meanwhile.
      }
      child.stdout?.destroy();
      child.stderr?.destroy();
      child.unref();
      resolve({ text: "", fault });
    }

    child.on("error", (error) => {
      clearTimeout(timer);
      const missing = codeOf(error) === "ENOENT";
      resolve({
        text: "",
        missing,
        fault: missing ? `${nvidiaSmi} was not found` : `cannot run ${nvidiaSmi}: ${messageOf(error)}`,
      });
    });
    // The streams are absent where the process could not be started for lack of file descriptors.
    child.stdout?.on("data", (chunk: Buffer) => {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > MAX_OUTPUT_BYTES) abandon(`${nvidiaSmi} printed more than ${formatSize(MAX_OUTPUT_BYTES)}`);
    });
    child.stderr?.on("data", (chunk: Buffer) => {
      complaint = `${complaint}${chunk}`.slice(0, 1000);
    });
    child.on("close", (code, signal) => {
      clearTimeout(timer);
      const text = Buffer.concat(chunks).toString();
      // It prints most of its errors on stdout.
      const cause = `${complaint}\n${text}`.split("\n").find((line) => /^\s*[^<\s]/.test(line));
      const ending = signal ? `was killed by ${signal}` : `exited ${code}`;
      const fault = `${nvidiaSmi} ${ending}${cause ? `: ${printable(shorten(cause.trim(), 300))}` : ""}`;
      resolve({ text, fault: code === 0 ? null : fault });
    });
  });
}
