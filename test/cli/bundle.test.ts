import { readFileSync } from "node:fs";

// One character outside ASCII makes Node decode the whole megabyte slowly and keep it at twice the size, at each
// start. esbuild escapes such characters in strings, but not in regular expressions: write those as \uXXXX.
test("the bundle of the job commands is plain ASCII", () => {
  expect(readFileSync("dist/berth/job-program.cjs", "utf8").match(/\P{ASCII}.{0,40}/gu)).toBeNull();
});
