import * as z from "zod";
import { formatIdList, parseIdList } from "./id-list.ts";
import { InputError } from "./input-error.ts";
import { formatDuration, KiB, parseDuration, parseSize } from "./units.ts";

/** A value that people write as text. `z.encode` gives that text back, with nothing rounded away. */
function written<T>(example: string, read: (text: string) => T, write: (value: T) => string) {
  const text = z.union([z.string(), z.number()], { error: `must be ${example}` });
  return z.codec(text, z.custom<T>(), {
    decode(value, context) {
      try {
        return read(String(value));
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        context.issues.push({ code: "custom", input: value, message: error.message });
        return z.NEVER;
      }
    },
    encode: write,
  });
}

export function exactSize(bytes: number): string {
  const power = [4, 3, 2, 1].find((exponent) => bytes % KiB ** exponent === 0) ?? 0;
  return bytes === 0 ? "0" : `${bytes / KiB ** power}${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function exactDuration(ms: number): string {
  const short = formatDuration(ms);
  return ms === 0 ? "0" : parseDuration(short) === ms ? short : `${ms}ms`;
}

/** `4G` in a file, bytes once read. */
export const Size = written("a size, such as 512M or 4G", parseSize, exactSize);
/** `90s` in a file, milliseconds once read. */
export const Duration = written("a duration, such as 90s or 2h30m", parseDuration, exactDuration);
/** `0-3,8` or `[0, 1, 2, 3, 8]` in a file, sorted ids once read. */
export const IdList = z.codec(
  z.union([z.string(), z.number(), z.array(z.union([z.string(), z.number()]))], {
    error: "must be a list of ids, such as 0-3,8",
  }),
  written("a list of ids", parseIdList, formatIdList),
  { decode: String, encode: String },
);
