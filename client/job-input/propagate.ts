import type { SoftLimits } from "../../events/job-spec.ts";
import { InputError } from "../../shared/input-error.ts";
import {
  lowerLimit,
  readLimits,
  SHELL_LIMITS,
  type ShellLimitName,
} from "../../shared/system/process-limits.ts";
import { quoted } from "../../shared/text.ts";
import { parseChoice, parseList } from "./values.ts";

/**
 * The limits that a job takes from its shell when there is no `--propagate`. A login machine's `memlock` would
 * break RDMA on a host, and its `nproc` would count all of the user's other jobs there.
 */
export const PROPAGATED_BY_DEFAULT = SHELL_LIMITS.filter((name) => name !== "memlock" && name !== "nproc");

/** The soft limit on open files of a shell in which nobody has set one. */
const STOCK_OPEN_FILES = 1024;

/** Reads `ALL`, `NONE`, or a list such as `STACK,CORE`. */
export function parsePropagate(text: string): ShellLimitName[] {
  return parseList(text).flatMap((item) => {
    const name = parseChoice(item.replace(/^rlimit_/i, ""), ["all", "none", ...SHELL_LIMITS]);
    if (name === "all") return SHELL_LIMITS;
    return name === "none" ? [] : [name];
  });
}

export function formatUmask(mask: number): string {
  return mask.toString(8).padStart(4, "0");
}

export function parseUmask(text: string): string {
  const digits = /^(?:0o|0*)([0-7]{1,3})$/.exec(text.trim())?.[1];
  if (digits === undefined)
    throw new InputError(`${quoted(text)} is not a umask; write one in octal, such as 077`);
  return digits.padStart(4, "0");
}

/** The soft limits of the shell that started this process. */
export function currentSoftLimits(): SoftLimits {
  const { nofile, ...others } = readLimits(process.pid);
  const limits: SoftLimits = Object.fromEntries(
    Object.entries(others).map(([name, { soft }]) => [name, soft]),
  );
  // Node raises its own limit on open files as it starts, so that one is read from its parent. The parent may
  // be an outer shell that never saw a subshell's `ulimit -n`, so the stock value gives way to the host's.
  const parents = readLimits(process.ppid).nofile?.soft;
  if (!nofile || parents === undefined) return limits;
  const soft = lowerLimit(parents, nofile.hard);
  return soft === STOCK_OPEN_FILES && soft !== nofile.hard ? limits : { ...limits, nofile: soft };
}

export function propagated(limits: SoftLimits, names: readonly ShellLimitName[]): SoftLimits {
  return Object.fromEntries(Object.entries(limits).filter(([name]) => names.some((each) => each === name)));
}
