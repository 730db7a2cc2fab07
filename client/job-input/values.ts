import { InputError } from "../../shared/input-error.ts";
import { nearest, quoted } from "../../shared/text.ts";
import { parseDuration, parseSize } from "../../shared/units.ts";

/** Runs `read`, and puts `place` (a flag, or a file and line) before the message of any `InputError`. */
export function within<T>(place: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (error instanceof InputError) error.message = `${place}: ${error.message}`;
    throw error;
  }
}

export function parseInteger(text: string, least = 0): number {
  const value = /^[+-]?\d{1,15}$/.test(text.trim()) ? Number(text) + 0 : Number.NaN;
  if (Number.isNaN(value)) throw new InputError(`${quoted(text)} is not a whole number`);
  if (value < least) throw new InputError(`must be at least ${least}, not ${value}`);
  return value;
}

export const parsePositive = (text: string) => parseInteger(text, 1);
export const parseSigned = (text: string) => parseInteger(text, -Infinity);

export function parseGpuCount(text: string): number {
  if (/^(\d{1,6}(\.0*)?|0?\.\d{1,3}0*)$/.test(text.trim())) return Number(text);
  throw new InputError(
    `${quoted(text)} is not a number of GPUs; write a whole number, or a share of one such as 0.25`,
  );
}

export function parseMemory(text: string): number {
  const bytes = parseSize(text);
  if (bytes > 0) return bytes;
  throw new InputError("must be above 0; leave it out for the host's default, or ask for a whole host");
}

/** Null is no limit. */
export function parseTimeLimit(text: string): number | null {
  if (/^(unlimited|infinite|none)$/i.test(text.trim())) return null;
  const ms = parseDuration(text);
  if (ms === 0 && /[1-9]/.test(text)) throw new InputError(`${quoted(text)} is shorter than 1ms`);
  return ms || null;
}

export function parseChoice<const T extends string>(text: string, choices: readonly T[]): T {
  const choice = choices.find((each) => each === text.trim().toLowerCase());
  if (choice) return choice;
  const hint = choices.length > 4 ? `; the nearest is ${nearest(text, choices)}` : "";
  throw new InputError(`${quoted(text)} is not one of ${choices.join(", ")}${hint}`);
}

export function parseYesNo(text: string): boolean {
  if (/^(y|yes|true|on|1)$/i.test(text.trim())) return true;
  if (/^(n|no|false|off|0)$/i.test(text.trim())) return false;
  throw new InputError(`${quoted(text)} is neither true nor false`);
}

export function parseList(text: string): string[] {
  const items = text.split(",").map((item) => item.trim());
  if (items.includes("")) throw new InputError(`${quoted(text)} has an empty item`);
  return items;
}

/** `NAME=VALUE`, split at the first `=`. The value may be a secret, so no error shows it. */
export function parsePair(text: string, example: string): [name: string, value: string] {
  const at = text.indexOf("=");
  if (at < 1) throw new InputError(`needs a name, = and a value, such as ${example}`);
  const name = text.slice(0, at);
  if (name === "__proto__") throw new InputError(`${quoted(name)} may not be a name`);
  return [name, text.slice(at + 1)];
}

/** A path as an output pattern that names just that path. */
export const asPattern = (path: string) => path.replaceAll("%", "%%");
