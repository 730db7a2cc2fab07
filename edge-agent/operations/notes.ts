import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import type { OperationRef } from "../../events/commands.ts";
import { replaceFileSync } from "../../shared/system/replace-file.ts";
import { DAY_MS } from "../../shared/units.ts";

/** What an operation has found so far, saved in case the agent restarts and has to run it again. */
export interface OperationNotes {
  read<T>(shape: z.ZodType<T>): T | null;
  write(value: unknown): void;
}

export const NO_NOTES: OperationNotes = { read: () => null, write: () => {} };

const KEPT_MS = 30 * DAY_MS;
const Stored = z.object({ version: z.literal(1), value: z.unknown() });

function forgetOld(directory: string): void {
  for (const name of readdirSync(directory)) {
    const path = join(directory, name);
    if (statSync(path).mtimeMs < Date.now() - KEPT_MS) rmSync(path);
  }
}

/** Notes are not synced to disk, because they name processes, and no process outlives a loss of power. */
export function notesOf(stateDirectory: string, ref: OperationRef): OperationNotes {
  const path = join(stateDirectory, "operation-notes", `${ref.tenant ?? ""}.${ref.requestId}.json`);
  return {
    read(shape) {
      try {
        return shape.parse(Stored.parse(JSON.parse(readFileSync(path, "utf8"))).value);
      } catch {
        return null;
      }
    },
    write(value) {
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      forgetOld(dirname(path));
      replaceFileSync(path, JSON.stringify({ version: 1, value }));
    },
  };
}
