import { type JSONPath, parse, visit } from "jsonc-parser";
import { DOCUMENT_LIMITS, type Document, faultAt, lineRecorder, pathKey, TOO_DEEP } from "./document.ts";

const AS_EDITORS_ALLOW = { allowTrailingComma: true, disallowComments: false };

class NotJson extends Error {}

/** Reads JSON that may have comments and trailing commas. Null if the text is something else, such as YAML. */
export function parseJson(text: string, source: string): Document | null {
  const { lines, record } = lineRecorder(source);
  const spellings = new Map<string, string>();
  // The parser counts lines from 0.
  function onValue(line: number, path: JSONPath): void {
    if (typeof path.at(-1) === "number") record(path, line + 1);
  }
  function onContainer(line: number, path: JSONPath): void {
    if (path.length >= DOCUMENT_LIMITS.depth) throw faultAt(source, line + 1, TOO_DEEP);
    onValue(line, path);
  }
  try {
    visit(
      text,
      {
        onObjectProperty: (key, _offset, _length, line, _column, path) => record([...path(), key], line + 1),
        onLiteralValue(value, offset, length, line, _column, path) {
          onValue(line, path());
          if (typeof value === "number") spellings.set(pathKey(path()), text.slice(offset, offset + length));
        },
        onObjectBegin: (_offset, _length, line, _column, path) => onContainer(line, path()),
        onArrayBegin: (_offset, _length, line, _column, path) => onContainer(line, path()),
        onError() {
          throw new NotJson();
        },
      },
      AS_EDITORS_ALLOW,
    );
  } catch (error) {
    if (error instanceof NotJson) return null;
    throw error;
  }
  return {
    source,
    value: parse(text, [], AS_EDITORS_ALLOW),
    lines,
    spelling: (path) => spellings.get(pathKey(path)),
  };
}
