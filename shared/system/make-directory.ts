import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf } from "../input-error.ts";

/**
 * Makes a directory and its parents. Node's `recursive` option is not used, because it loops for ever
 * when mkdir fails with ENOENT inside a directory that exists, as it does under /proc.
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
