import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { commandLink, writeCommandLinks } from "../../../shared/system/command-links.ts";

let root;
const programs = mkdtempSync(join(tmpdir(), "berth programs "));
afterAll(() => rmSync(programs, { recursive: true }));
beforeEach(() => {
  root = mkdtempSync(join(tmpdir(), "berth links "));
});
afterEach(() => rmSync(root, { recursive: true }));

function scripts(code = "console.log(process.argv[2])") {
  const program = join(programs, "program.cjs");
  writeFileSync(program, code);
  return new Map(["sbatch", "squeue"].map((name) => [name, commandLink(process.execPath, program, name)]));
}
const run = (path, ...args) => execFileSync(path, args, { encoding: "utf8" });

test("links pass their arguments on, and linking again replaces them", () => {
  const bin = join(root, "new/bin");
  writeCommandLinks(bin, scripts());
  writeCommandLinks(bin, scripts("process.stdout.write(JSON.stringify(process.argv.slice(2)))"));
  writeFileSync(join(root, "package.json"), '{"type": "module"}');
  expect(run(join(bin, "sbatch"), "a b", "--version")).toBe('["sbatch","a b","--version"]');
  expect(readdirSync(bin)).toEqual(["sbatch", "squeue"]);
});

test("another program of the same name stops everything, unless it is forced, and is never written through", () => {
  const real = join(root, "real");
  writeFileSync(real, "#!/bin/sh\necho real\n");
  symlinkSync(real, join(root, "squeue"));
  expect(() => writeCommandLinks(root, scripts())).toThrow("already has squeue");
  expect(readdirSync(root)).toEqual(["real", "squeue"]);
  writeCommandLinks(root, scripts(), true);
  expect(run(join(root, "squeue"))).toBe("squeue\n");
  expect(readFileSync(real, "utf8")).toContain("echo real");
});

test("a dangling link counts as another's, and a file cannot be the directory", () => {
  symlinkSync(join(root, "missing"), join(root, "sbatch"));
  expect(() => writeCommandLinks(root, scripts())).toThrow("already has sbatch");
  writeFileSync(join(root, "file"), "");
  expect(() => writeCommandLinks(join(root, "file"), scripts())).toThrow("cannot put the commands in");
});
