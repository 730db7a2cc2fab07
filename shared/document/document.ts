import { InputError } from "../input-error.ts";
import { printable, quoted } from "../text.ts";
import { MiB } from "../units.ts";

export const DOCUMENT_LIMITS = {
  bytes: MiB,
  depth: 32,
  /** Values in a YAML document, counting each alias as all that it stands for. */
  values: 200_000,
  /** A bound on the memory that `Document.lines` takes, where a key is repeated for each value under it. */
  pathCharacters: 8 * MiB,
} as const;

export type Path = readonly PropertyKey[];

/** A JSON or YAML file, parsed but not yet checked against a schema. */
export interface Document {
  source: string;
  value: unknown;
  /** The line of each key and list item, by `pathKey`. */
  lines: ReadonlyMap<string, number>;
  /** How the number or boolean at that path was written: `1.10` has the value 1.1. */
  spelling?(path: Path): string | undefined;
}

export function pathKey(path: Path): string {
  return JSON.stringify(path.map(String));
}

/** The line of the value at that path. For a missing value, it is the line of the nearest parent. */
export function lineOf({ lines }: Pick<Document, "lines">, path: Path): number | undefined {
  for (let length = path.length; length > 0; length--) {
    const line = lines.get(pathKey(path.slice(0, length)));
    if (line !== undefined) return line;
  }
  return undefined;
}

export function placeIn(source: string, line: number | undefined): string {
  return line === undefined ? printable(source) : `${printable(source)}, line ${line}`;
}

export function faultAt(source: string, line: number | undefined, message: string): InputError {
  return new InputError(`${placeIn(source, line)}: ${message}`);
}

/** Fills in a document's `lines`, refusing a repeated key. */
export function lineRecorder(source: string) {
  const lines = new Map<string, number>();
  let characters = 0;
  function record(path: Path, line: number): void {
    const [key, name] = [pathKey(path), String(path.at(-1))];
    const earlier = lines.get(key);
    characters += key.length;
    if (earlier) throw faultAt(source, line, `${quoted(name)} is also on line ${earlier}; keep one`);
    if (name === "__proto__") throw faultAt(source, line, `${quoted(name)} may not be a key`);
    if (characters > DOCUMENT_LIMITS.pathCharacters)
      throw faultAt(source, line, "has too many values under long keys");
    lines.set(key, line);
  }
  return { lines, record };
}

export const TOO_DEEP = `is nested more than ${DOCUMENT_LIMITS.depth} levels deep`;

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
