import { closeSync, readFileSync, readSync, statSync, writeFileSync } from "node:fs";
import { logChunkKey, logEndKey } from "../../events/connection.ts";
import { MiB } from "../../shared/units.ts";
import { masked, undecidedBytes } from "./masking.ts";
import { openOwned } from "./owned-file.ts";

export type PutChunk = (key: string, body: Buffer) => Promise<void>;

const CHUNK_BYTES = MiB;
const UPLOADS_AT_ONCE = 8;
const MARK_BYTES = 256;

let uploads = 0;
const queued: (() => void)[] = [];

/** Limits how many chunks are in memory at once, however many jobs flood their output. */
async function inTurn(work: () => Promise<void>): Promise<void> {
  if (uploads < UPLOADS_AT_ONCE) uploads++;
  else await new Promise<void>((resolve) => queued.push(resolve));
  try {
    await work();
  } finally {
    const next = queued.shift();
    if (next) next();
    else uploads--;
  }
}

export function sizeOf(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.size ?? 0;
}

/** Copies one output file to the log bucket as it grows, up to a cap. */
export class StreamShipper {
  shippedBytes = 0;
  /** The next byte's place in the file. It is behind `shippedBytes` once the job has emptied the file. */
  private position = 0;
  /**
   * The bytes just before `position`, as they were read. If the file no longer has them, it has been emptied.
   */
  private mark: Buffer = Buffer.alloc(0);

  constructor(
    readonly path: string,
    private readonly prefix: string,
    private readonly capBytes: number,
    private readonly put: PutChunk,
  ) {
    if (sizeOf(`${path}.shipped`) === 0) return;
    const [, shipped, position] = /^(\d+) (\d+)/.exec(readFileSync(`${path}.shipped`, "utf8")) ?? [];
    this.shippedBytes = Number(shipped ?? 0);
    this.position = Number(position ?? 0);
    if (sizeOf(path) >= this.position) this.mark = this.bytesBefore(this.position);
  }

  get truncated(): boolean {
    return this.shippedBytes >= this.capBytes && sizeOf(this.path) > this.position;
  }

  isBehind(size = sizeOf(this.path)): boolean {
    // Opening /dev/stdout with > empties the file, which may since have grown past its old size.
    if (size < this.position || !this.bytesBefore(this.position).equals(this.mark)) {
      this.position = 0;
      this.mark = Buffer.alloc(0);
    }
    return size > this.position && this.shippedBytes < this.capBytes;
  }

  /**
   * Ships what the file holds now. Calls must not overlap. `ended` means that nothing more will be written.
   */
  async catchUp(secrets: () => Promise<Buffer[]>, ended: boolean): Promise<void> {
    const size = sizeOf(this.path);
    if (size === 0 && this.position === 0) return;
    for (let from = -1; from !== this.shippedBytes && this.isBehind() && this.position < size; ) {
      from = this.shippedBytes;
      const patterns = await secrets();
      await inTurn(async () => {
        if (this.isBehind()) await this.ship(this.readChunk(patterns, ended));
      });
    }
  }

  /** Tells readers that no more will come. */
  markEnd(): Promise<void> {
    return this.put(logEndKey(this.prefix, this.truncated), Buffer.alloc(0));
  }

  private bytesBefore(end: number): Buffer {
    const bytes = Buffer.alloc(Math.min(MARK_BYTES, end));
    if (end === 0) return bytes;
    const file = openOwned(this.path);
    try {
      return bytes.subarray(0, readSync(file, bytes, 0, bytes.length, end - bytes.length));
    } finally {
      closeSync(file);
    }
  }

  /** Reads a margin on each side, since a secret may straddle two chunks. */
  private readChunk(secrets: readonly Buffer[], ended: boolean): Buffer {
    const margin = Math.max(0, ...secrets.map(({ length }) => length));
    const before = Math.min(margin, this.position);
    const waiting = Math.max(0, sizeOf(this.path) - this.position);
    const wanted = Math.min(CHUNK_BYTES, waiting, this.capBytes - this.shippedBytes);
    const buffer = Buffer.allocUnsafe(before + wanted + margin);
    const file = openOwned(this.path);
    try {
      const data = buffer.subarray(0, readSync(file, buffer, 0, buffer.length, this.position - before));
      const decided = data.length - (ended ? 0 : undecidedBytes(data, secrets));
      return masked(data, secrets).subarray(before, Math.min(before + wanted, decided));
    } finally {
      closeSync(file);
    }
  }

  private async ship(chunk: Buffer): Promise<void> {
    const { length } = chunk;
    if (length === 0) return;
    // These are read before the upload, since the file may be emptied during it.
    const position = this.position + length;
    const mark = this.bytesBefore(position);
    await this.put(logChunkKey(this.prefix, this.shippedBytes), chunk);
    this.shippedBytes += length;
    this.position = position;
    this.mark = mark;
    try {
      // The note is overwritten in place at a fixed length, so that it needs no new disk space and is never
      // seen empty.
      const text = `${this.shippedBytes} ${this.position}`.padEnd(40);
      writeFileSync(`${this.path}.shipped`, text, { flag: this.shippedBytes === length ? "w" : "r+" });
    } catch {
      // After a restart, the chunks since the last note are sent again.
    }
  }
}
