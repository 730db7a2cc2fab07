import { readFileSync } from "node:fs";

/** The limits that Slurm can pass from a shell to its job, each with its row in `/proc/PID/limits`. */
const ROWS = {
  as: "address space",
  core: "core file size",
  cpu: "cpu time",
  data: "data size",
  fsize: "file size",
  memlock: "locked memory",
  nofile: "open files",
  nproc: "processes",
  rss: "resident set",
  stack: "stack size",
} as const;
export type ShellLimitName = keyof typeof ROWS;
export const SHELL_LIMITS = Object.keys(ROWS).filter((name): name is ShellLimitName => name in ROWS);

export type LimitValue = number | "unlimited";
export type ProcessLimits = Partial<Record<ShellLimitName, { soft: LimitValue; hard: LimitValue }>>;

export function lowerLimit(a: LimitValue, b: LimitValue): LimitValue {
  return a === "unlimited" || (b !== "unlimited" && b < a) ? b : a;
}

/** A number too large to hold exactly is, in practice, no limit. */
function parseValue(text: string): LimitValue {
  return Number.isSafeInteger(Number(text)) ? Number(text) : "unlimited";
}

function readTable(pid: number): string {
  try {
    return readFileSync(`/proc/${pid}/limits`, "utf8");
  } catch {
    return "";
  }
}

/** A process's rlimits. There are none on a system without `/proc`, or where it hides that process. */
export function readLimits(pid: number): ProcessLimits {
  const table = readTable(pid);
  const limits: ProcessLimits = {};
  for (const [, row, soft = "", hard = ""] of table.matchAll(/^Max (.+?) {2,}(\w+) +(\w+)/gm)) {
    const name = SHELL_LIMITS.find((each) => ROWS[each] === row);
    if (name) limits[name] = { soft: parseValue(soft), hard: parseValue(hard) };
  }
  return limits;
}
