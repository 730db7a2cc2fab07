import { totalBytes } from "../../../../shared/allocation.ts";
import { Resources } from "../../../../shared/resources.ts";
import { reshape } from "../../../../shared/scheduler/reshape.ts";
import { GiB, MiB } from "../../../../shared/units.ts";
import { offer, TestPool } from "../../../support/pool.ts";

const on = (sketch) => new TestPool({ h: offer({ policy: { sharesMemory: true }, ...sketch }) });
const host = (cores, gib, gpus = 0) => ({ nodes: [{ cores, gib }], gpus: Array(gpus).fill({}) });

test.each([
  [host(32, 256), { cpus: 4 }, 16 * GiB],
  [host(16, 16), { cpus: 1 }, GiB],
  [host(8, 4), { cpus: 1 }, 512 * MiB],
  [host(96, 1024, 8), { cpus: 1, gpus: 1 }, 64 * GiB],
  [host(96, 1024, 8), { cpus: 1, gpus: 0.25 }, 16 * GiB],
  [host(32, 256), { cpus: 0 }, 256 * MiB],
  [host(32, 256), { constraints: { wholeHost: true } }, 256 * GiB],
  [
    { policy: { sharesMemory: true, wholeHostIgnoresDefaults: false } },
    { constraints: { wholeHost: true } },
    8 * GiB,
  ],
  [{ nodes: [{}, {}, {}, {}], gpus: [{}] }, { gpus: 1, constraints: { numa: "strict" } }, 16 * GiB],
])("a job that names no memory gets a share: case %#", (sketch, asked, bytes) => {
  expect(totalBytes(on(sketch).place(asked).memory)).toBe(bytes);
});

test("shares leave no CPU or GPU idle, and 32 zero-CPU jobs fit a small host", () => {
  const copies = (count, asked) => Array(count).fill(asked);
  const refused = (pool, jobs) => jobs.map((asked) => pool.place(asked).reason).filter(Boolean);
  expect(refused(on(host(16, 64, 4)), [...copies(12, {}), ...copies(4, { gpus: 1 })])).toEqual([]);
  expect(refused(on(host(2, 1)), copies(32, { cpus: 0 }))).toEqual([]);
});

test("a share is never taken from what another job was given", () => {
  const pool = on(host(2, 16));
  pool.place({ memoryBytes: 13 * GiB });
  expect(pool.place({}).reason).toMatch("needs 4 GiB of memory; the most free is 3 GiB");
});

test("a running job's share grows with its CPUs, and does not shrink", () => {
  const pool = on(host(8, 64, 2));
  pool.place({ cpus: 1, gpus: 1 });
  const [{ id }] = pool.ledgers.get("h");
  const after = (cpus) => reshape(pool.index, "h", id, Resources.parse({ cpus, gpus: 1 }), "preferred");
  expect([0, 1, 8].map((cpus) => totalBytes(after(cpus).memory) / GiB)).toEqual([16, 16, 32]);
});
