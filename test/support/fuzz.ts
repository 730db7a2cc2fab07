import fc from "fast-check";
import { InputError } from "../../shared/input-error.ts";

export const FUZZ = { seed: 1, numRuns: 1000 };

/** Text made mostly of a grammar's own pieces, so that it gets past a parser's first check. */
export function textFrom(pieces, most = 8) {
  const piece = fc.oneof(
    { weight: 20, arbitrary: fc.constantFrom(...pieces) },
    { weight: 1, arbitrary: fc.string({ unit: "binary", maxLength: 3 }) },
  );
  return fc.array(piece, { maxLength: most }).map((parts) => parts.join(""));
}

/** Undefined for a refusal. Any error but an InputError is a crash. */
export function readOrRefused(read) {
  try {
    return read();
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}
