import { closeSync, fsyncSync, openSync } from "node:fs";
import { dirname } from "node:path";
import type * as z from "zod";
import { makeDirectory } from "../../shared/system/make-directory.ts";
import { readJsonFile } from "../../shared/system/read-json.ts";
import { replaceFileSync } from "../../shared/system/replace-file.ts";

export function makePrivateDirectory(path: string): void {
  makeDirectory(path, 0o700);
}

/** A new file outlives a power cut only once its folder, which holds its name, has been synced too. */
export function syncDirectory(path: string): void {
  const directory = openSync(path, "r");
  try {
    fsyncSync(directory);
  } finally {
    closeSync(directory);
  }
}

/** Writes the file atomically, and readable by its owner alone. */
export function writePrivateJson(path: string, value: unknown): void {
  makePrivateDirectory(dirname(path));
  replaceFileSync(path, `${JSON.stringify(value, null, 2)}\n`, { flush: true });
  syncDirectory(dirname(path));
}

/** Returns undefined if there is no such file. */
export function readJson<T>(path: string, schema: z.ZodType<T>): T | undefined {
  return readJsonFile(path, schema, 'restore it, or start afresh with "berth local reset"');
}
