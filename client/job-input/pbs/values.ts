import { InputError } from "../../../shared/input-error.ts";
import { quoted } from "../../../shared/text.ts";
import { parseSize } from "../../../shared/units.ts";
import type { FlagReader } from "../reader.ts";
import type { Submitter } from "../submitter.ts";
import { asPattern, parseTimeLimit } from "../values.ts";
import { nextTimeAt, timeOn } from "../when.ts";

const WORD_BYTES = 8;

/** In PBS, a number with no unit is bytes, and `kw` is 1,024 words. */
export function pbsSize(text: string): number {
  if (/^\d+[kmgtp]?w$/i.test(text)) return parseSize(text.replace(/w$/i, "b")) * WORD_BYTES;
  return parseSize(/^\d+$/.test(text) ? `${text}b` : text);
}

/** In PBS, a number with no unit is seconds. */
export function pbsTime(text: string): number | null {
  const whole = text.replace(/(?<=^[\d:]+)\.\d+$/, "");
  return parseTimeLimit(/^\d+$/.test(whole) ? `${whole}s` : whole.replace(/^(\d+):(?=\d+:\d+:\d+$)/, "$1-"));
}

/** Reads `[[[[CC]YY]MM]DD]hhmm[.SS]`, in the local time zone. What is left out makes it the next such time. */
export function pbsDate(text: string, now: number): number {
  const [, date = "", hour, minute, second = "0"] =
    /^((?:\d\d){0,4})([01]\d|2[0-3])([0-5]\d)(?:\.([0-5]\d))?$/.exec(text) ?? [];
  const clock: [number, number, number] = [Number(hour), Number(minute), Number(second)];
  if (hour !== undefined && date === "") return nextTimeAt(clock, now);
  const [year, month, day] = [date.slice(0, -4), date.slice(-4, -2), Number(date.slice(-2))];
  const today = new Date(now);
  const hasPassed = new Date(today.getFullYear(), today.getMonth(), day, ...clock).getTime() < now;
  const nextMonth = ((today.getMonth() + Number(hasPassed)) % 12) + 1;
  const time =
    hour &&
    timeOn(
      [year ? Number(year.padStart(4, "20")) : undefined, month ? Number(month) : nextMonth, day],
      clock,
      now,
    );
  if (typeof time === "number") return Math.max(0, time);
  throw new InputError(`${quoted(text)} is not a time; write [[[[CC]YY]MM]DD]hhmm[.SS], such as 1630`);
}

const PATTERNS = new Map([
  ["PBS_JOBID", "%J"],
  ["PBS_JOBNAME", "%x"],
  ["PBS_ARRAYID", "%a"],
  ["PBS_ARRAY_INDEX", "%a"],
]);

/** Reads `[HOST:]PATH` as a file name pattern. Torque expands variables there, and OpenPBS the array's index. */
export function pbsPath(text: string, { directory, environment }: Submitter, { warn }: FlagReader): string {
  return asPattern(text.replace(/^[\w.-]+:(?=[/$~])/, ""))
    .replaceAll("^array_index^", "%a")
    .replace(/^~(?=\/|$)|\$(\w+)|\$\{(\w+)\}/g, (written, plain?: string, braced?: string) => {
      const name = plain ?? braced ?? "HOME";
      const value =
        name === "PBS_O_WORKDIR" ? directory : Object.hasOwn(environment, name) && environment[name];
      const pattern = PATTERNS.get(name) ?? (value && asPattern(value));
      if (!pattern) warn(`${quoted(written)} is not set here, so it is not expanded`);
      return pattern || written;
    });
}

/** Takes the server's name off each id in a list of dependencies, and writes `12[3]` as `12_3` and `12[]` as `12`. */
export function withPlainIds(dependencies: string): string {
  return dependencies
    .replace(/\[(\d*)\]/g, (_, index: string) => index && `_${index}`)
    .replace(/(?<=:[\w-]+)[.@][^:,]*/g, "");
}
