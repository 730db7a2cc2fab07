// LevelDB appends each write to a log and leaves it in the kernel's cache. Its own way to sync makes every
// other write wait for the disk, so the logs are synced from outside instead, and only when someone must wait.
import fs from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { codeOf } from "../../../shared/input-error.ts";
import { syncDirectory } from "../private-files.ts";

/** How many bytes of each log are known to be on the disk. A log that has fewer has been damaged. */
const SyncedSizes = z.object({ version: z.literal(1), logs: z.record(z.string(), z.int()) });

/** The record is rewritten in place, and a disk writes this much either whole or not at all. */
const RECORD_BYTES = 512;

export function isLog(name: string): boolean {
  return /^\d+\.log$/.test(name);
}

/** It lies beside the table's folder, so that it is still there if the folder is lost. */
export function syncedSizesFile(directory: string): string {
  return `${directory}.synced`;
}

/** Undefined for a table that the record does not cover, such as one from before there was a record. */
export function readSyncedSizes(directory: string): Record<string, number> | undefined {
  try {
    return SyncedSizes.parse(JSON.parse(fs.readFileSync(syncedSizesFile(directory), "utf8"))).logs;
  } catch {
    return undefined;
  }
}

function syncData(file: number): Promise<void> {
  return new Promise((resolve, reject) => fs.fdatasync(file, (error) => (error ? reject(error) : resolve())));
}

export class SyncedLogs {
  private readonly record: number;
  /** The logs whose names are on the disk too. */
  private listed: string[] = [];

  constructor(private readonly directory: string) {
    this.record = fs.openSync(syncedSizesFile(directory), "w", 0o600);
    this.write({});
    fs.fsyncSync(this.record);
    syncDirectory(dirname(directory));
  }

  /** Puts on the disk all that the logs hold at the call. No write may be under way at that moment. */
  async sync(): Promise<void> {
    const logs = fs
      .readdirSync(this.directory)
      .filter(isLog)
      .flatMap((name) => this.open(name) ?? []);
    try {
      if (logs.length === 0) throw new Error("its log has been deleted");
      await Promise.all(logs.map(({ file }) => syncData(file)));
    } finally {
      for (const { file } of logs) fs.closeSync(file);
    }
    if (logs.some(({ name }) => !this.listed.includes(name))) syncDirectory(this.directory);
    this.listed = logs.map(({ name }) => name);
    this.write(Object.fromEntries(logs.map(({ name, bytes }) => [name, bytes])));
  }

  private open(name: string) {
    try {
      const file = fs.openSync(join(this.directory, name), "r");
      return { name, file, bytes: fs.fstatSync(file).size };
    } catch (error) {
      // LevelDB deletes a log once its changes are in a table file, which it has synced.
      if (codeOf(error) === "ENOENT") return undefined;
      throw error;
    }
  }

  /** This needs no sync of its own, since an older record only claims less. */
  private write(logs: Record<string, number>): void {
    fs.writeSync(this.record, JSON.stringify({ version: 1, logs }).padEnd(RECORD_BYTES), 0);
  }
}
