import type * as z from "zod";
import { InputError } from "../input-error.ts";
import { nearest, plural, printable, quoted, shorten } from "../text.ts";
import { type Document, isMapping, lineOf, type Path, placeIn } from "./document.ts";

export interface DocumentFault {
  path: Path;
  message: string;
}

const MAX_FAULTS = 20;
const KINDS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  tuple: "a list",
  object: "a mapping of keys to values",
  record: "a mapping of keys to values",
};

/** Such as `overrides[2].set.cpus`. */
export function formatPath(path: Path): string {
  const parts = path.map((part, index) =>
    typeof part === "number" ? `[${part}]` : `${index > 0 ? "." : ""}${shorten(String(part), 80)}`,
  );
  return printable(parts.join(""));
}

export function describeValue(value: unknown): string {
  if (typeof value === "string") return quoted(value);
  if (value === null) return "nothing";
  if (Array.isArray(value)) return "a list";
  return isMapping(value) ? "a mapping" : String(value);
}

/** Advice for a value of the wrong type, where adding or removing quotes is the likely fix. */
function quotingFix(expected: string, input: unknown): string {
  if (typeof input === "string" && input.includes("\u00a0"))
    return "; type a plain space for its no-break space";
  if (expected === "string" && input === null) return '; give it a value, or write "" for empty text';
  if (expected === "string") return typeof input === "object" ? "" : "; put quotes around it";
  const bare = expected === "boolean" ? /^(true|false)$/ : /^-?[\d.]+$/;
  return /^(boolean|number|int)$/.test(expected) && typeof input === "string" && bare.test(input)
    ? "; remove the quotes"
    : "";
}

/** Replaces zod's own wording, which is written for programmers. Undefined keeps zod's. */
function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  const found = describeValue(issue.input);
  if (issue.input === undefined) return "is missing";
  if (issue.code === "invalid_type") {
    const fix = quotingFix(issue.expected, issue.input);
    return `must be ${KINDS[issue.expected] ?? issue.expected}, not ${found}${fix}`;
  }
  if (issue.code === "invalid_value") {
    const choices = issue.values.map(String);
    if (choices.length === 1) return `must be ${choices[0]}, not ${found}`;
    const guess = typeof issue.input === "string" ? `; the nearest is ${nearest(issue.input, choices)}` : "";
    return `must be one of ${choices.join(", ")}, not ${found}${guess}`;
  }
  if ((issue.code === "too_small" || issue.code === "too_big") && typeof issue.input === "number") {
    const [inclusive, exclusive] = issue.code === "too_small" ? ["at least", "above"] : ["at most", "below"];
    const bound = issue.code === "too_small" ? issue.minimum : issue.maximum;
    return `must be ${issue.inclusive === false ? exclusive : inclusive} ${bound}, not ${found}`;
  }
  if (issue.code === "too_big" && (typeof issue.input === "string" || Array.isArray(issue.input))) {
    const unit = Array.isArray(issue.input) ? "item" : "character";
    return `has ${plural(issue.input.length, unit)}; the limit is ${issue.maximum}`;
  }
  if (issue.code === "too_small" && issue.minimum === 1 && !issue.exact) return "may not be empty";
  return issue.code === "invalid_union" ? `cannot be ${found}` : undefined;
}

function keysOf(schema: unknown): string[] {
  if (!isMapping(schema)) return [];
  if (isMapping(schema.shape)) return Object.keys(schema.shape);
  const options = isMapping(schema.keyType) ? schema.keyType.options : undefined;
  return Array.isArray(options) ? options.map(String) : [];
}

export function unknownKey(key: string, known: readonly string[]): string {
  const guess = nearest(key, known);
  return guess === undefined ? "is not a known key" : `is not a known key; the nearest is ${guess}`;
}

/** Checks a value, and words each fault for the person who wrote it. */
export function examine<T>(
  schema: z.ZodType<T>,
  value: unknown,
): { ok: true; data: T } | { ok: false; faults: DocumentFault[] } {
  // To suggest the nearest key we need the schema's keys, and zod gives the schema only to this callback.
  const known = new Map<unknown, string[]>();
  const result = schema.safeParse(value, {
    error(issue) {
      if (issue.code === "unrecognized_keys") known.set(issue.keys, keysOf(issue.inst));
      return plainMessage(issue);
    },
  });
  if (result.success) return { ok: true, data: result.data };

  function faultsOf(issue: z.core.$ZodIssue, base: Path): DocumentFault[] {
    const path = [...base, ...issue.path];
    if (issue.code === "unrecognized_keys") {
      const choices = known.get(issue.keys) ?? [];
      return issue.keys
        .slice(0, MAX_FAULTS)
        .map((key) => ({ path: [...path, key], message: unknownKey(key, choices) }));
    }
    if (issue.code === "invalid_key") return issue.issues.flatMap((inner) => faultsOf(inner, path));
    if (issue.code === "invalid_union") {
      // If only one alternative has the value's type, that is the one that the author meant.
      const rightKind = issue.errors.filter(
        (issues) =>
          !issues.some((inner) => inner.path.length === 0 && /^invalid_(type|value)$/.test(inner.code)),
      );
      if (rightKind.length === 1) return rightKind.flat().flatMap((inner) => faultsOf(inner, path));
    }
    return [{ path, message: printable(shorten(issue.message, 1000)) }];
  }
  return {
    ok: false,
    faults: result.error.issues.slice(0, 10 * MAX_FAULTS).flatMap((issue) => faultsOf(issue, [])),
  };
}

/** One line for each fault, in the file's order: `agent.yaml, line 7: cpus.exlude: is not a known key; …`. */
export function documentError(document: Document, faults: readonly DocumentFault[]): InputError {
  const lines = faults
    .map((fault) => ({ ...fault, line: lineOf(document, fault.path) }))
    .sort((a, b) => (a.line ?? 0) - (b.line ?? 0))
    .map(({ line, path, message }) =>
      [placeIn(document.source, line), formatPath(path), message].filter(Boolean).join(": "),
    );
  const more = lines.length > MAX_FAULTS ? ["and more"] : [];
  return new InputError([...lines.slice(0, MAX_FAULTS), ...more].join("\n"));
}

/** Checks a document against a schema, or throws. A caller that has changed the document's value passes it as `value`. */
export function validateDocument<T>(schema: z.ZodType<T>, document: Document, value = document.value): T {
  const result = examine(schema, value);
  if (!result.ok) throw documentError(document, result.faults);
  return result.data;
}
