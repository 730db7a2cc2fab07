import fc from "fast-check";
import { stringify } from "yaml";
import * as z from "zod";
import { decodeText } from "../../../shared/decode-text.ts";
import { DOCUMENT_LIMITS, lineOf } from "../../../shared/document/document.ts";
import { parseDocument } from "../../../shared/document/parse.ts";
import { validateDocument } from "../../../shared/document/validate.ts";
import { InputError } from "../../../shared/input-error.ts";
import { Duration, IdList, Size } from "../../../shared/written-values.ts";

const parse = (text) => parseDocument(Buffer.from(text), "f");
const seeded = { seed: 11, numRuns: 300 };

describe("decodeText", () => {
  const text = "name: café – €5\nnext: 1\n";
  test.each([
    ["UTF-8", Buffer.from(text)],
    ["a BOM", Buffer.from(`\ufeff${text}`)],
    ["CRLF", Buffer.from(text.replaceAll("\n", "\r\n"))],
    ["CR", Buffer.from(text.replaceAll("\n", "\r"))],
    ["a DOS end mark", Buffer.from(`${text}\x1a`)],
    ["Windows-1252", Buffer.from("name: caf\xe9 \x96 \x805\nnext: 1\n", "latin1")],
    ["UTF-16LE", Buffer.from(`\ufeff${text}`, "utf16le")],
    ["UTF-16BE", Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
  ])("reads %s", (_, bytes) => expect(decodeText(bytes, "f")).toBe(text));

  test.each([
    [
      "other bytes after UTF-8's byte order mark",
      Buffer.from("\xef\xbb\xbfa: 1\r\nname: caf\xe9\r\n", "latin1"),
      "f, line 2: has a character that is not valid UTF-8",
    ],
    ["UTF-16 with no BOM", Buffer.from(text, "utf16le"), "f, line 1: is not text (it holds NUL bytes)"],
  ])("refuses %s, and says how to save it", (_, bytes, cause) => {
    expect(() => decodeText(bytes, "f")).toThrow(`${cause}; save the file as UTF-8`);
  });

  test("keeps a replacement character that the author wrote", () => {
    expect(decodeText(Buffer.from("grep \ufffd"), "f")).toBe("grep \ufffd");
  });

  test("refuses a binary file", () => {
    expect(() => decodeText(Buffer.from("\x7fELF\x02\x01\x01\0\0\0\0\0\0"), "f")).toThrow(
      "f, line 1: is not text",
    );
  });
});

describe("parseDocument", () => {
  test.each([
    ["", null],
    ["# only a comment\n", null],
    ['{"a": [1, 2,], /* why */ "url": "http://x/*y*/", // note\n}', { a: [1, 2], url: "http://x/*y*/" }],
    ["---\na: no\nb: 12:30\nc: 007\n1.10: x\n---\n", { a: "no", b: "12:30", c: "007", "1.10": "x" }],
    ["a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}", { a: { x: 1, y: 1 }, b: { x: 1, y: 2 } }],
    [
      'a: &a {x: 1}\nb: &b {x: 2, y: 2}\nc: {<<: [*a, *b], "<<x": 3}',
      { a: { x: 1 }, b: { x: 2, y: 2 }, c: { x: 1, y: 2, "<<x": 3 } },
    ],
  ])("reads %j", async (text, value) => expect((await parse(text)).value).toEqual(value));

  const laughs = Array.from({ length: 9 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
  const merges = Array.from(
    { length: 9 },
    (_, n) => `a${n + 1}: &a${n + 1} {<<: [${Array(9).fill(`*a${n}`)}]}`,
  );
  const tower = Array.from({ length: 50 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}]`);
  test.each([
    ["a repeated JSON key", '{"a": 1,\n"b": {"a": 1},\n"a": 2}', 'f, line 3: "a" is also on line 1'],
    ["a repeated YAML key", "a: 1\nb: 2\na: 3", 'f, line 3: "a" is also on line 1'],
    ["a missing comma", '{\n"a": 1,\n"b": [2]\n"c": 3\n}', "f, line 4"],
    ["a tab", "a:\n\tb: 1", "f, line 2: is indented with a tab"],
    ["two documents", "a: 1\n---\nb: 2", "a second document"],
    ["an unquoted glob", "hosts: [*gpu]", "put quotes around text that starts with *"],
    ["an alias to itself", "a: &a [*a]", "names no earlier anchor"],
    ["a merge of text", "a: 1\nb: {<<: x}", "f, line 2: << needs a mapping"],
    ["a list as a key", "a: 1\n[b]: 2", "f, line 2: has a key that is not plain text"],
    ["multiplying merges", ["a0: &a0 {x: 1}", ...merges].join("\n"), "aliases stand for more than"],
    ["a tag", "a: !run x", "f, line 1"],
    ["a prototype in JSON", '{"__proto__": {}}', "may not be a key"],
    ["a prototype in YAML", "__proto__: {}", "may not be a key"],
    ["deep JSON", "[".repeat(5000) + "]".repeat(5000), "nested more than 32"],
    ["JSON one level too deep", "[".repeat(33) + "]".repeat(33), "nested more than 32"],
    ["deep YAML", "[".repeat(500_000), "nested more than 32"],
    ["depth by aliases", ["a0: &a0 x", ...tower].join("\n"), "nested more than 32"],
    ["multiplying aliases", ["a0: &a0 x", ...laughs].join("\n"), "aliases stand for more than"],
    [
      "many values under a long key",
      JSON.stringify({ ["k".repeat(4e5)]: Array(1e5).fill(1) }),
      "under long keys",
    ],
    ["a no-break space", "a:\u00a01\nb: 2", "line 1: holds a no-break space"],
    ["a Markdown fence", "```yaml\na: 1\n```", "line 1: is a Markdown fence"],
    ["a large file", " ".repeat(DOCUMENT_LIMITS.bytes + 1), "larger than the limit of 1 MiB"],
  ])("refuses %s", (_, text, message) => expect(parse(text)).rejects.toThrow(message));

  test.each(['{"a": [\n{},\n{"b":\n1}]}', "a:\n- {}\n- b: 1\n"])(
    "knows each key's line in %j",
    async (text) => {
      const document = await parse(text);
      expect([
        lineOf(document, ["a", 0]),
        lineOf(document, ["a", 1, "b"]),
        lineOf(document, ["a", "z"]),
      ]).toEqual([2, 3, 1]);
    },
  );

  test("reads back any value, in either syntax", () => {
    const values = fc
      .jsonValue({ maxDepth: 4 })
      .map((value) => JSON.stringify(value))
      .filter((json) => !/__proto__|"<<"/.test(json));
    return fc.assert(
      fc.asyncProperty(values, async (json) => {
        for (const text of [json, stringify(JSON.parse(json))])
          expect(JSON.stringify((await parse(text)).value)).toBe(json);
      }),
      seeded,
    );
  });

  test("gives any text a value or an InputError", () => {
    const piece = fc.constantFrom(
      ..."[]{}:,-?#|>'\"\n\t \\%".split(""),
      "&a ",
      "*a",
      "<<: ",
      "a: ",
      "- ",
      "!!set ",
      "!!binary ",
      "---\n",
      "//",
      "1",
    );
    return fc.assert(
      fc.asyncProperty(fc.array(piece, { maxLength: 30, size: "max" }), (pieces) =>
        parse(pieces.join("")).then(
          () => true,
          (error) => error instanceof InputError,
        ),
      ),
      { ...seeded, numRuns: 2000 },
    );
  });
});

test("validateDocument names each fault's line, path and fix", async () => {
  const schema = z.strictObject({
    name: z.string(),
    items: z.array(z.strictObject({ memory: Size, mode: z.enum(["pack", "spread"]), count: z.int().min(1) })),
  });
  const document = await parse('name: 12\nitems:\n  - memory: 4\n    mode: sprad\n    "cuont\\e": 1\n');
  expect(() => validateDocument(schema, document)).toThrow(
    [
      "f, line 1: name: must be text, not 12; put quotes around it",
      'f, line 3: items[0].memory: "4" has no unit; write one such as 512M, 4G or 1.5GiB',
      "f, line 3: items[0].count: is missing",
      'f, line 4: items[0].mode: must be one of pack, spread, not "sprad"; the nearest is spread',
      "f, line 5: items[0].cuont\\x1b: is not a known key; the nearest is count",
    ].join("\n"),
  );
});

test("a key with no value, where text is needed, is told how to write empty text", async () => {
  const document = await parse("name:\n");
  expect(() => validateDocument(z.object({ name: z.string() }), document)).toThrow(
    'f, line 1: name: must be text, not nothing; give it a value, or write "" for empty text',
  );
});

test("written values survive being printed and read again", () => {
  fc.assert(
    fc.property(fc.maxSafeNat(), fc.nat(), fc.uniqueArray(fc.nat(300)), (bytes, ms, ids) => {
      ids.sort((a, b) => a - b);
      expect([
        Size.parse(Size.encode(bytes)),
        Duration.parse(Duration.encode(ms)),
        IdList.parse(IdList.encode(ids)),
      ]).toEqual([bytes, ms, ids]);
    }),
    seeded,
  );
});
