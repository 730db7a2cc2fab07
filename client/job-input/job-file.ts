import * as z from "zod";
import { Container, JobSpec, Mpi } from "../../events/job-spec.ts";
import { isGuessed, requireOneEncoding } from "../../shared/decode-text.ts";
import { type Document, isMapping, lineOf, type Path, placeIn } from "../../shared/document/document.ts";
import { parseDocument } from "../../shared/document/parse.ts";
import {
  describeValue,
  documentError,
  examine,
  formatPath,
  unknownKey,
} from "../../shared/document/validate.ts";
import { InputError } from "../../shared/input-error.ts";
import { Constraints, Resources } from "../../shared/resources.ts";
import { printable, quoted } from "../../shared/text.ts";
import { type ChunkDraft, extend, type JobDraft } from "./draft.ts";
import { OPTIONS_BY_NAME } from "./options/all.ts";
import type { JobOption } from "./options/option.ts";
import { within } from "./values.ts";

/** Fields of `JobSpec`, which a file may give exactly as `--dry-run --json` prints them. */
const SPEC_FIELDS = new Map<string, z.ZodType>(
  Object.entries({ ...JobSpec.shape, ...Resources.shape, ...Constraints.shape, ...Container.shape }),
);
const RESOURCE_KEYS = [
  ...Object.keys(Resources.shape),
  ...["cores", "mem", "memory", "swap", "vmem", "hugepages", "gpuModel", "memPerCpu"],
];
/** The keys that each nested mapping may have. */
const SECTIONS = new Map([
  ["resources", RESOURCE_KEYS],
  ["constraints", Object.keys(Constraints.shape)],
  ["container", Object.keys(Container.shape)],
]);
/** These fields also take text with a unit, such as `4G`, which is read by the flag named here. */
const FLAGS_WITH_UNITS = new Map([
  ["memoryBytes", "mem"],
  ["swapBytes", "swap"],
  ["hugepageBytes", "hugepages"],
  ["timeLimitMs", "time"],
  ["graceMs", "grace"],
]);

const camelCase = (key: string) => key.replace(/[-_]([a-z])/g, (_, letter: string) => letter.toUpperCase());
const OPTIONS = new Map([...OPTIONS_BY_NAME].map(([name, option]) => [camelCase(name), option]));
const TOP_KEYS = [...new Set([...OPTIONS.keys(), ...SPEC_FIELDS.keys()])];
const MAX_ITEMS = 4096;
/** The keys under `script` and `mpi` that hold a list of arguments. */
const WORD_LISTS = ["args", "command", "options"];

class JobFile {
  constructor(
    private readonly document: Document,
    private readonly warn: (message: string) => void,
  ) {}

  mapping(value: unknown, path: Path, known: readonly string[]): JobDraft {
    if (!isMapping(value))
      throw this.fault(path, `must be a mapping of keys to values, not ${describeValue(value)}`);
    let draft: JobDraft = {};
    for (const [key, item] of Object.entries(value)) {
      const here = [...path, key];
      if (!known.includes(camelCase(key))) throw this.fault(here, unknownKey(key, known));
      if (item === null) {
        // Some fields may be null. Anywhere else, an empty value is probably a template's unset variable.
        if (!SPEC_FIELDS.get(camelCase(key))?.safeParse(null).success)
          this.warn(`${this.place(here)}: has no value, and is ignored`);
        continue;
      }
      const more = this.entry(camelCase(key), item, here);
      // A dry run prints both `requeue` and `noRequeue`, which agree.
      const twice = Object.entries(more).find(
        ([field, value]) =>
          field in draft &&
          typeof value !== "object" &&
          !(/requeue/i.test(field) && (Reflect.get(draft, field) ?? value) === value),
      )?.[0];
      if (twice) throw this.fault(here, `sets ${twice}, as an earlier key does; keep one`);
      draft = extend(draft, more);
    }
    return draft;
  }

  private entry(key: string, value: unknown, path: Path): JobDraft {
    const section = SECTIONS.get(key);
    if (section) return this.mapping(value, path, section);
    if (key === "command") {
      const command = this.command(value, path);
      return typeof command === "string" ? { commandLine: command } : { command };
    }
    if (key === "steps") return { steps: this.list(value, path, (step, here) => this.command(step, here)) };
    if (key === "script" && typeof value === "string")
      return { script: { text: this.text(value, path), args: [] } };
    if (key === "script")
      return { script: this.exact(JobSpec.shape.script, this.withWords(value, path), path) };
    if (key === "select" && Array.isArray(value)) {
      return { select: this.list(value, path, (chunk, here) => this.chunk(chunk, here)) };
    }
    if (key === "array" && Array.isArray(value))
      return this.entry(key, this.list(value, path, (item, here) => this.text(item, here)).join(","), path);
    if (key === "mpi" && isMapping(value)) {
      const { ranks, programs, options } = this.exact(Mpi, this.withWords(value, path), path);
      return { mpi: true, ranks: ranks ?? undefined, programs, mpiOptions: options };
    }
    if (key === "tasks" && isMapping(value))
      return { askedTasks: this.exact(JobSpec.shape.tasks, value, path) };
    const schema = SPEC_FIELDS.get(key);
    const option = OPTIONS.get(typeof value === "string" ? (FLAGS_WITH_UNITS.get(key) ?? key) : key);
    const isSpecValue = isMapping(value) && schema?.safeParse(value).success;
    const settings = option && !isSpecValue && this.settings(option, value, path);
    if (option && settings) {
      return settings.map(([text, here]) => this.read(option, text, here)).reduce(extend, {});
    }
    if (schema) return { [key]: this.exact(schema, value, path) };
    throw this.fault(path, `cannot be ${describeValue(value)}`);
  }

