/** Masking a shorter value would mangle ordinary text, and give the value away. */
const MIN_BYTES = 4;

/**
 * The byte strings to hide. Values are trimmed, since a secret often ends with a newline that a job does not
 * print.
 */
export function patternsOf(values: readonly string[]): Buffer[] {
  return values.map((value) => Buffer.from(value.trim())).filter(({ length }) => length >= MIN_BYTES);
}

/** A copy with each pattern overwritten by as many `*`, so that offsets stay true. */
export function masked(data: Buffer, patterns: readonly Buffer[]): Buffer {
  const copy = patterns.length === 0 ? data : Buffer.from(data);
  for (const pattern of patterns) {
    for (let at = data.indexOf(pattern); at >= 0; at = data.indexOf(pattern, at + 1)) {
      copy.fill("*", at, at + pattern.length);
    }
  }
  return copy;
}

/** How many bytes at the end could be the start of a pattern whose rest is yet to be written. */
export function undecidedBytes(data: Buffer, patterns: readonly Buffer[]): number {
  let longest = 0;
  for (const pattern of patterns) {
    for (let length = Math.min(pattern.length - 1, data.length); length > longest; length--) {
      if (pattern.compare(data, data.length - length, data.length, 0, length) === 0) longest = length;
    }
  }
  return longest;
}
