import { open } from "node:fs/promises";
import { codeOf, InputError, messageOf } from "../../shared/input-error.ts";
import { printable } from "../../shared/text.ts";
import { formatSize } from "../../shared/units.ts";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EACCES: "permission denied",
  EISDIR: "it is a directory",
};

/** Reads a file that a person named. It may be a pipe or a device, so its size is found by reading. */
export async function readNamedFile(path: string, mostBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  try {
    const file = await open(path);
    for await (const chunk of file.createReadStream({ end: mostBytes })) chunks.push(chunk);
  } catch (error) {
    throw new InputError(
      printable(`cannot read ${path}: ${CAUSES[codeOf(error) ?? ""] ?? messageOf(error)}`),
    );
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > mostBytes) {
    throw new InputError(`${printable(path)} is larger than the limit of ${formatSize(mostBytes)}`);
  }
  return bytes;
}
