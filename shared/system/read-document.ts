import { DOCUMENT_LIMITS, type Document } from "../document/document.ts";
import { parseDocument } from "../document/parse.ts";
import { readNamedFile } from "./read-file.ts";

/** Reads a YAML or JSON file. The path `-` means standard input. */
export async function readDocument(path: string): Promise<Document> {
  return parseDocument(await readNamedFile(path, DOCUMENT_LIMITS.bytes), path === "-" ? "stdin" : path);
}
