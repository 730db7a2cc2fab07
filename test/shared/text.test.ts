import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { nearest, plural, printable, quoteCommand, quoted, redact, shorten } from "../../shared/text.ts";
import { FUZZ, textFrom } from "../support/fuzz.ts";

test("printable text has no control characters, and keeps the rest", () => {
  expect(printable("a\x1b[2J\r\n\u009b\u202eé日本")).toBe("a\\x1b[2J\\r\\n\\u009b\\u202eé日本");
  const inert = fc.property(fc.string({ unit: "binary" }), (text) => !/\p{Cc}/u.test(printable(text)));
  fc.assert(inert, FUZZ);
});

test("a quoted value is cut short", () => expect(quoted("x".repeat(500))).toHaveLength(82));

test("bash reads a quoted command back as the same words", () => {
  const pieces = [..." \n\t'\"\\$`!*?~#&;|<>(){}=aF0é\x1b\u202e", "$(id)"];
  const words = fc.sample(textFrom(pieces), { seed: 1, numRuns: 300 }).filter((word) => !word.includes("\0"));
  const command = quoteCommand(["printf", "%s\\0", ...words]);
  const printed = execFileSync("bash", ["-c", command], {
    encoding: "utf8",
    env: { ...process.env, LC_ALL: "C.UTF-8" },
  });
  expect(printed.split("\0").slice(0, -1)).toEqual(words);
  expect(quoteCommand(["A=1", "B=2"])).toBe("'A=1' B=2");
});

test.each([
  ["git clone https://ana:s3cret@example.com/x", "git clone https://ana:***@example.com/x"],
  ["redis://:p@ss@db:6379/0", "redis://:***@db:6379/0"],
  ["a://u:1@h b://u:2@h", "a://u:***@h b://u:***@h"],
  ["https://example.com:8443/a@b", "https://example.com:8443/a@b"],
  ["ssh://git@example.com", "ssh://git@example.com"],
])("redacts %s", (text, shown) => expect(redact(text)).toBe(shown));

test("a secret that holds another is hidden whole", () => {
  expect(redact("key=abcdef", ["abc", "abcdef", ""])).toBe("key=***");
});

test("finds the nearest spelling, and counts nouns", () => {
  expect(nearest("Memroy", ["cpus", "memory", "name"])).toBe("memory");
  expect([plural(1, "job"), plural(0, "job"), plural(2, "process", "processes")]).toEqual([
    "1 job",
    "0 jobs",
    "2 processes",
  ]);
});

test("no cut of a text shows a part of a URL's password", () => {
  const text = "fetch https://ada:QQQQQQQQQQQQ@example.org/a and then some more";
  for (let most = 1; most < text.length; most++) {
    expect(shorten(text, most)).not.toContain("Q");
    expect(shorten(text, most).length).toBeLessThanOrEqual(most);
  }
  expect(quoted(`https://ada:${"Q".repeat(100)}@example.org`)).toBe('"https://ada:***@example.org"');
});
