import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { open, rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../shared/input-error.ts";
import type { Disk } from "./core/ports.ts";

async function flush(path: string, text?: string): Promise<void> {
  const file = await open(path, text === undefined ? "r" : "w", 0o600);
  try {
    if (text !== undefined) await file.writeFile(text);
    await file.sync();
  } finally {
    await file.close();
  }
}

/** The journal's files. Commands hold jobs' environments, so only the agent's user may read them. */
export async function journalDisk(directory: string): Promise<Disk> {
  if (mkdirSync(directory, { recursive: true, mode: 0o700 })) await flush(dirname(directory));
  const path = (name: string) => join(directory, name);
  /** Files whose names are known to be durable too. */
  const listed = new Set<string>();
  return {
    list: () => readdirSync(directory),
    read(name) {
      try {
        return readFileSync(path(name), "utf8");
      } catch (error) {
        if (codeOf(error) === "ENOENT") return null;
        throw error;
      }
    },
    append: (name, text) => appendFileSync(path(name), text, { mode: 0o600 }),
    async sync(name) {
      await flush(path(name));
      if (!listed.has(name)) await flush(directory);
      listed.add(name);
    },
    async replace(name, text) {
      const draft = path(`${name}.new`);
      try {
        await flush(draft, text);
        await rename(draft, path(name));
      } finally {
        rmSync(draft, { force: true });
      }
      await flush(directory);
      listed.add(name);
    },
    remove(name) {
      rmSync(path(name), { force: true });
      listed.delete(name);
    },
  };
}
