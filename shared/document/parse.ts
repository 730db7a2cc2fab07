import { decodeText } from "../decode-text.ts";
import { formatSize } from "../units.ts";
import { DOCUMENT_LIMITS, type Document, faultAt } from "./document.ts";
import { parseJson } from "./json.ts";

/**
 * Reads a JSON or YAML file as people save it. Repeated keys and anything past `DOCUMENT_LIMITS` are refused.
 * The YAML parser is loaded only for text that is not JSON. An empty file has the value null.
 */
export async function parseDocument(bytes: Uint8Array, source: string): Promise<Document> {
  if (bytes.length > DOCUMENT_LIMITS.bytes) {
    throw faultAt(source, undefined, `is larger than the limit of ${formatSize(DOCUMENT_LIMITS.bytes)}`);
  }
  const text = decodeText(bytes, source);
  return parseJson(text, source) ?? (await import("./yaml.ts")).parseYaml(text, source);
}
