import { isUtf8 } from "node:buffer";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { faultAt } from "./document/document.ts";

/** Windows' `copy` adds this to the end of a file that it joins from others. */
const DOS_END_MARK = "\x1a";

/**
 * A file's text, with every line ending in `\n`. A byte order mark decides the encoding. Without one, the file is
 * UTF-8 if it is valid as that, and otherwise Windows-1252.
 */
export function decodeText(bytes: Uint8Array, source: string): string {
  const decoded = legacyHookDecode(bytes, isUtf8(bytes) ? "utf-8" : "windows-1252");
  const text = (decoded.endsWith(DOS_END_MARK) ? decoded.slice(0, -1) : decoded).replace(/\r\n?/g, "\n");
  // The decoder puts U+FFFD where bytes are not valid. In a valid file, that character is the author's own.
  const at = text.search(isUtf8(bytes) ? /\0/ : /[\0\ufffd]/);
  if (at < 0) return text;
  const line = text.slice(0, at).split("\n").length;
  const cause =
    text[at] === "\0" ? "is not text (it holds NUL bytes)" : "has a character that is not valid UTF-8";
  throw faultAt(source, line, `${cause}; save the file as UTF-8`);
}

/**
 * Bytes that text in Windows-1252 hardly ever has: a character of UTF-8, a long run outside ASCII as in Cyrillic
 * or Chinese, and those that are unassigned or that start Shift-JIS's kana.
 */
const NOT_WINDOWS_1252 =
  /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\x80-\x9f\xa1-\xff]{3}|[\x81-\x83\x8d\x8f\x90\x9d]/;

/** Whether `decodeText` takes the file for Windows-1252. */
export function isGuessed(bytes: Buffer): boolean {
  return !isUtf8(bytes) && !/^(\xff\xfe|\xfe\xff|\xef\xbb\xbf)/.test(bytes.toString("latin1", 0, 3));
}

/** Refuses a file that `decodeText` would take for Windows-1252 but that evidently is not, as a job must not change. */
export function requireOneEncoding(bytes: Buffer, source: string): void {
  if (!isGuessed(bytes)) return;
  const lines = bytes.toString("latin1").split(/\r\n?|\n/);
  if (!lines.some((line) => NOT_WINDOWS_1252.test(line))) return;
  const line = lines.findIndex((each) => !isUtf8(Buffer.from(each, "latin1"))) + 1;
  throw faultAt(
    source,
    line,
    "is not valid UTF-8, and the file is not all Windows-1252 either; save the file as UTF-8",
  );
}
