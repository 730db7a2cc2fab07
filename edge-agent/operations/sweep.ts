import { randomUUID } from "node:crypto";
import { constants } from "node:fs";
import {
  chmod,
  type FileHandle,
  open,
  readdir,
  readFile,
  realpath,
  rename,
  rmdir,
  unlink,
} from "node:fs/promises";
import { isAbsolute } from "node:path";
import { codeOf, messageOf } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";

export type SweepResult =
  | { ok: true; outcome: "swept" | "skipped"; detail: null }
  | { ok: false; outcome: "missing" | "refused" | "failed"; detail: string };

/** Opens a directory without needing the right to read it. Node has no constant for this flag. */
const O_PATH = 0o10000000;
const DIRECTORY = O_PATH | constants.O_DIRECTORY;
/** Deeper directories are first moved to the top, so that any depth costs few descriptors. */
const MAX_OPEN = 32;
/** How often a directory is listed again while something keeps writing to it. */
const MAX_REFILLS = 5;

class Refusal extends Error {}

/**
 * Node has no `unlinkat`, but a path through /proc/self/fd does the same. The name is looked up in the
 * directory that was opened, whatever its owner renames or links meanwhile.
 */
function within(directory: FileHandle, name: Buffer | string = "."): Buffer {
  return Buffer.concat([Buffer.from(`/proc/self/fd/${directory.fd}/`), Buffer.from(name)]);
}

/** The mount id is used because the device number would not tell a bind mount from its parent. */
async function mountOf(directory: FileHandle): Promise<string | undefined> {
  return /^mnt_id:\s*(\d+)/m.exec(await readFile(`/proc/self/fdinfo/${directory.fd}`, "utf8"))?.[1];
}

async function inside<T>(
  parent: FileHandle,
  name: Buffer | string,
  work: (directory: FileHandle) => Promise<T>,
) {
  const directory = await open(within(parent, name), DIRECTORY | constants.O_NOFOLLOW);
  try {
    return await work(directory);
  } finally {
    await directory.close();
  }
}

interface Walk {
  mount: string | undefined;
  top: FileHandle | null;
  depth: number;
  moved: string[];
}

async function empty(parent: FileHandle, name: Buffer | string, walk: Walk): Promise<void> {
  await inside(parent, name, async (directory) => {
    if ((await mountOf(directory)) !== walk.mount) throw new Refusal(`${quoted(`${name}`)} is a mount point`);
    // A user may have left a directory read-only, as Go does with its module cache. Root can empty it anyway.
    if (process.geteuid?.() !== 0) await chmod(`/proc/self/fd/${directory.fd}`, 0o700).catch(() => {});
    if (walk.top && walk.depth >= MAX_OPEN) {
      const shallow = `.sweep-${randomUUID()}`;
      await rename(within(parent, name), within(walk.top, shallow));
      walk.moved.push(shallow);
      return;
    }
    const below = { ...walk, top: walk.top ?? directory, depth: walk.depth + 1 };
    for (const entry of await readdir(within(directory), "buffer")) await remove(directory, entry, below);
    if (walk.top) return;
    for (let next = walk.moved.pop(); next; next = walk.moved.pop()) await remove(directory, next, below);
  });
}

/** False if there was no such entry. */
async function remove(parent: FileHandle, name: Buffer | string, walk: Walk): Promise<boolean> {
  for (let tries = 0; ; tries++) {
    try {
      await unlink(within(parent, name));
      return true;
    } catch (error) {
      if (codeOf(error) === "ENOENT") return tries > 0;
      if (codeOf(error) !== "EISDIR") throw error;
    }
    try {
      await empty(parent, name, walk);
      await rmdir(within(parent, name));
      return true;
    } catch (error) {
      const changed = ["ENOENT", "ENOTDIR", "ENOTEMPTY"].includes(codeOf(error) ?? "");
      if (!changed || tries >= MAX_REFILLS) throw error;
    }
  }
}

const partsOf = (path: string) => path.split("/").filter((part) => part !== "" && part !== ".");

/**
 * The names that lead from one of the bases down to the directory. Returns null if it is not strictly beneath
 * any.
 */
export function pathBelow(bases: readonly string[], directory: string): string[] | null {
  const parts = partsOf(directory);
  const prefixes = isAbsolute(directory) ? bases.map(partsOf) : [[]];
  const prefix = prefixes.find((base) => base.every((part, index) => parts[index] === part));
  const below = prefix ? parts.slice(prefix.length) : [];
  return below.length === 0 || below.includes("..") ? null : below;
}

async function removeBelow(parent: FileHandle, [name = "", ...rest]: string[]): Promise<boolean> {
  if (rest.length === 0)
    return remove(parent, name, { mount: await mountOf(parent), top: null, depth: 0, moved: [] });
  return inside(parent, name, (next) => removeBelow(next, rest)).catch((error) => {
    if (codeOf(error) === "ENOTDIR")
      throw new Refusal(`${quoted(name)} is a link or a file, not a directory`);
    if (codeOf(error) === "ENOENT") return false;
    throw error;
  });
}

/**
 * Removes `directory`, which is absolute or relative to `base`, if it lies strictly under `base`.
 * A link is removed, never followed; the base itself is the operator's and may be one. Never throws.
 */
export async function sweep(base: string | null, directory: string): Promise<SweepResult> {
  if (!base) return { ok: true, outcome: "skipped", detail: null };
  const failure = (outcome: "missing" | "refused" | "failed", detail: string) =>
    ({ ok: false, outcome, detail }) as const;
  let root: FileHandle | undefined;
  try {
    root = await open(base, DIRECTORY);
    const below = pathBelow([base, await realpath(base)], directory);
    if (!below) throw new Refusal(`it is not strictly under the base ${quoted(base)}`);
    if (await removeBelow(root, below)) return { ok: true, outcome: "swept", detail: null };
    return failure("missing", `the directory ${quoted(directory)} does not exist`);
  } catch (error) {
    if (!root && codeOf(error) === "ENOENT")
      return failure("missing", `the base ${quoted(base)} does not exist`);
    if (error instanceof Refusal)
      return failure("refused", `will not sweep ${quoted(directory)}: ${error.message}`);
    const cause = messageOf(error).replace(/\/proc\/self\/fd\/\d+\//g, "");
    return failure("failed", `cannot sweep ${quoted(directory)}: ${cause}`);
  } finally {
    await root?.close();
  }
}
