import { isUtf8 } from "node:buffer";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { faultAt } from "./document/document.ts";

/** Windows' `copy` adds this to the end of a file that it joins from others. */
const DOS_END_MARK = "\x1a";

/**
 * A file's text, with every line ending in `\n`. As on the web, the file is UTF-8 unless a byte order mark says that
 * it is UTF-16. Any other encoding is refused, because a wrong guess would silently change a name or a command.
 */
export function decodeText(bytes: Uint8Array, source: string): string {
  const decoded = legacyHookDecode(bytes);
  const text = (decoded.endsWith(DOS_END_MARK) ? decoded.slice(0, -1) : decoded).replace(/\r\n?/g, "\n");
  // The decoder puts U+FFFD where bytes are not valid. In a valid file, that character is the author's own.
  const at = text.search(isUtf8(bytes) ? /\0/ : /[\0\ufffd]/);
  if (at < 0) return text;
  const line = text.slice(0, at).split("\n").length;
  const cause =
    text[at] === "\0" ? "is not text (it holds NUL bytes)" : "has a character that is not valid UTF-8";
  throw faultAt(source, line, `${cause}; save the file as UTF-8`);
}
