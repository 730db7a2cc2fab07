import { createReadStream } from "node:fs";
import { codeOf, InputError, messageOf } from "../input-error.ts";
import { printable } from "../text.ts";
import { formatSize } from "../units.ts";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EACCES: "permission denied",
  EISDIR: "it is a directory",
};

/** Reads a file that a person named, or stdin for `-`. It may be a pipe or a device, so its size is found by reading. */
export async function readNamedFile(path: string, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  try {
    let size = 0;
    for await (const chunk of path === "-" || path === "/dev/stdin"
      ? process.stdin
      : createReadStream(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > maxBytes) break;
    }
  } catch (error) {
    throw new InputError(
      printable(`cannot read ${path}: ${CAUSES[codeOf(error) ?? ""] ?? messageOf(error)}`),
    );
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > maxBytes) {
    throw new InputError(`${printable(path)} is larger than the limit of ${formatSize(maxBytes)}`);
  }
  return bytes;
}
