import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type * as z from "zod";
import { makeDirectory } from "../../edge-agent/make-directory.ts";
import { codeOf, InputError, messageOf } from "../../shared/input-error.ts";

export function makePrivateDirectory(path: string): void {
  makeDirectory(path, 0o700);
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
