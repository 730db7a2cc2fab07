import { groupBy, mapLimited } from "../../shared/batches.ts";
import { DAY_MS } from "../../shared/units.ts";
import type { Clock, Disk } from "./ports.ts";

const WEEK_MS = 7 * DAY_MS;
/** SQS may keep a command for two weeks, so tombstones are kept for three. */
const WEEKS_KEPT = 3;
const BUCKETS = 32;
const FILE_NAME = /^tombstones-(\d+)-(\d+)$/;

function bucketOf(key: string): number {
  let hash = 0;
  for (let index = 0; index < key.length; index++) hash = (hash * 31 + key.charCodeAt(index)) % 65_521;
  return hash % BUCKETS;
}

export function parseLine(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

/**
 * Remembers finished work on disk rather than in memory. There is a file for each week and hash bucket, so a
 * lookup reads little.
 */
export class Tombstones {
  private readonly files: Set<string>;

  constructor(
    private readonly disk: Disk,
    private readonly clock: Clock,
  ) {
    this.files = new Set(disk.list().filter((name) => FILE_NAME.test(name)));
  }

  find(key: string): unknown {
    const suffix = `-${bucketOf(key)}`;
    const start = `\n${key} `;
    for (const name of this.files) {
      if (!name.endsWith(suffix)) continue;
      const text = this.disk.read(name) ?? "";
      // If a line was cut short, a complete line for the same key follows it.
      for (let at = text.indexOf(start); at >= 0; at = text.indexOf(start, at + 1)) {
        const end = text.indexOf("\n", at + 1);
        const value = parseLine(text.slice(at + start.length, end < 0 ? undefined : end));
        if (value !== undefined) return value;
      }
    }
    return undefined;
  }

  async add(entries: readonly [key: string, value: unknown][]): Promise<void> {
    const week = Math.floor(this.clock.now() / WEEK_MS);
    const byFile = groupBy(entries, ([key]) => `tombstones-${week}-${bucketOf(key)}`);
    const write = async ([name, group]: [string, [string, unknown][]]) => {
      this.disk.append(name, group.map(([key, value]) => `\n${key} ${JSON.stringify(value)}`).join(""));
      this.files.add(name);
      await this.disk.sync(name);
    };
    await mapLimited(byFile, write, 1);
    for (const name of this.files) {
      if (Number(FILE_NAME.exec(name)?.[1]) >= week - WEEKS_KEPT) continue;
      this.disk.remove(name);
      this.files.delete(name);
    }
  }
}
