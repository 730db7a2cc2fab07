import * as z from "zod";

const Value = z.union([z.string(), z.number(), z.boolean(), z.null()]);
const Matcher = z.union([
  Value,
  z.strictObject({ prefix: z.string() }),
  z.strictObject({ suffix: z.string() }),
  z.strictObject({ exists: z.boolean() }),
  z.strictObject({ "anything-but": z.union([Value, z.array(Value)]) }),
]);
type Matcher = z.infer<typeof Matcher>;

export interface Pattern {
  [field: string]: Matcher[] | Pattern;
}

/** The part of EventBridge's pattern language that the local bus knows. */
export const Pattern: z.ZodType<Pattern> = z.lazy(() =>
  z.record(z.string().regex(/^[^$]/), z.union([z.array(Matcher).min(1), Pattern])),
);

function accepts(matcher: Matcher, value: unknown): boolean {
  if (matcher === null || typeof matcher !== "object") return matcher === value;
  if ("exists" in matcher) return matcher.exists === (value !== undefined);
  if ("prefix" in matcher) return typeof value === "string" && value.startsWith(matcher.prefix);
  if ("suffix" in matcher) return typeof value === "string" && value.endsWith(matcher.suffix);
  return value !== undefined && ![matcher["anything-but"]].flat().some((unwanted) => unwanted === value);
}

/** As on EventBridge, a field that holds a list matches if any of its elements does. */
export function matches(pattern: Pattern, event: unknown): boolean {
  return Object.entries(pattern).every(([field, wanted]) => {
    const found = typeof event === "object" && event !== null && Object.hasOwn(event, field);
    const values: unknown[] = [found ? Reflect.get(event, field) : undefined].flat();
    return values.some((value) =>
      Array.isArray(wanted) ? wanted.some((matcher) => accepts(matcher, value)) : matches(wanted, value),
    );
  });
}