  /** A key's value as arguments for the flag of the same name. Null if the flag cannot take such a value. */
  private settings(option: JobOption, value: unknown, path: Path): [string, Path][] | null {
    const isPlain = (item: unknown) => typeof item !== "object";
    if (isPlain(value)) return [[this.text(value, path), path]];
    if (Array.isArray(value)) {
      if (!option.repeats || !value.every(isPlain)) return null;
      return this.list(value, path, (item, here) => [this.text(item, here), here]);
    }
    if (!isMapping(value) || option.repeats !== "pairs" || !Object.values(value).every(isPlain)) return null;
    return this.list(Object.keys(value), path, (key) => {
      const name = String(key);
      if (name.includes("=")) throw this.fault([...path, name], "a name may not hold =");
      return [`${name}=${this.text(value[name], [...path, name])}`, [...path, name]];
    });
  }

  private place(path: Path): string {
    return `${placeIn(this.document.source, lineOf(this.document, path))}: ${formatPath(path)}`;
  }

  private read(option: JobOption, text: string, path: Path): JobDraft {
    const place = this.place(path);
    const warn = (message: string) => this.warn(`${place}: ${message}`);
    return within(place, () => option.read(text, { inDirective: false, warn }));
  }

  private chunk(value: unknown, path: Path): ChunkDraft {
    const { count, ...rest } = this.exact(z.looseObject({ count: z.int().min(1).default(1) }), value, path);
    return { count, resources: this.mapping(rest, path, ["resources", ...RESOURCE_KEYS]) };
  }

  private command(value: unknown, path: Path): string | string[] {
    return Array.isArray(value)
      ? value.map((word, index) => this.text(word, [...path, index]))
      : this.text(value, path);
  }

  /** A value exactly as it was written, since YAML would read the argument 1.10 as the number 1.1. */
  private text(value: unknown, path: Path): string {
    if (typeof value === "object") {
      throw this.fault(path, `must be text, not ${describeValue(value)}; put quotes around it`);
    }
    if (typeof value !== "string") return this.document.spelling?.(path) ?? String(value);
    if (/\p{Surrogate}/u.test(value))
      throw this.fault(path, "has a \\u escape that is only half of a character");
    return value;
  }

  /** A copy of a value in which each item of an argument list is text, as it was written. */
  private withWords(value: unknown, path: Path): unknown {
    if (Array.isArray(value)) {
      const isWords = WORD_LISTS.includes(String(path.at(-1)));
      return value.map((item, index) =>
        isWords ? this.text(item, [...path, index]) : this.withWords(item, [...path, index]),
      );
    }
    if (!isMapping(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, this.withWords(item, [...path, key])]),
    );
  }

  private list<T>(value: unknown, path: Path, read: (item: unknown, path: Path) => T): T[] {
    if (!Array.isArray(value)) throw this.fault(path, `must be a list, not ${describeValue(value)}`);
    if (value.length > MAX_ITEMS) throw this.fault(path, `has more than the limit of ${MAX_ITEMS} items`);
    return value.map((item, index) => read(item, [...path, index]));
  }

  private exact<T>(schema: z.ZodType<T>, value: unknown, path: Path): T {
    const result = examine(schema, value);
    if (result.ok) return result.data;
    throw documentError(
      this.document,
      result.faults.map((fault) => ({ ...fault, path: [...path, ...fault.path] })),
    );
  }

  private fault(path: Path, message: string): InputError {
    return documentError(this.document, [{ path, message }]);
  }
}

/** A job file's keys are the flags' names, or the fields of `JobSpec`. */
export function readJobFile(document: Document, warn: (message: string) => void): JobDraft {
  if (document.value === null) throw new InputError(`${placeIn(document.source, undefined)} is empty`);
  return new JobFile(document, warn).mapping(document.value, [], TOP_KEYS);
}

export async function parseJobFile(
  bytes: Buffer,
  source: string,
  warn: (message: string) => void,
): Promise<JobDraft> {
  requireOneEncoding(bytes, source);
  const document = await parseDocument(bytes, source);
  // Nothing in a file's bytes tells Windows-1252 from its Central European or Turkish kin.
  const odd = isGuessed(bytes) && JSON.stringify(document.value).match(/\P{ASCII}/gu);
  if (odd) {
    const letters = quoted([...new Set(odd)].join(""));
    warn(
      `${printable(source)} is not UTF-8, so it is read as Windows-1252, with the characters ${letters}; if those are wrong, save it as UTF-8`,
    );
  }
  return readJobFile(document, warn);
}
