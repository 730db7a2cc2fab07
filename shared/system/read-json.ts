import { readFileSync } from "node:fs";
import type * as z from "zod";
import { decodeText } from "../decode-text.ts";
import { examine, formatPath } from "../document/validate.ts";
import { codeOf, InputError, messageOf } from "../input-error.ts";

/** Reads a file that Berth wrote, which a person may since have copied or edited. Undefined if there is none. */
export function readJsonFile<T>(path: string, schema: z.ZodType<T>, remedy: string): T | undefined {
  let value: unknown;
  try {
    value = JSON.parse(decodeText(readFileSync(path), path));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    if (error instanceof InputError) throw error;
    // The parser's own message quotes the file, which may hold a key.
    if (error instanceof SyntaxError) throw new InputError(`${path} is not JSON; ${remedy}`);
    throw new InputError(`cannot read ${path}: ${messageOf(error)}`);
  }
  const result = examine(schema, value);
  if (result.ok) return result.data;
  const { version } = Object(value);
  if (typeof version === "number" && result.faults.some(({ path }) => path[0] === "version"))
    throw new InputError(`${path} is in format ${version}, which this Berth does not know; upgrade Berth`);
  const [fault] = result.faults.map(({ path, message }) => `${formatPath(path)} ${message}`.trim());
  throw new InputError(`${path} is damaged (${fault}); ${remedy}`);
}
