import { InputError } from "./input-error.ts";
import { quoted } from "./text.ts";

/** The signals that every agent knows. An agent of 60e846f refuses a command that names any other. */
export const COMMON_SIGNALS = [
  "HUP",
  "INT",
  "QUIT",
  "ABRT",
  "KILL",
  "USR1",
  "USR2",
  "PIPE",
  "ALRM",
  "TERM",
  "CONT",
  "STOP",
  "TSTP",
  "URG",
  "XCPU",
  "WINCH",
] as const;

/** Linux's signals on x86 and Arm, in the order of their numbers, which start at 1. */
const CLASSIC_SIGNALS = [
  "HUP",
  "INT",
  "QUIT",
  "ILL",
  "TRAP",
  "ABRT",
  "BUS",
  "FPE",
  "KILL",
  "USR1",
  "SEGV",
  "USR2",
  "PIPE",
  "ALRM",
  "TERM",
  "STKFLT",
  "CHLD",
  "CONT",
  "STOP",
  "TSTP",
  "TTIN",
  "TTOU",
  "URG",
  "XCPU",
  "XFSZ",
  "VTALRM",
  "PROF",
  "WINCH",
  "IO",
  "PWR",
  "SYS",
] as const;

/** The C library keeps 32 and 33 for its threads, so the real-time signals that programs may use start here. */
const RTMIN = 34;
const RTMAX = 64;

export type SignalName = (typeof CLASSIC_SIGNALS)[number] | "RTMIN" | `RTMIN+${number}`;

export const SIGNAL_NAMES: readonly SignalName[] = [
  ...CLASSIC_SIGNALS,
  "RTMIN",
  ...Array.from({ length: RTMAX - RTMIN }, (_, at) => `RTMIN+${at + 1}` as const),
];

const OTHER_NAMES = new Map([
  ["IOT", 6],
  ["CLD", 17],
  ["POLL", 29],
  ["RTMAX", RTMAX],
]);

/** The signal's number on Linux. */
export function signalNumber(signal: SignalName): number {
  const at = SIGNAL_NAMES.indexOf(signal);
  return at < CLASSIC_SIGNALS.length ? at + 1 : RTMIN + at - CLASSIC_SIGNALS.length;
}

/** Takes a name, in any case and with or without SIG, or a number. */
export function findSignal(text: string): SignalName | undefined {
  const name = text.trim().toUpperCase().replace(/^SIG/, "");
  const belowMax = /^RTMAX-([12]?\d|30)$/.exec(name)?.[1];
  const number = /^\d+$/.test(name)
    ? Number(name)
    : belowMax
      ? RTMAX - Number(belowMax)
      : OTHER_NAMES.get(name);
  return SIGNAL_NAMES.find((signal) => signal === name || signalNumber(signal) === number);
}

export function parseSignal(text: string): SignalName {
  const signal = findSignal(text);
  if (signal) return signal;
  throw new InputError(`${quoted(text)} is not a signal; give a name such as USR1, or its number`);
}

/** The time between TERM and KILL for a step that is stopped apart from its job. It is Slurm's default KillWait. */
export const STEP_GRACE_MS = 30_000;
