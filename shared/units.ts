import { InputError } from "./input-error.ts";
import { quoted } from "./text.ts";

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

const SIZE_PREFIXES = "bkmgtp";
const MAX_VALUE_LENGTH = 64;

/** Reads `4g`, `4GB`, `4GiB` or `1.5 G` as bytes. Units are binary, and only zero may go without one. */
export function parseSize(text: string): number {
  const value = text.trim().toLowerCase();
  if (value === "0") return 0;
  const match =
    value.length <= MAX_VALUE_LENGTH && /^(\d+\.?\d*|\.\d+)\s*(?:([kmgtp])(?:i?b|i)?|b)$/.exec(value);
  if (!match) {
    const cause = /^[\d.]+$/.test(value) ? "has no unit" : "is not a size";
    throw new InputError(`${quoted(text)} ${cause}; write one such as 512M, 4G or 1.5GiB`);
  }
  const bytes = Math.ceil(Number(match[1]) * KiB ** SIZE_PREFIXES.indexOf(match[2] ?? "b"));
  if (!Number.isSafeInteger(bytes))
    throw new InputError(`${quoted(text)} is too large; sizes end below 8 PiB`);
  return bytes;
}

export function formatSize(bytes: number): string {
  let power = 0;
  while (power < SIZE_PREFIXES.length - 1 && bytes >= KiB ** (power + 1)) power++;
  if (power === 0) return `${Math.round(bytes)} B`;
  // Rounded down, so that a host a little short of 64 GiB never reads as 64 GiB.
  const figure = Math.floor((bytes / KiB ** power) * 100) / 100;
  return `${figure} ${SIZE_PREFIXES.charAt(power).toUpperCase()}iB`;
}

const DURATION_UNITS: [RegExp, number][] = [
  [/^(ms|msec)$/, 1],
  [/^(s|secs?|seconds?)$/, SECOND_MS],
  [/^(m|mins?|minutes?)$/, MINUTE_MS],
  [/^(h|hrs?|hours?)$/, HOUR_MS],
  [/^(d|days?)$/, DAY_MS],
  [/^(w|weeks?)$/, 7 * DAY_MS],
];
const MAX_DURATION_MS = 3650 * DAY_MS;

/** Slurm's clock forms: M:S, H:M:S, D-H, D-H:M and D-H:M:S. */
function readClock(value: string): number {
  const match = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(value);
  const fields = match?.[2]?.split(":").map(Number) ?? [];
  const days = match?.[1];
  if (days === undefined && fields.length < 2) return Number.NaN;
  const [hours = 0, minutes = 0, seconds = 0] =
    days === undefined && fields.length === 2 ? [0, ...fields] : fields;
  return Number(days ?? 0) * DAY_MS + hours * HOUR_MS + minutes * MINUTE_MS + seconds * SECOND_MS;
}

function readUnits(value: string): number {
  const parts = [...value.matchAll(/(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*/gy)];
  if (parts.length === 0 || parts.map((part) => part[0]).join("") !== value) return Number.NaN;
  return parts.reduce((sum, [, figure, unit = ""]) => {
    return sum + Number(figure) * (DURATION_UNITS.find(([name]) => name.test(unit))?.[1] ?? Number.NaN);
  }, 0);
}

/** Reads `90s`, `2h30m` or `1-12:00:00` as milliseconds. Only zero may go without a unit. */
export function parseDuration(text: string): number {
  const value = text.trim().toLowerCase();
  if (value === "0") return 0;
  const read = /[:-]/.test(value) ? readClock : readUnits;
  const ms = value.length <= MAX_VALUE_LENGTH ? Math.round(read(value)) : Number.NaN;
  if (Number.isNaN(ms)) {
    const cause = /^[\d.]+$/.test(value) ? "has no unit" : "is not a duration";
    throw new InputError(`${quoted(text)} ${cause}; write one such as 90s, 2h30m or 1-12:00:00`);
  }
  if (ms > MAX_DURATION_MS) throw new InputError(`${quoted(text)} is too long; durations end at 3650d`);
  return ms;
}

/** The two largest units of a duration, in a form that `parseDuration` reads. */
export function formatDuration(ms: number): string {
  if (ms < SECOND_MS) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < MINUTE_MS) return `${Math.floor(ms / 100) / 10}s`;
  const parts = [
    [Math.floor(ms / DAY_MS), "d"],
    [Math.floor(ms / HOUR_MS) % 24, "h"],
    [Math.floor(ms / MINUTE_MS) % 60, "m"],
    [Math.floor(ms / SECOND_MS) % 60, "s"],
  ] as const;
  const first = parts.findIndex(([count]) => count > 0);
  return parts
    .slice(first, first + 2)
    .map(([count, unit]) => (count > 0 ? `${count}${unit}` : ""))
    .join("");
}
