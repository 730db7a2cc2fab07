import {
  closeSync,
  constants,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  statSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { codeOf } from "../../shared/input-error.ts";

/** ENODEV is what an open control file gives once its cgroup has been removed. */
export function isGone(error: unknown): boolean {
  return codeOf(error) === "ENOENT" || codeOf(error) === "ENODEV";
}

// One buffer is reused, because control files report a size of 0, for which readFileSync allocates 64 KiB
// each time.
const chunk = Buffer.allocUnsafe(16_384);

/** Returns null if the kernel has no such file. */
export function readText(path: string): string | null {
  let fd: number | undefined;
  try {
    fd = openSync(path, "r");
    let text = "";
    for (let size = readSync(fd, chunk); size > 0; size = readSync(fd, chunk))
      text += chunk.toString("latin1", 0, size);
    return text.trim();
  } catch (error) {
    if (isGone(error) || codeOf(error) === "EOPNOTSUPP") return null;
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Writes without creating the file, so that a missing one fails with ENOENT rather than EACCES. */
export function writeText(path: string, value: string): void {
  const fd = openSync(path, constants.O_WRONLY);
  try {
    writeSync(fd, `${value}\n`);
  } finally {
    closeSync(fd);
  }
}

export function writeIfPresent(path: string, value: string): boolean {
  try {
    writeText(path, value);
    return true;
  } catch (error) {
    if (isGone(error)) return false;
    throw error;
  }
}

/** Returns null for a missing file, for v2's `max`, and for the huge number that means "no limit" on v1. */
export function numberIn(text: string | null): number | null {
  return text !== null && /^\d+$/.test(text) && Number.isSafeInteger(Number(text)) ? Number(text) : null;
}

/** One figure from a file of `key value` lines. */
export function fieldIn(text: string | null, key: string): number | null {
  const line = text?.split("\n").find((each) => each.startsWith(`${key} `));
  return numberIn(line?.slice(key.length + 1) ?? null);
}

/** Returns false if the directory already exists. */
export function makeDirectory(path: string): boolean {
  try {
    mkdirSync(path, 0o755);
    return true;
  } catch (error) {
    if (codeOf(error) === "EEXIST") return false;
    throw error;
  }
}

export function childNames(directory: string): string[] {
  try {
    const entries = readdirSync(directory, { withFileTypes: true });
    return entries.filter((entry) => entry.isDirectory()).map((entry) => entry.name);
  } catch (error) {
    if (isGone(error)) return [];
    throw error;
  }
}

/** A cgroup and all beneath it, deepest first. */
export function subtree(directory: string): string[] {
  // A directory's link count is two plus its subdirectories. Checking it avoids listing a leaf cgroup's many
  // files.
  if ((statSync(directory, { throwIfNoEntry: false })?.nlink ?? 2) === 2) return [directory];
  return [...childNames(directory).flatMap((name) => subtree(join(directory, name))), directory];
}

/**
 * Leaves out processes of another pid namespace. They are listed as 0, and `kill 0` would hit our own group.
 */
export function pidsIn(directory: string): number[] {
  const lines = readText(`${directory}/cgroup.procs`)?.split("\n") ?? [];
  return lines.map(Number).filter((pid) => pid > 0);
}

/** The directory for each controller. */
export type Paths = Readonly<Record<string, string>>;

/** Co-mounted controllers share a directory. */
export function directoriesOf(paths: Paths): string[] {
  return [...new Set(Object.values(paths))];
}

/** Appends a name to each path. It avoids `path.join`, which is slow enough to show in the cost of a job. */
export function beneath(paths: Paths, name: string): Paths {
  return Object.fromEntries(
    Object.entries(paths).map(([controller, path]) => [controller, `${path.replace(/\/$/, "")}/${name}`]),
  );
}

/** Reads a control file of one cgroup. Null where the controller or the file is missing. */
export type Read = (controller: string, file: string) => string | null;

export function readerOf(paths: Paths): Read {
  return (controller, file) => {
    const directory = paths[controller];
    return directory === undefined ? null : readText(`${directory}/${file}`);
  };
}
