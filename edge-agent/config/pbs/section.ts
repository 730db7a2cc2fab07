import * as z from "zod";
import { Text } from "../../../events/names.ts";
import { isMapping, type Path } from "../../../shared/document/document.ts";
import { type DocumentFault, examine } from "../../../shared/document/validate.ts";
import { Size } from "../../../shared/written-values.ts";
import { OFF, ON, type PerHostFlag, parsePerHostFlag, withHostLists } from "./per-host-flag.ts";

export interface Findings {
  faults: DocumentFault[];
  /** Keys that the config does not carry over, each with the reason. */
  dropped: DocumentFault[];
}

const FLAG_RULE = 'must be true, false, or text such as "host in: gpu*" or "vntype not in: login"';

const Flag = z.unknown().transform((value, context): PerHostFlag => {
  const text = typeof value === "object" ? "" : String(value);
  const found = /^(true|1)$/i.test(text) ? ON : /^(false|0)$/i.test(text) ? OFF : parsePerHostFlag(text);
  if (!found) context.issues.push({ code: "custom", input: value, message: FLAG_RULE });
  return found ?? OFF;
});

const Globs = z
  .array(Text.trim().max(256))
  .max(5000)
  .transform((globs) => globs.filter(Boolean));

/** In PBS, a size with no unit is in bytes, and the unit `w` is a word of eight bytes. */
const PbsSize = z.preprocess((value) => {
  const [, figure, prefix = "", word] = /^\s*(\d{1,16})\s*(?:([kmgtp]?)(w))?\s*$/i.exec(String(value)) ?? [];
  return figure === undefined || typeof value === "object"
    ? value
    : `${Number(figure) * (word ? 8 : 1)}${prefix}b`;
}, Size);

/** Older files put their numbers in quotes. */
export function pbsNumber(schema: z.ZodNumber) {
  return z.preprocess(
    (value) => (typeof value === "string" && /^\d+(\.\d+)?$/.test(value.trim()) ? Number(value) : value),
    schema,
  );
}

/**
 * One object of a pbs_cgroups file. It remembers which keys were read, so that all the others can be
 * reported.
 */
export class Section {
  private readonly asked = new Set<string>();
  private readonly children: Section[] = [];

  constructor(
    private readonly entries: Record<string, unknown>,
    private readonly path: Path,
    private readonly findings: Findings,
  ) {}

  has(key: string): boolean {
    this.asked.add(key);
    return Object.hasOwn(this.entries, key);
  }

  read<T>(key: string, schema: z.ZodType<T>, fallback: T): T {
    if (!this.has(key)) return fallback;
    const result = examine(schema, this.entries[key]);
    if (result.ok) return result.data;
    this.findings.faults.push(
      ...result.faults.map((fault) => ({ ...fault, path: [...this.path, key, ...fault.path] })),
    );
    return fallback;
  }

  flag(key: string, fallback: boolean): PerHostFlag {
    return this.read(key, Flag, fallback ? ON : OFF);
  }

  /** Whether the value is a number. Some keys take either a number or anything that `flag` reads. */
  isNumeric(key: string): boolean {
    return this.has(key) && examine(pbsNumber(z.number()), this.entries[key]).ok;
  }

  bytes(key: string): number {
    return this.read(key, PbsSize, 0);
  }

  enabled(fallback: boolean): PerHostFlag {
    return withHostLists(this.flag("enabled", fallback), {
      excludeHosts: this.read("exclude_hosts", Globs, []),
      excludeTypes: this.read("exclude_vntypes", Globs, []),
      includeHosts: this.read("include_hosts", Globs, []),
      onlyHosts: this.read("run_only_on_hosts", Globs, []),
    });
  }

  section(key: string): Section {
    const entries = this.read(
      key,
      z.custom<Record<string, unknown>>(isMapping, { error: "must be an object" }),
      {},
    );
    const child = new Section(entries, [...this.path, key], this.findings);
    this.children.push(child);
    return child;
  }

  /** Says why the key is not carried over, if the file has it. */
  drop(key: string, message: string): void {
    if (this.has(key)) this.findings.dropped.push({ path: [...this.path, key], message });
  }

  /**
   * Lists the keys, here and below, that nothing has read, each with the known keys that it might be a
   * misspelling of.
   */
  unknownKeys(): { path: Path; key: string; known: string[] }[] {
    const known = [...this.asked];
    const own = Object.keys(this.entries).filter((key) => !this.asked.has(key));
    return [
      ...own.map((key) => ({ path: [...this.path, key], key, known })),
      ...this.children.flatMap((child) => child.unknownKeys()),
    ];
  }
}
