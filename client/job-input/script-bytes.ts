import { isUtf8 } from "node:buffer";
import type { JobSpec } from "../../events/job-spec.ts";
import { decodeText } from "../../shared/decode-text.ts";
import { faultAt } from "../../shared/document/document.ts";

/**
 * A script's bytes, as a string with one character for each. It can be searched and cut as text, and no
 * byte changes, whatever the script's encoding.
 */
export type ScriptBytes = string;

const UTF8_MARK = /^(\xef\xbb\xbf)+/;
const UTF16_MARK = /^(\xff\xfe|\xfe\xff)/;
const DOS_END_MARK = "\x1a";

export function bytesOf(text: string): ScriptBytes {
  return Buffer.from(text).toString("latin1");
}

/**
 * Undoes only what an editor has done that would keep a script from running: UTF-16, a byte order mark, and
 * line endings other than LF. The first line tells how the file was saved.
 */
export function runnableBytes(
  saved: Buffer,
  source: string,
  warn: (line: number, message: string) => void,
): ScriptBytes {
  const whole = saved.toString("latin1");
  if (UTF16_MARK.test(whole)) return bytesOf(decodeText(saved, source));
  const bytes = whole.replace(UTF8_MARK, "");
  const [first = "", second] = bytes.split("\n", 2);
  if (first.includes("\0"))
    throw faultAt(source, 1, "is not text (it holds NUL bytes); save the file as UTF-8");
  if (second === undefined) return /^\s*#|\r$/.test(bytes) ? bytes.replaceAll("\r", "\n") : bytes;
  const isBinary = bytes.includes("\0");
  if (first.endsWith("\r")) {
    if (isBinary)
      throw faultAt(
        source,
        1,
        "ends in CRLF, and mending that would damage the script's binary data; save its text with LF line endings",
      );
    return (bytes.endsWith(DOS_END_MARK) ? bytes.slice(0, -1) : bytes).replaceAll("\r\n", "\n");
  }
  const stray = isBinary ? -1 : bytes.indexOf("\r\n");
  if (stray >= 0)
    warn(
      bytes.slice(0, stray).split("\n").length,
      "ends in CRLF, unlike the first line, so the script runs with that CR in it",
    );
  return bytes;
}

/** The script as a job holds it: as text where it is UTF-8, which any agent can run, and otherwise in base64. */
export function storedScript(bytes: ScriptBytes, args: string[]): JobSpec["script"] {
  const buffer = Buffer.from(bytes, "latin1");
  if (isUtf8(buffer) && !buffer.includes(0)) return { text: buffer.toString(), args };
  return { text: buffer.toString("base64"), encoding: "base64", args };
}
