import { chmodSync, existsSync, lstatSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { codeOf, InputError, messageOf } from "../input-error.ts";
import { makeDirectory } from "./make-directory.ts";
import { replaceFileSync } from "./replace-file.ts";

/** The second line of each script. It tells Berth's own scripts from other programs of the same name. */
const MARK = "This runs one of Berth's commands. `berth slurm link` may replace it.";
const MAX_SCRIPT_BYTES = 64 * 1024;

/**
 * A script that runs `program` with `name` as its first argument. No shell may come between, because dash drops
 * variables with odd names, such as bash's functions. It works whether Node takes it for a module or not.
 */
export function commandLink(node: string, program: string, name: string): string {
  // The kernel ends the interpreter's path at a space, and older ones read only 127 bytes.
  const interpreter = /^[!-~]{1,120}$/.test(node) ? node : "/usr/bin/env -S node";
  // Without the dashes, Node would take an --env-file that is meant for the user's script.
  return `#!${interpreter} --
// ${MARK}
const program = ${JSON.stringify(program)};
process.argv.splice(1, 1, program, ${JSON.stringify(name)});
process.getBuiltinModule("node:module").createRequire(program)(program);
`;
}

function isAnothersFile(path: string): boolean {
  if (!lstatSync(path, { throwIfNoEntry: false })) return false;
  const stats = existsSync(path) ? statSync(path) : null;
  if (!stats?.isFile() || stats.size > MAX_SCRIPT_BYTES) return true;
  return readFileSync(path, "latin1").split("\n")[1]?.endsWith(MARK) !== true;
}

/**
 * Writes each script under its name. Unless `force` is set, nothing is written if another program has one of the
 * names. A symbolic link is replaced, and what it points to is never changed.
 */
export function writeCommandLinks(
  directory: string,
  scripts: ReadonlyMap<string, string>,
  force = false,
): void {
  try {
    const taken = force ? [] : [...scripts.keys()].filter((name) => isAnothersFile(join(directory, name)));
    if (taken.length > 0) {
      throw new InputError(
        `${directory} already has ${taken.join(", ")} from something other than Berth, so nothing was written; choose another directory, or add --force to replace them`,
      );
    }
    makeDirectory(directory);
    for (const [name, script] of scripts) {
      const path = join(directory, name);
      replaceFileSync(path, script);
      chmodSync(path, 0o755);
    }
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    throw new InputError(
      `cannot put the commands in ${directory}: ${messageOf(error)}; choose a directory of yours`,
    );
  }
}
