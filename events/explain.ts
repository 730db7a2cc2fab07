import type * as z from "zod";
import { LIMITS } from "../shared/limits.ts";
import { printable, shorten } from "../shared/text.ts";

export interface Fault {
  /** Such as `spec.resources.cpus`; empty for the value as a whole. */
  field: string;
  message: string;
}

/** The first thing that a schema found wrong, by field. */
export function firstFault(error: z.ZodError): Fault {
  const [issue] = error.issues;
  if (!issue) return { field: "", message: "is not valid" };
  const unknown = issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : [];
  const field = [...issue.path, ...unknown]
    .map((part, index) => (typeof part === "number" ? `[${part}]` : `${index > 0 ? "." : ""}${String(part)}`))
    .join("");
  const cause = issue.code === "invalid_key" ? (issue.issues[0] ?? issue) : issue;
  const message = unknown.length > 0 ? "is not a known field" : cause.message;
  return {
    field: printable(shorten(field, 200)),
    message: printable(shorten(message, LIMITS.reasonLength / 2)),
  };
}

export function explain(error: z.ZodError): string {
  const { field, message } = firstFault(error);
  return field === "" ? message : `${field}: ${message}`;
}
