import { delimiter, isAbsolute, resolve } from "node:path";
import which from "which";

export const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** Relative entries of the search path are skipped, so that the working directory cannot supply a program. */
function search(program: string, path: string): string | null {
  const name = program.includes("/") ? resolve(program) : program;
  return which.sync(name, { path, all: true, nothrow: true })?.find(isAbsolute) ?? null;
}

/** The full path of a program, given as a path or as a name on PATH. Null if it is not installed. */
export function findProgram(program: string): string | null {
  return search(program, process.env.PATH ?? "");
}

/** The same for a standard tool such as `flock`, where the system's own copy is preferred to one on PATH. */
export function findSystemProgram(program: string): string | null {
  return search(program, [SYSTEM_PATH, process.env.PATH ?? ""].join(delimiter));
}
