import { readFileSync, statSync } from "node:fs";
import type { Stream } from "../../events/connection.ts";
import type { ProcessId } from "../../shared/system/proc.ts";
import { MiB } from "../../shared/units.ts";

/** What became of one stream. Its log is its file in the job's directory. */
export interface StreamRecord {
  /** It is also copied to a plain file that the job named. */
  inFile: boolean;
  /** Why the named file, or the log, stopped taking it. */
  fileError: string | null;
  logError: string | null;
  /** Why the agent discarded a part of the log that is nowhere else. */
  discarded: string | null;
}

/**
 * What the agent, the launcher and the job's first shell have written about one launch, a line at a time.
 * That shell runs as the user and its errors quote the user's text, so only the first lines, which the agent
 * writes, can be trusted.
 */
export interface LaunchRecord {
  launcher: (ProcessId & { bootId: string }) | null;
  launchedAt: number | null;
  /** It is written just before the program starts, and is 0 for an idle member. */
  mainPid: number | null;
  fault: string | null;
  step: number | null;
  exitCode: number | null;
  /** The signal that ended the program, or 0 if it exited. */
  signal: number | null;
  /** The CPU time of the processes that the launcher waited for. */
  cpuSeconds: number | null;
  /** The last error message from a tool that ran before the program. */
  toolError: string;
  /** False if the job writes its files itself, as one that an agent of 60e846f started does. */
  copiesOutput: boolean;
  /** The launcher has copied all that the job wrote. */
  drained: boolean;
  streams: Record<Stream, StreamRecord>;
}

const TIMES = /^(\d+)m([\d.]+)s (\d+)m([\d.]+)s$/;

export function parseLaunchRecord(text: string): LaunchRecord {
  // What follows the last newline is still being written.
  const lines = text.split("\n").slice(0, -1);
  const words = (mark: string) => {
    const start = `@${mark} `;
    return lines
      .findLast((line) => line.startsWith(start))
      ?.split(" ")
      .slice(1);
  };
  const number = (mark: string) => {
    const word = words(mark)?.[0] ?? "";
    return /^\d{1,15}$/.test(word) ? Number(word) : null;
  };
  const [pid, startTicks, bootId] = /^@launcher (\d+) (\d+) (\S+)$/.exec(lines[0] ?? "")?.slice(1) ?? [];
  const times = TIMES.exec(lines.findLast((line) => TIMES.test(line)) ?? "");
  const [, launchedAt] = /^@at (\d{1,15})$/.exec(lines[bootId ? 1 : 0] ?? "") ?? [];
  const fault = words("failed")?.[0] ?? null;
  const stream = (name: Stream): StreamRecord => ({
    inFile: lines.includes(`@file ${name}`),
    fileError: words(`file-error ${name}`)?.slice(1).join(" ") ?? null,
    logError: words(`log-error ${name}`)?.slice(1).join(" ") ?? null,
    discarded: words(`discarded ${name}`)?.slice(1).join(" ") ?? null,
  });
  return {
    launcher: bootId ? { pid: Number(pid), startTicks: Number(startTicks), bootId } : null,
    launchedAt: launchedAt ? Number(launchedAt) : null,
    mainPid: fault ? null : number("started"),
    fault,
    step: number("step"),
    exitCode: number("exit"),
    signal: number("signal"),
    cpuSeconds:
      times?.slice(1).reduce((sum, part, index) => sum + Number(part) * (index % 2 ? 1 : 60), 0) ?? null,
    toolError: lines.findLast((line) => line !== "" && !line.startsWith("@") && !TIMES.test(line)) ?? "",
    copiesOutput: lines.includes("@copying"),
    drained: lines.includes("@drained"),
    streams: { stdout: stream("stdout"), stderr: stream("stderr") },
  };
}

/** The end of a job asks for its record several times in a row. */
let latest: { version: string; record: LaunchRecord } | undefined;

export function readLaunchRecord(path: string): Readonly<LaunchRecord> {
  const { size = 0, mtimeMs } = statSync(path, { throwIfNoEntry: false }) ?? {};
  const version = `${size} ${mtimeMs} ${path}`;
  if (latest?.version !== version)
    latest = { version, record: parseLaunchRecord(size > 0 && size < MiB ? readFileSync(path, "utf8") : "") };
  return latest.record;
}
