import { existsSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type * as z from "zod";
import { codeOf, InputError, messageOf } from "../../shared/input-error.ts";

/** Not by Node's `recursive`, which loops for ever where a folder that exists refuses with ENOENT, as /proc does. */
export function makePrivateDirectory(path: string): void {
  if (!existsSync(dirname(path))) makePrivateDirectory(dirname(path));
  try {
    mkdirSync(path, { mode: 0o700 });
  } catch (error) {
    if (codeOf(error) !== "EEXIST" || !statSync(path).isDirectory()) throw error;
  }
}

/** Whole or not at all, and readable by its owner alone. */
export function writePrivateJson(path: string, value: unknown): void {
  makePrivateDirectory(dirname(path));
  const draft = `${path}.${process.pid}.draft`;
  writeFileSync(draft, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600, flush: true });
  renameSync(draft, path);
}

/** Undefined if there is no such file. */
export function readJson<T>(path: string, schema: z.ZodType<T>): T | undefined {
  let value: unknown;
  try {
    value = JSON.parse(readFileSync(path, "utf8").replace(/^\uFEFF/, ""));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw new InputError(`cannot read ${path}: ${messageOf(error)}`);
  }
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw new InputError(
    issue?.path[0] === "version"
      ? `${path} is in a format that this Berth does not know; upgrade Berth, or use another BERTH_HOME`
      : `${path} is damaged (${issue?.path.join(".")}: ${issue?.message}); restore it, or use another BERTH_HOME`,
  );
}
