import { mkdir, readdir, readFile, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../../../shared/input-error.ts";
import { replaceFile } from "../../../shared/system/replace-file.ts";

/**
 * Each part of a key becomes a file name with one of these prefixes. So a name is never `.` or `..`, and the
 * object `a` can exist beside `a/b`.
 */
const FOLDER = "d";
const OBJECT = "o";

function orNothing(error: unknown): undefined {
  if (codeOf(error) !== "ENOENT") throw error;
}

/** Keeps a bucket's objects as files, so that they outlive the process and take none of its memory. */
export class ObjectFiles {
  constructor(private readonly root: string) {}

  async put(key: string, body: Buffer): Promise<void> {
    const path = this.pathOf(key);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await replaceFile(path, body);
  }

  get(key: string): Promise<Buffer | undefined> {
    return readFile(this.pathOf(key)).catch(orNothing);
  }

  delete(key: string): Promise<void> {
    return rm(this.pathOf(key), { force: true });
  }

  /** Deletes every object under a prefix that ends in a slash. */
  removeFolder(prefix: string): Promise<void> {
    return rm(dirname(this.pathOf(prefix)), { recursive: true, force: true });
  }

  /** The first `limit` keys that begin with `prefix` and sort after `after`. */
  async list(prefix: string, after: string, limit: number) {
    const keys = await this.keysIn(prefix.slice(0, prefix.lastIndexOf("/") + 1), prefix);
    const later = keys.filter((key) => key > after).sort();
    const page = await Promise.all(
      later.slice(0, limit).map(async (key) => {
        const found = await stat(this.pathOf(key)).catch(orNothing);
        return found ? [{ key, bytes: found.size, modified: found.mtime }] : [];
      }),
    );
    return { objects: page.flat(), truncated: later.length > limit };
  }

  private async keysIn(folder: string, prefix: string): Promise<string[]> {
    let keys: string[] = [];
    for (const name of (await readdir(dirname(this.pathOf(folder))).catch(orNothing)) ?? []) {
      const key = folder + decodeURIComponent(name.slice(1));
      if (!key.startsWith(prefix)) continue;
      if (name.startsWith(OBJECT)) keys.push(key);
      if (name.startsWith(FOLDER)) keys = keys.concat(await this.keysIn(`${key}/`, prefix));
    }
    return keys;
  }

  private pathOf(key: string): string {
    const parts = key.split("/").map(encodeURIComponent);
    return join(
      this.root,
      ...parts.map((part, index) => (index < parts.length - 1 ? FOLDER : OBJECT) + part),
    );
  }
}
