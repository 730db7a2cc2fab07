import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../input-error.ts";

/**
 * Makes a directory and its parents. Not by Node's `recursive`, which loops for ever where a folder that
 * exists refuses with ENOENT, as /proc does.
 */
export function makeDirectory(path: string, mode?: number): void {
  const parent = dirname(path);
  if (parent !== path && !existsSync(parent)) makeDirectory(parent, mode);
  try {
    mkdirSync(path, { mode });
  } catch (error) {
    if (codeOf(error) !== "EEXIST" || !statSync(path).isDirectory()) throw error;
  }
}
