import { DOCUMENT_LIMITS, type Document, faultAt, lineRecorder, TOO_DEEP } from "./document.ts";

/** Finds each key's line in valid JSON, and the repeated keys that `JSON.parse` would let pass. */
function scanLines(text: string, source: string): Map<string, number> {
  const { lines, record } = lineRecorder(source);
  const path: (string | number)[] = [];
  let line = 1;
  let atEntry = false;
  for (const [token] of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],\n]|[^\s"{}[\],:]+/g)) {
    const last = path.at(-1);
    if (token === "\n") line++;
    else if (token === "}" || token === "]") path.pop();
    else if (token === ",") {
      if (typeof last === "number") path[path.length - 1] = last + 1;
      atEntry = true;
    } else {
      if (atEntry) {
        if (typeof last === "string") path[path.length - 1] = JSON.parse(token);
        record(path, line);
      }
      atEntry = token === "{" || token === "[";
      if (atEntry) path.push(token === "{" ? "" : 0);
      if (path.length > DOCUMENT_LIMITS.depth) throw faultAt(source, line, TOO_DEEP);
    }
  }
  return lines;
}

/** Null where the text is not plain JSON. */
export function parseJson(text: string, source: string): Document | null {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return null;
  }
  return { source, value, lines: scanLines(text, source) };
}

/** JSON as editors allow it, with its comments and trailing commas turned into blanks. */
export function blankExtras(text: string): string {
  const blank = (found: string) => (found.startsWith('"') ? found : found.replace(/[^\n]/g, " "));
  return text
    .replace(/"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g, blank)
    .replace(/"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|,(?=\s*[}\]])/g, blank);
}
