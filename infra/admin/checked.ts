import type * as z from "zod";
import { InputError } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";

/** Returns the value that an operator gave, or throws an error that names it and the rule that it breaks. */
export function checked<T>(what: string, schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new InputError(`${what} ${quoted(String(value))}: ${result.error.issues[0]?.message}`);
}
