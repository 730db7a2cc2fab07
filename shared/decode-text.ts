import { InputError } from "./input-error.ts";
import { printable } from "./text.ts";

function startsWith(bytes: Uint8Array, ...prefix: number[]): boolean {
  return prefix.every((byte, index) => bytes[index] === byte);
}

/** Without a byte order mark, UTF-16 shows as a zero beside each ASCII character. */
function utf16Order(bytes: Uint8Array): "utf-16le" | "utf-16be" | undefined {
  if (startsWith(bytes, 0xff, 0xfe)) return "utf-16le";
  if (startsWith(bytes, 0xfe, 0xff)) return "utf-16be";
  const head = bytes.subarray(0, 512);
  const zeros = (parity: number) => head.filter((byte, index) => byte === 0 && index % 2 === parity).length;
  if (zeros(1) > head.length / 4 && zeros(0) < zeros(1) / 4) return "utf-16le";
  if (zeros(0) > head.length / 4 && zeros(1) < zeros(0) / 4) return "utf-16be";
  return undefined;
}

// Node 20 reads windows-1252 as Latin-1, which has control characters in these 32 places.
const WINDOWS_1252 = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

function decode(bytes: Uint8Array): string {
  const order = utf16Order(bytes);
  if (order) return new TextDecoder(order).decode(bytes);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    const latin1 = new TextDecoder("latin1").decode(bytes);
    return latin1.replace(/[\x80-\x9f]/g, (character) => WINDOWS_1252.charAt(character.charCodeAt(0) - 0x80));
  }
}

/**
 * A file's text as its author saw it: UTF-8, UTF-16 or Windows-1252, with no byte order mark or DOS
 * end-of-file mark, and every line ending as `\n`. `source` names the file in errors.
 */
export function decodeText(bytes: Uint8Array, source: string): string {
  const text = decode(bytes);
  if (text.includes("\0")) {
    throw new InputError(`${printable(source)} is not text (it holds NUL bytes); save it as UTF-8`);
  }
  return (text.endsWith("\x1a") ? text.slice(0, -1) : text).replace(/^\ufeff+/, "").replace(/\r\n?/g, "\n");
}
