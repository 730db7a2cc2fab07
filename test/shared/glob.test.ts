import { execa } from "execa";
import fc from "fast-check";
import { matchesGlob } from "../../shared/glob.ts";

test.each([
  ["gpu*", "gpu-01", true],
  ["gpu*", "agpu", false],
  ["n0?", "n0", false],
  ["n[0-3x]", "nx", true],
  ["n[!0-3]", "n2", false],
  ["n[0-3]", "n[0-3]", false],
  ["a.b", "axb", false],
  ["a[", "a[", true],
  ["*", "", true],
  ["*", "../.a/b", true],
  ["a?b", "a/b", true],
  ["LAB\\*", "LAB\\ann", true],
  ["!ann", "bob", false],
  ["!(ann)", "bob", false],
  ["ann|bob", "bob", false],
  ["{ann,bob}", "bob", false],
  [`${"*a".repeat(100)}b`, "a".repeat(200), false],
  [`${"*a".repeat(100)}*`, "a".repeat(200), true],
])("glob %#", (glob, text, matches) => expect(matchesGlob(glob, text)).toBe(matches));

test("a glob may be 4,096 characters long, and no longer", () => {
  expect(matchesGlob("a*".repeat(2048), "a".repeat(2048))).toBe(true);
  expect(() => matchesGlob("a".repeat(4097), "a")).toThrow("longer than the limit of 4096 characters");
});

test("agrees with the shell's own matching", async () => {
  const character = fc.constantFrom(..."ab/.!^-(|)+@{,}$\"' ");
  const part = fc.oneof(
    character.map((each) => [each, each]),
    fc.tuple(
      fc.constantFrom("*", "**", "?", "[a-b]", "[!a]", "[^/]", "[.*?]"),
      fc.string({ unit: character, maxLength: 2 }),
    ),
  );
  const cases = fc
    .sample(fc.array(part, { maxLength: 5 }), { seed: 5, numRuns: 3000 })
    .map((parts) => [0, 1].map((side) => parts.map((pair) => pair[side]).join("")));
  const script =
    "while IFS= read -r glob && IFS= read -r name; do case $name in $glob) echo true;; *) echo false;; esac; done";
  const { stdout } = await execa("bash", ["-c", script], {
    input: `${cases.flat().join("\n")}\n`,
    lines: true,
  });
  expect(new Set(stdout)).toEqual(new Set(["true", "false"]));
  expect(cases.filter(([glob, name], at) => String(matchesGlob(glob, name)) !== stdout[at])).toEqual([]);
});
