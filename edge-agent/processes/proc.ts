import { readdirSync, readFileSync } from "node:fs";

export interface ProcessStat {
  pid: number;
  name: string;
  /** The kernel's letter: R, S, D, T, Z and so on. */
  state: string;
  ppid: number;
  session: number;
  /** User and system time, with that of children already waited for. */
  cpuTicks: number;
  /** Ticks since boot. With the pid and the boot id, it names one process for ever. */
  startTicks: number;
  residentPages: number;
}

/** Reads `/proc/PID/stat`. A name may hold spaces and parentheses, so fields start after the last `)`. */
export function parseStat(text: string): ProcessStat | null {
  const match = /^(\d+) \((.*)\) (\S(?: -?\d+){21,})\s*$/s.exec(text);
  if (!match) return null;
  const fields = (match[3] ?? "").split(" ");
  const field = (number: number) => Number(fields[number - 3]);
  return {
    pid: Number(match[1]),
    name: match[2] ?? "",
    state: fields[0] ?? "",
    ppid: field(4),
    session: field(6),
    cpuTicks: field(14) + field(15) + field(16) + field(17),
    startTicks: field(22),
    residentPages: field(24),
  };
}

/** Null once the process has gone. */
export function readProcessFile(pid: number, name: string): string | null {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return null;
  }
}

export function readStat(pid: number): ProcessStat | null {
  return parseStat(readProcessFile(pid, "stat") ?? "");
}

export function listProcesses(): ProcessStat[] {
  return readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) ? (readStat(Number(name)) ?? []) : []));
}

export function hasExited({ state }: ProcessStat): boolean {
  return state === "Z" || state === "X";
}

/** False for a zombie, and for a later process that was given the same pid. */
export function isAlive({ pid, startTicks }: Pick<ProcessStat, "pid" | "startTicks">): boolean {
  const stat = readStat(pid);
  return stat !== null && stat.startTicks === startTicks && !hasExited(stat);
}

/** The real, effective and saved user ids. */
export function readUids(pid: number): number[] | null {
  const match = /^Uid:\s+(\d+)\s+(\d+)\s+(\d+)/m.exec(readProcessFile(pid, "status") ?? "");
  return match ? match.slice(1).map(Number) : null;
}

export function readBootId(): string {
  return readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
}
