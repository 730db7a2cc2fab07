// Arguments and variables are bytes, which need not be UTF-8. Each odd byte travels as a lone surrogate, as in Python.
import { isUtf8 } from "node:buffer";

const SURROGATES = 0xdc00;
const ODD_BYTE = /([\udc80-\udcff])/u;

/** Takes text in which each character stands for one byte. */
export function fromLatin1(text: string): string {
  const bytes = Buffer.from(text, "latin1");
  if (isUtf8(bytes)) return bytes.toString();
  return text.replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(SURROGATES + byte.charCodeAt(0)));
}

export function bytesOf(text: string): Buffer {
  const parts = text.split(ODD_BYTE);
  return Buffer.concat(
    parts.map((part, at) => (at % 2 ? Buffer.of(part.charCodeAt(0) - SURROGATES) : Buffer.from(part))),
  );
}

export function variablesOf(assignments: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    assignments.flatMap((text) => (/^[^=]+=/.test(text) ? [text.split(/=(.*)/s, 2)] : [])),
  );
}
