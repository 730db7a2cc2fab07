import { renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type * as z from "zod";
import { makeDirectory } from "../../shared/system/make-directory.ts";
import { readJsonFile } from "../../shared/system/read-json.ts";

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
  return readJsonFile(path, schema, "restore it, or use another BERTH_HOME");
}
