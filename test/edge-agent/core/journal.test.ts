import { Journal } from "../../../edge-agent/core/journal.ts";
import { DAY_MS } from "../../../shared/units.ts";
import { FakeDisk } from "./world.ts";

let now = 0;
const open = (disk) =>
  new Journal({
    disk,
    clock: { now: () => now, after: () => () => {} },
    log: { warn() {} },
    newIncarnation: () => String(Math.random()),
  });

async function buryMany(journal, prefix) {
  for (let index = 0; index < 1000; index++) journal.bury(`${prefix}${index}`, { index });
  await journal.flush();
  await new Promise(setImmediate);
}

test("a journal cut anywhere keeps what came before, and takes more", async () => {
  const disk = new FakeDisk();
  const journal = open(disk);
  journal.put("a", 1);
  await journal.flush();
  const { length } = disk.read("journal");
  journal.put("a", { text: "x\ny" });
  await journal.flush();
  const whole = disk.read("journal");
  for (let cut = length; cut < whole.length; cut++) {
    disk.files.set("journal", whole.slice(0, cut));
    const reopened = open(disk);
    reopened.put("b", 2);
    await reopened.flush();
    const last = open(disk);
    expect([last.get("a"), last.get("b"), last.incarnation]).toEqual([1, 2, journal.incarnation]);
  }
});

test("tombstones leave the journal as it is compacted, outlast SQS's 14 days, and then expire", async () => {
  const disk = new FakeDisk();
  const journal = open(disk);
  now = 7 * DAY_MS - 1;
  await buryMany(journal, "old");
  for (let round = 0; round < 50; round++) {
    journal.put("large", "x".repeat(100_000));
    await journal.flush();
  }
  expect(disk.read("journal").includes("old7")).toBe(false);
  now += 21 * DAY_MS;
  await buryMany(journal, "later");
  disk.cutPower();
  expect([open(disk).tombstone("old7"), open(disk).tombstone("old")]).toEqual([{ index: 7 }, undefined]);
  now += DAY_MS;
  await buryMany(journal, "last");
  expect([journal.tombstone("old7"), journal.tombstone("later7")]).toEqual([undefined, { index: 7 }]);
});

test("a later format is refused and left alone", () => {
  const disk = new FakeDisk();
  disk.files.set("journal", '{"format":2,"incarnation":"x"}');
  expect(() => open(disk)).toThrow(/has format 2 and this agent reads 1/);
});
