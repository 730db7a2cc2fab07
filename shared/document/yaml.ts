import * as YAML from "yaml";
import { printable, quoted, shorten } from "../text.ts";
import { DOCUMENT_LIMITS, type Document, faultAt, lineRecorder, type Path, TOO_DEEP } from "./document.ts";

/** `007` and `022` are names or masks. Read as numbers, they would silently lose their zeros. */
const ZERO_PADDED: YAML.ScalarTag = {
  tag: "tag:yaml.org,2002:str",
  default: true,
  test: /^0\d+$/,
  resolve: (text) => text,
};

const OPTIONS = {
  schema: "core",
  customTags: (tags) => [ZERO_PADDED, ...tags],
  resolveKnownTags: false,
  merge: true,
  stringKeys: true,
  // The library's own check for repeated keys takes quadratic time, so `lineRecorder` makes it.
  uniqueKeys: false,
} satisfies YAML.ParseOptions & YAML.SchemaOptions;

const ADVICE: Partial<Record<YAML.ErrorCode, string>> = {
  MULTIPLE_DOCS: "a second document starts here; keep one document in the file",
  BAD_SCALAR_START: "has a value that starts with %, @ or another of YAML's marks; put quotes around it",
  NON_STRING_KEY: "has a key that is not plain text; put quotes around it",
  TAB_AS_INDENT: "is indented with a tab; YAML needs spaces",
  BLOCK_AS_IMPLICIT_KEY: 'has a second colon or a wrong indent; put quotes around a value that holds ": "',
};

/** Common slips of typing and pasting, for which the parser's own message would not name the cause. */
const SLIPS: [RegExp, string][] = [
  [/^\s*```/, "is a Markdown fence; remove it"],
  [/\u00a0/, "holds a no-break space; type a plain space in its place"],
  [/[\u201c\u201d]/, 'holds curly quotes; type " in their place'],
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

/** The file's one document, or undefined if the file is empty. */
function compose(text: string, source: string, counter: YAML.LineCounter): YAML.Document | undefined {
  const composer = new YAML.Composer(OPTIONS);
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
  return first;
}

/**
 * Notes where and how each value was written, and puts each anchor's node in place of its aliases. The library's
 * `maxAliasCount` limits how often an anchor is used, but not the size or depth of the result, so those are checked here.
 */
function survey(root: unknown, source: string, counter: YAML.LineCounter) {
  const { lines, record } = lineRecorder(source);
  const unquoted: YAML.Scalar[] = [];
  const anchors = new Map<string, { node: YAML.Node; size: number; depth: number }>();
  let values = 0;
  let deepest = 0;
  const lineAt = (node: unknown) => counter.linePos(YAML.isNode(node) ? (node.range?.[0] ?? 0) : 0).line;
  const fault = (node: unknown, message: string) => faultAt(source, lineAt(node), message);

  function resolve(alias: YAML.Alias, path: Path): YAML.Node {
    const anchor = anchors.get(alias.source);
    if (!anchor)
      throw fault(
        alias,
        `${quoted(`*${alias.source}`)} names no earlier anchor; put quotes around text that starts with *`,
      );
    values += anchor.size;
    deepest = Math.max(deepest, path.length + anchor.depth);
    if (values > DOCUMENT_LIMITS.values)
      throw fault(alias, `its aliases stand for more than ${DOCUMENT_LIMITS.values} values`);
    if (deepest > DOCUMENT_LIMITS.depth) throw fault(alias, TOO_DEEP);
    return anchor.node;
  }

  function visitPair(pair: YAML.Pair, parent: Path): void {
    const { key } = pair;
    if (!YAML.isScalar(key)) throw fault(key, `${ADVICE.NON_STRING_KEY}`);
    const path = [...parent, String(key.value)];
    record(path, lineAt(key));
    pair.value = visit(pair.value, path);
    // The library refuses this too, but names no line.
    const merged = YAML.isSeq(pair.value) ? pair.value.items : [pair.value];
    if (key.value === "<<" && key.type === "PLAIN" && !merged.every(YAML.isMap))
      throw fault(key, "<< needs a mapping, or a list of them");
  }

  function visit(node: unknown, path: Path): unknown {
    if (YAML.isAlias(node)) return resolve(node, path);
    if (path.length > DOCUMENT_LIMITS.depth) throw fault(node, TOO_DEEP);
    const before = { values, deepest };
    deepest = path.length;
    values++;
    if (YAML.isMap(node)) for (const pair of node.items) visitPair(pair, path);
    else if (YAML.isSeq(node)) {
      node.items = node.items.map((item, index) => {
        record([...path, index], lineAt(item));
        return visit(item, [...path, index]);
      });
    } else if (YAML.isScalar(node)) {
      // Long text counts for more, so that aliases cannot multiply it without bound.
      if (typeof node.value === "string") values += Math.floor(node.value.length / 64);
      else if (node.value !== null) unquoted.push(node);
    }
    if (YAML.isNode(node) && node.anchor)
      anchors.set(node.anchor, { node, size: values - before.values, depth: deepest - path.length });
    deepest = Math.max(deepest, before.deepest);
    return node;
  }

  visit(root, []);
  return { lines, unquoted };
}

export function parseYaml(text: string, source: string): Document {
  const counter = new YAML.LineCounter();
  const document = compose(text, source, counter);
  const { lines, unquoted } = survey(document?.contents, source, counter);
  const value: unknown = document?.toJS() ?? null;
  // A second copy has each number and boolean as it was written, wherever an alias or a merge has put it.
  for (const scalar of unquoted) scalar.value = scalar.source ?? scalar.value;
  let asWritten: unknown;
  function spelling(path: Path): string | undefined {
    asWritten ??= document?.toJS();
    const found = path.reduce<unknown>((parent, key) => Reflect.get(Object(parent), key), asWritten);
    return typeof found === "string" ? found : undefined;
  }
  return { source, value, lines, spelling };
}
