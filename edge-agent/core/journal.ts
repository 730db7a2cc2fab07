import * as z from "zod";
import { InputError, messageOf } from "../../shared/input-error.ts";
import { MiB, SECOND_MS } from "../../shared/units.ts";
import { type Cancel, type Ports, sleep } from "./ports.ts";
import { parseLine, Tombstones } from "./tombstones.ts";

const FILE = "journal";
const FORMAT = 1;
const RETRY_MS = SECOND_MS;
const LAZY_FLUSH_MS = 200;
const SLACK_BYTES = 2 * MiB;
const MAX_BURIED_IN_MEMORY = 1000;

const Header = z.object({ format: z.int(), incarnation: z.string() });
const Line = z.tuple([z.enum(["put", "drop", "bury"]), z.string(), z.unknown()]);
type Line = z.infer<typeof Line>;

/**
 * A small durable map, kept as an append-only file of JSON lines. Callers that flush together share one
 * fsync.
 */
export class Journal {
  readonly incarnation: string;
  /** Why the last write failed; null while the disk works. */
  fault: string | null = null;
  private readonly live = new Map<string, unknown>();
  private readonly buried = new Map<string, unknown>();
  private readonly tombstones: Tombstones;
  private dirty = new Set<string>();
  private readonly firstWrites = new Map<string, () => void>();
  private bytes = 0;
  /**
   * The file is compacted once it reaches this length. At 0, a new file gets its header with the first write.
   */
  private rewriteAt = 0;
  private last: Promise<boolean> = Promise.resolve(true);
  private next: Promise<boolean> | null = null;
  private pause: Promise<void> | null = null;
  private lazyFlush: Cancel | null = null;
  private archiving = false;

  constructor(private readonly ports: Pick<Ports, "disk" | "clock" | "log" | "newIncarnation">) {
    this.tombstones = new Tombstones(ports.disk, ports.clock);
    const text = ports.disk.read(FILE) ?? "";
    const [first = "", ...lines] = text.split("\n");
    const header = Header.safeParse(parseLine(first)).data;
    this.incarnation = header?.incarnation ?? ports.newIncarnation();
    if (!header) return;
    if (header.format !== FORMAT) {
      throw new InputError(
        `the journal has format ${header.format} and this agent reads ${FORMAT}; run the version that wrote it`,
      );
    }
    this.bytes = text.length;
    this.rewriteAt = text.length + SLACK_BYTES;
    for (const line of lines) {
      // A line that does not parse was cut short by a crash or a full disk, so nothing has acted on it.
      const parsed = Line.safeParse(parseLine(line)).data;
      if (parsed) this.apply(parsed);
    }
    // The last agent may have died between its append and its fsync.
    for (const key of [...this.live.keys(), ...this.buried.keys()]) this.dirty.add(key);
  }

  get isNew(): boolean {
    return this.bytes === 0;
  }

  get(key: string): unknown {
    return this.live.get(key);
  }

  valuesUnder(prefix: string): unknown[] {
    return [...this.live].flatMap(([key, value]) => (key.startsWith(prefix) ? [value] : []));
  }

  put(key: string, value: unknown): void {
    this.change(["put", key, value]);
  }

  /**
   * Has a file of the caller's written before the next lines, which then count as durable only if it was. Null
   * takes back such a write.
   */
  writeFirst(name: string, write: (() => void) | null): void {
    if (write) this.firstWrites.set(name, write);
    else this.firstWrites.delete(name);
  }

  drop(key: string): void {
    if (this.live.has(key)) this.change(["drop", key, null]);
  }

  /** Replaces an entry with a tombstone, which remembers for some weeks that the work is finished. */
  bury(key: string, value: unknown): void {
    this.change(["bury", key, value]);
  }

  tombstone(key: string): unknown {
    return this.buried.get(key) ?? this.tombstones.find(key);
  }

  /** Tries once to make every change so far durable, and returns whether that worked. */
  flush(): Promise<boolean> {
    this.next ??= this.last.then(() => {
      this.next = null;
      return this.write();
    });
    this.last = this.next;
    return this.next;
  }

  /** Returns once every change so far is durable, however long the disk takes to work again. */
  async durable(): Promise<void> {
    while (!(await this.flush())) {
      this.pause ??= sleep(this.ports.clock, RETRY_MS).then(() => {
        this.pause = null;
      });
      await this.pause;
    }
  }

  private apply([verb, key, value]: Line): void {
    if (verb === "put") this.live.set(key, value);
    else this.live.delete(key);
    if (verb === "bury") this.buried.set(key, value);
  }

  private change(line: Line): void {
    this.apply(line);
    this.dirty.add(line[1]);
    this.lazyFlush ??= this.ports.clock.after(LAZY_FLUSH_MS, () => {
      this.lazyFlush = null;
      void this.durable();
    });
  }

  /**
   * Each line starts with a newline, which also ends an incomplete line before it. Drops come last, so that a
   * write that a full disk cuts short never removes an entry without also storing what replaces it.
   */
  private linesFor(keys: Iterable<string>): string {
    const lineFor = (key: string): Line => {
      if (this.live.has(key)) return ["put", key, this.live.get(key)];
      return this.buried.has(key) ? ["bury", key, this.buried.get(key)] : ["drop", key, null];
    };
    const isDrop = ([verb]: Line) => Number(verb === "drop");
    const lines = Array.from(keys, lineFor).sort((a, b) => isDrop(a) - isDrop(b));
    return lines.map((line) => `\n${JSON.stringify(line)}`).join("");
  }

  private async write(): Promise<boolean> {
    const keys = this.dirty;
    if (keys.size === 0 && !this.isNew) return true;
    this.dirty = new Set();
    try {
      for (const [name, write] of this.firstWrites) {
        write();
        this.firstWrites.delete(name);
      }
      if (this.bytes >= this.rewriteAt) await this.rewrite();
      else await this.append(keys);
    } catch (error) {
      this.dirty = new Set([...keys, ...this.dirty]);
      if (this.fault === null) this.ports.log.warn({ error: messageOf(error) }, "cannot write the journal");
      this.fault = messageOf(error);
      return false;
    }
    this.fault = null;
    if (this.buried.size >= MAX_BURIED_IN_MEMORY && !this.archiving) void this.archive();
    return true;
  }

  private async append(keys: Iterable<string>): Promise<void> {
    const text = this.linesFor(keys);
    this.ports.disk.append(FILE, text);
    this.bytes += text.length;
    await this.ports.disk.sync(FILE);
  }

  private async rewrite(): Promise<void> {
    const header = JSON.stringify({ format: FORMAT, incarnation: this.incarnation });
    const text = header + this.linesFor([...this.live.keys(), ...this.buried.keys()]);
    await this.ports.disk.replace(FILE, text);
    this.bytes = text.length;
    this.rewriteAt = 2 * text.length + SLACK_BYTES;
  }

  /**
   * Moves tombstones to their own files in the background, so that no job's start waits for the many fsyncs.
   */
  private async archive(): Promise<void> {
    this.archiving = true;
    const entries = [...this.buried];
    try {
      await this.tombstones.add(entries);
      for (const [key] of entries) this.buried.delete(key);
    } catch (error) {
      this.ports.log.warn({ error: messageOf(error) }, "cannot file tombstones; they stay in the journal");
    }
    this.archiving = false;
  }
}
