import * as fs from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { Writer } from "../../../infra/local/services/dynalite/writer.ts";
import { checkTable } from "../../../infra/local/table-files/check.ts";
import { SyncedLogs } from "../../../infra/local/table-files/synced-logs.ts";

const { Level } = createRequire(import.meta.url)("level");

const root = fs.mkdtempSync(join(tmpdir(), "berth-table-files-"));
const [whole, home] = [join(root, "whole"), join(root, "home")];
const table = join(home, "local/table");
const ITEMS = 600;
const value = (at) => `${at} `.repeat(at % 97 === 0 ? 12_000 : 40);
const fileLike = (pattern) =>
  join(
    table,
    fs.readdirSync(table).find((name) => pattern.test(name)),
  );
const snapshot = () =>
  fs.readdirSync(table).map((name) => [name, fs.readFileSync(join(table, name), "latin1")]);

function restore() {
  fs.rmSync(home, { recursive: true, force: true });
  fs.cpSync(whole, home, { recursive: true });
}

async function expectAllItems() {
  const level = new Level(table);
  const found = await level.getMany(Array.from({ length: ITEMS }, (_, at) => `key${at}`));
  await level.close();
  expect(found.filter((text, at) => text !== value(at))).toEqual([]);
}

function flip(path, share) {
  const bytes = fs.readFileSync(path);
  bytes[Math.floor(share * bytes.length)] ^= 0x10;
  fs.writeFileSync(path, bytes);
}

// A table with two table files, a compaction in its manifest, and a log whose records span blocks.
beforeAll(async () => {
  const directory = join(whole, "local/table");
  const level = new Level(directory);
  for (let at = 0; at < ITEMS; at++) {
    await level.put(`key${at}`, value(at));
    if (at === 100 || at === 200) await level.compactRange("a", "z");
    if (at === 400) await level.close().then(() => level.open());
  }
  await new SyncedLogs(directory).sync();
  await level.close();
});
beforeEach(restore);
afterAll(() => fs.rmSync(root, { recursive: true }));

test("a whole table passes, with or without a record of its syncs, and so does a new one", () => {
  expect(checkTable(home)).toEqual([]);
  fs.rmSync(`${table}.synced`);
  expect(checkTable(home)).toEqual([]);
  expect(checkTable(join(root, "new"))).toEqual([]);
});

const HARMS = {
  deleted: (path) => fs.rmSync(path),
  emptied: (path) => fs.truncateSync(path),
  halved: (path) => fs.truncateSync(path, fs.statSync(path).size >> 1),
  changed: (path) => flip(path, 0.5),
};

describe.each(Object.entries(HARMS))("a file that is %s", (_, harm) => {
  test("is written again if it is CURRENT", async () => {
    harm(join(table, "CURRENT"));
    expect(checkTable(home)).toEqual([expect.stringContaining("CURRENT")]);
    await expectAllItems();
  });

  test.each([/^MANIFEST/, /\.log$/, /\.ldb$/])("is named, and nothing is touched, if it is %s", (pattern) => {
    const path = fileLike(pattern);
    harm(path);
    const before = snapshot();
    expect(() => checkTable(home)).toThrow(new RegExp(`${path.split("/").at(-1)} is .*berth local reset`));
    expect(snapshot()).toEqual(before);
  });
});

test("no changed byte alters what the table holds", async () => {
  const places = fc.tuple(fc.constantFrom(/^MANIFEST/, /\.log$/, /\.ldb$/), fc.nat(9999));
  for (const [pattern, place] of fc.sample(places, { seed: 1, numRuns: 60 })) {
    restore();
    flip(fileLike(pattern), place / 10_000);
    try {
      checkTable(home);
    } catch (error) {
      expect(error.message).toMatch("is damaged");
      continue;
    }
    await expectAllItems();
  }
});

test("a lost or emptied folder is refused", () => {
  fs.rmSync(table, { recursive: true });
  expect(() => checkTable(home)).toThrow("its folder is missing");
  fs.mkdirSync(table);
  expect(() => checkTable(home)).toThrow("its data files are missing");
});

test("a table with no record of its syncs is refused if its log is lost or garbled", () => {
  fs.rmSync(`${table}.synced`);
  flip(fileLike(/\.log$/), 0.3);
  expect(() => checkTable(home)).toThrow(/\.log is damaged/);
  fs.rmSync(fileLike(/\.log$/));
  expect(() => checkTable(home)).toThrow(/\.log is missing/);
});

test.each([
  ["zeros", Buffer.alloc(5000)],
  ["noise", Buffer.from("\x01\x02\x03\x04\x03\x00\x01 never synced")],
])("%s after the last sync are dropped, as a power cut leaves them", async (_, tail) => {
  fs.appendFileSync(fileLike(/\.log$/), tail);
  expect(checkTable(home)).toEqual([expect.stringContaining("a crash left unfinished")]);
  await expectAllItems();
});

test("callers share a sync, and after a failed one nothing more is written or called durable", async () => {
  const batches = [];
  const level = { batch: (changes, done) => setImmediate(done, null, batches.push(changes)) };
  let syncs = 0;
  const writer = new Writer(level, { sync: async () => ++syncs === 2 && Promise.reject(new Error("EIO")) });
  const put = (key) => new Promise((resolve) => level.put(key, "", resolve));
  await put("a");
  await Promise.all([writer.durable(), writer.durable()]);
  await writer.durable();
  expect(syncs).toBe(1);

  await put("b");
  await expect(writer.durable()).rejects.toThrow("cannot be written (EIO)");
  expect((await put("c")).message).toMatch("cannot be written");
  await expect(writer.durable()).rejects.toThrow("EIO");
  expect(batches).toHaveLength(2);
});
