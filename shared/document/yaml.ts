import * as YAML from "yaml";
import { printable, quoted, shorten } from "../text.ts";
import {
  DOCUMENT_LIMITS,
  type Document,
  faultAt,
  isMapping,
  lineRecorder,
  type Path,
  pathKey,
  TOO_DEEP,
} from "./document.ts";

const ADVICE: Partial<Record<YAML.ErrorCode, string>> = {
  MULTIPLE_DOCS: "a second document starts here; keep one document in the file",
  BAD_SCALAR_START: "has a value that starts with %, @ or another of YAML's marks; put quotes around it",
  TAB_AS_INDENT: "is indented with a tab; YAML needs spaces",
  BLOCK_AS_IMPLICIT_KEY: 'has a second colon or a wrong indent; put quotes around a value that holds ": "',
};

/** What pasting from a page leaves on a line, where the parser's own words would not point at it. */
const SLIPS: [RegExp, string][] = [
  [/^\s*```/, "is a Markdown fence; remove it"],
  [/\u00a0/, "holds a no-break space; type a plain space in its place"],
  [/[“”]/, 'holds curly quotes; type " in their place'],
  [/^\s*[\w-]+:[^\s:]\S*\s*$/, "has no space after its colon; add one"],
];

/** The parser's memory grows with depth, so depth is checked as the text is read. */
function readTokens(text: string, source: string, counter: YAML.LineCounter): YAML.CST.Token[] {
  const parser = new YAML.Parser(counter.addNewLine);
  const tokens: YAML.CST.Token[] = [];
  let count = 0;
  counter.addNewLine(0);
  for (const lexeme of new YAML.Lexer().lex(text)) {
    tokens.push(...parser.next(lexeme));
    if (parser.stack.length > DOCUMENT_LIMITS.depth + 3)
      throw faultAt(source, counter.lineStarts.length, TOO_DEEP);
    if (++count > DOCUMENT_LIMITS.values)
      throw faultAt(
        source,
        undefined,
        `has too many values for YAML (the limit is ${DOCUMENT_LIMITS.values}); write it as JSON`,
      );
  }
  return [...tokens, ...parser.end()];
}

function compose(text: string, source: string, counter: YAML.LineCounter): unknown {
  // The library's own check for repeated keys takes quadratic time.
  const composer = new YAML.Composer({ uniqueKeys: false, schema: "core" });
  const documents = [...composer.compose(readTokens(text, source, counter), true, text.length)];
  const [fault] = documents.flatMap((document) => [...document.errors, ...document.warnings]);
  if (fault) {
    const { line } = counter.linePos(fault.pos[0]);
    const written = text.slice(counter.lineStarts[line - 1], counter.lineStarts[line]);
    const slip = SLIPS.find(([pattern]) => pattern.test(written))?.[1];
    throw faultAt(source, line, slip ?? ADVICE[fault.code] ?? printable(shorten(fault.message, 200)));
  }
  const [first, second] = documents.filter(
    ({ contents }) => !(YAML.isScalar(contents) && contents.value === null),
  );
  if (second?.contents)
    throw faultAt(source, counter.linePos(second.range[0]).line, `${ADVICE.MULTIPLE_DOCS}`);
  return first?.contents ?? null;
}

/** `007` and `022` are names or masks; read as numbers they would silently lose their zeros. */
function scalar({ value, source }: YAML.Scalar): unknown {
  return typeof value === "number" && /^0\d+$/.test(source ?? "") ? source : value;
}

export function parseYaml(text: string, source: string): Document {
  const counter = new YAML.LineCounter();
  const { lines, record } = lineRecorder(source);
  const spellings = new Map<string, string>();
  const anchors = new Map<string, { value: unknown; size: number; depth: number }>();
  let values = 0;
  let deepest = 0;
  const lineAt = (node: unknown) => counter.linePos(YAML.isNode(node) ? (node.range?.[0] ?? 0) : 0).line;
  const fault = (node: unknown, message: string) => faultAt(source, lineAt(node), message);

  function mapping(node: YAML.YAMLMap, path: Path): Record<string, unknown> {
    const own: Record<string, unknown> = {};
    const merged: unknown[] = [];
    for (const { key, value } of node.items) {
      if (!YAML.isScalar(key)) throw fault(key ?? node, "has a key that is not plain text");
      const name = key.source ?? String(key.value);
      record([...path, name], lineAt(key));
      if (name === "<<" && key.type === "PLAIN") {
        merged.push(convert(value, [...path, name]));
        continue;
      }
      own[name] = convert(value, [...path, name]);
    }
    const bases = merged.flat().reverse();
    if (!bases.every(isMapping)) throw fault(node, "<< needs a mapping, or a list of them");
    return bases.length === 0 ? own : Object.fromEntries([...bases, own].flatMap(Object.entries));
  }

  function resolve(node: YAML.Alias, path: Path): unknown {
    const anchor = anchors.get(node.source);
    if (!anchor)
      throw fault(
        node,
        `${quoted(`*${node.source}`)} names no earlier anchor; put quotes around text that starts with *`,
      );
    values += anchor.size;
    deepest = Math.max(deepest, path.length + anchor.depth);
    if (values > DOCUMENT_LIMITS.values)
      throw fault(node, `its aliases stand for more than ${DOCUMENT_LIMITS.values} values`);
    if (deepest > DOCUMENT_LIMITS.depth) throw fault(node, TOO_DEEP);
    return anchor.value;
  }

  function convert(node: unknown, path: Path): unknown {
    if (YAML.isAlias(node)) return resolve(node, path);
    if (path.length > DOCUMENT_LIMITS.depth) throw fault(node, TOO_DEEP);
    const before = { values, deepest };
    deepest = path.length;
    let value: unknown = null;
    if (YAML.isMap(node)) value = mapping(node, path);
    else if (YAML.isSeq(node)) {
      value = node.items.map((item, index) => {
        record([...path, index], lineAt(item));
        return convert(item, [...path, index]);
      });
    } else if (YAML.isScalar(node)) {
      value = scalar(node);
      if (typeof value !== "string" && node.source) spellings.set(pathKey(path), node.source);
    }
    // Long text counts for more, so that aliases cannot multiply it without bound.
    values += 1 + (typeof value === "string" ? Math.floor(value.length / 64) : 0);
    if (YAML.isNode(node) && node.anchor) {
      anchors.set(node.anchor, { value, size: values - before.values, depth: deepest - path.length });
    }
    deepest = Math.max(deepest, before.deepest);
    return value;
  }

  return { source, value: convert(compose(text, source, counter), []), lines, spellings };
}
