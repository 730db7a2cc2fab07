// Reads as much of LevelDB's files as it takes to tell whether they are whole. LevelDB's binding for Node
// cannot be asked to: it skips a log's damaged records in silence, and never checks a table file's sums.
import { KiB } from "../../../shared/units.ts";

const LOG_BLOCK_BYTES = 32 * KiB;
const LOG_HEADER_BYTES = 7;
const FRAGMENT = { whole: 1, first: 2, middle: 3, last: 4 };
const TABLE_FOOTER_BYTES = 48;
const TABLE_MAGIC = 0xdb4775248b80fb57n;

/** LevelDB's sums are CRC-32C, which Node's zlib lacks. */
const CRC_STEPS = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

function addToCrc(crc: number, byte = 0): number {
  return (crc >>> 8) ^ (CRC_STEPS[(crc ^ byte) & 0xff] ?? 0);
}

/** A running CRC in the form in which LevelDB stores it. */
function storedForm(crc: number): number {
  return (((~crc >>> 15) | (~crc << 17)) + 0xa282ead8) >>> 0;
}

function sumOf(bytes: Buffer, start: number, end: number): number {
  let crc = -1;
  for (let at = start; at < end; at++) crc = addToCrc(crc, bytes[at]);
  return storedForm(crc);
}

export interface LogContents {
  /** The records before the first fault, each with the offset at which it ends. */
  records: { data: Buffer; end: number }[];
  /** Whether the fault is worse than a last record that is cut short, which any crash can leave. */
  garbled: boolean;
}

/** Reads a write-ahead log or a manifest, which share a format. */
export function readLog(bytes: Buffer): LogContents {
  const records: LogContents["records"] = [];
  let parts: Buffer[] = [];
  for (let at = 0; at + LOG_HEADER_BYTES <= bytes.length; ) {
    const room = LOG_BLOCK_BYTES - (at % LOG_BLOCK_BYTES);
    if (room < LOG_HEADER_BYTES) {
      at += room;
      continue;
    }
    const type = bytes[at + 6];
    const end = at + LOG_HEADER_BYTES + bytes.readUInt16LE(at + 4);
    if (end > bytes.length && end - at <= room) break;
    const begins = type === FRAGMENT.whole || type === FRAGMENT.first;
    if (
      end - at > room ||
      begins !== (parts.length === 0) ||
      sumOf(bytes, at + 6, end) !== bytes.readUInt32LE(at)
    )
      return { records, garbled: bytes.subarray(at).some((byte) => byte !== 0) };
    parts.push(bytes.subarray(at + LOG_HEADER_BYTES, end));
    at = end;
    if (type === FRAGMENT.first || type === FRAGMENT.middle) continue;
    records.push({ data: Buffer.concat(parts), end });
    parts = [];
  }
  return { records, garbled: false };
}

/** LevelDB numbers every change. A record of a write-ahead log holds those from `first` up to `next`. */
export function changesIn(record: Buffer): { first: bigint; next: bigint } {
  const first = record.readBigUInt64LE(0);
  return { first, next: first + BigInt(record.readUInt32LE(8)) };
}

class Fields {
  at = 0;

  constructor(private readonly bytes: Buffer) {}

  number(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++] ?? 0;
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
  }

  skipText(): void {
    const length = this.number();
    this.at += length;
  }
}

const TAG = { comparator: 1, logNumber: 2, compactPointer: 5, deletedFile: 6, newFile: 7 };

export interface Manifest {
  /** The oldest write-ahead log whose changes are in no table file yet. */
  firstLog: number | undefined;
  /** The size of each table file, by its number. */
  tables: Map<number, number>;
}

export function readManifest({ records }: LogContents): Manifest {
  const manifest: Manifest = { firstLog: undefined, tables: new Map() };
  for (const { data } of records) {
    const fields = new Fields(data);
    while (fields.at < data.length) {
      const tag = fields.number();
      if (tag === TAG.comparator) {
        fields.skipText();
        continue;
      }
      // Every other field begins with a number, which for a file is its level.
      const value = fields.number();
      if (tag === TAG.logNumber) manifest.firstLog = value;
      else if (tag === TAG.compactPointer) fields.skipText();
      else if (tag === TAG.deletedFile) manifest.tables.delete(fields.number());
      else if (tag === TAG.newFile) {
        manifest.tables.set(fields.number(), fields.number());
        fields.skipText();
        fields.skipText();
      }
    }
  }
  return manifest;
}

/** Where the block that begins at `start` can end: after a type byte of 0 or 1 and the sum of all up to it. */
function blockEnd(bytes: Buffer, start: number, after: number, limit: number): number | undefined {
  let crc = -1;
  for (let at = start; at + 5 <= limit; at++) {
    const byte = bytes[at] ?? 0;
    crc = addToCrc(crc, byte);
    if (byte <= 1 && at + 5 > after && storedForm(crc) === bytes.readUInt32LE(at + 1)) return at + 5;
  }
  return undefined;
}

/**
 * A table file is a run of blocks and a footer. The index of the blocks is compressed, so each one's end is
 * found by its sum instead.
 */
export function isWholeTable(bytes: Buffer): boolean {
  const limit = bytes.length - TABLE_FOOTER_BYTES;
  if (limit < 0 || bytes.readBigUInt64LE(bytes.length - 8) !== TABLE_MAGIC) return false;
  const footer = new Fields(bytes.subarray(limit));
  const metaEnd = footer.number() + footer.number() + 5;
  const indexStart = footer.number();
  if (metaEnd !== indexStart || indexStart + footer.number() + 5 !== limit) return false;
  for (let previous = 0, start = 0; start < limit; ) {
    const end = blockEnd(bytes, start, start, limit);
    if (end !== undefined) previous = start;
    // One place in 2³² looks like a block's end by chance, and then the block before ends later.
    const next = end ?? blockEnd(bytes, previous, start, limit);
    if (next === undefined) return false;
    start = next;
  }
  return true;
}
