import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { readJsonFile } from "../../../shared/system/read-json.ts";

const folder = mkdtempSync(join(tmpdir(), "berth-json-"));
afterAll(() => rmSync(folder, { recursive: true }));
const path = join(folder, "file.json");
const Schema = z.object({ version: z.literal(1), region: z.string().min(1) });

function read(content) {
  writeFileSync(path, content);
  return readJsonFile(path, Schema, "get another");
}

test("a file that PowerShell or Notepad saved again reads the same", () => {
  const text = '\ufeff{\r\n"version": 1, "region": "eu"}\r\n';
  for (const encoding of ["utf8", "utf16le"])
    expect(read(Buffer.from(text, encoding))).toEqual({ version: 1, region: "eu" });
});

test("a missing file is undefined, and a directory is a fault", () => {
  expect(readJsonFile(join(folder, "none"), Schema, "")).toBeUndefined();
  expect(() => readJsonFile(folder, Schema, "")).toThrow(/^cannot read .*EISDIR/);
});

test.each([
  ['{"key": hunter2}', "is not JSON; get another"],
  ["", "is not JSON; get another"],
  ['{"version": 2}', "is in format 2, which this Berth does not know; upgrade Berth"],
  ['{"version": 1, "region": ""}', "is damaged (region may not be empty); get another"],
  ['{"version": 1}', "is damaged (region is missing); get another"],
])("%j is refused with its cause and the fix", (content, message) => {
  expect(() => read(content)).toThrow(new Error(`${path} ${message}`));
});
