import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { StreamShipper } from "../../../edge-agent/output/stream-shipper.ts";

let folder;
beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), "berth-shipper-"));
});
afterEach(() => rmSync(folder, { recursive: true }));

function stream(whileShipping = () => {}) {
  const path = join(folder, "stderr");
  const chunks = [];
  const put = async (_, chunk) => {
    chunks.push(chunk.toString());
    whileShipping(chunks.length);
  };
  const open = () => new StreamShipper(path, "stderr.", 1000, put);
  const ship = (shipper) => shipper.catchUp(false);
  return { path, chunks, open, ship };
}

test.each(["2\n", "other\n", "a much longer line\n"])(
  "a file emptied for %j is read from its start",
  async (next) => {
    const { path, chunks, open, ship } = stream();
    const shipper = open();
    for (const line of ["first\n", next]) {
      writeFileSync(path, line);
      await ship(shipper);
    }
    expect(chunks).toEqual(["first\n", next]);
  },
);

test("so is one emptied while a chunk is on its way", async () => {
  const { path, chunks, open, ship } = stream((count) => {
    if (count > 1) return;
    writeFileSync(path, "the second line\n");
    shipper.isBehind();
  });
  const shipper = open();
  writeFileSync(path, "first\n");
  await ship(shipper);
  await ship(shipper);
  expect(chunks).toEqual(["first\n", "the second line\n"]);
});

test("a file that only grows is shipped once, across a restart", async () => {
  const { path, chunks, open, ship } = stream();
  for (const line of ["one\n", "two\n", ""]) {
    appendFileSync(path, line);
    await ship(open());
  }
  expect(chunks).toEqual(["one\n", "two\n"]);
});

test.each([
  [1000, 0],
  [2000, 0],
  [2001, 1],
  [9000, 7000],
])(
  "of %i bytes, the start and the end are shipped and %i are left out, across a restart",
  async (size, left) => {
    const { path, chunks, open, ship } = stream();
    const text = Array.from({ length: size }, (_, index) => index)
      .join("")
      .slice(0, size);
    writeFileSync(path, text);
    await ship(open());
    expect(chunks).toEqual([text.slice(0, 1000)]);
    for (let round = 0; round < 2; round++) await open().catchUp(true);
    expect(chunks.join("")).toBe(text.slice(0, 1000) + text.slice(1000 + left));
    expect(open()).toMatchObject({ shippedBytes: size, skippedBytes: left });
  },
);
