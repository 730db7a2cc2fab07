import fc from "fast-check";
import { configFrom } from "../../../edge-agent/config/load.ts";
import { hostOffer } from "../../../edge-agent/discovery/offer.ts";
import { HostOffer, HostPolicy } from "../../../shared/host-offer.ts";
import { Topology } from "../../../shared/topology.ts";
import { GiB, MiB } from "../../../shared/units.ts";

const FREE = { cpus: null, mems: null, memoryBytes: null };
const FOUND = Topology.parse({
  cpus: [0, 1, 2, 3, 4, 5, 6, 7].map((id) => ({
    id,
    core: id % 4,
    socket: (id % 4) >> 1,
    node: id % 4 < 2 ? 0 : 8,
  })),
  nodes: [
    { id: 0, memoryBytes: 12 * GiB, hugepageBytes: GiB, otherHugepageBytes: 2 * GiB },
    { id: 8, memoryBytes: 3 * GiB },
    { id: 255, memoryBytes: 16 * GiB, gpuMemory: true },
  ],
  gpus: [0, 1].map((minor) => ({ uuid: `GPU-${minor}`, minor, model: "Card", memoryBytes: GiB, node: 8 })),
  swapBytes: 4 * GiB,
  hugepageSizeBytes: 2 * MiB,
});
const offerOf = (settings, allowance = {}, found = FOUND) =>
  hostOffer(found, configFrom({ ...settings, memory: { reserve: {}, ...settings.memory } }), {
    ...FREE,
    ...allowance,
  });
const memoryOf = (...args) => offerOf(...args).offer.topology.nodes.map((node) => node.memoryBytes / GiB);

test("with no reserve a host offers all but its hugepages' and GPUs' memory, under the default policy", () => {
  const { offer, warnings } = offerOf({});
  expect(offer.topology.cpus).toEqual(FOUND.cpus);
  expect(offer.topology.nodes).toMatchObject([
    { memoryBytes: 9 * GiB, hugepageBytes: GiB },
    { memoryBytes: 3 * GiB },
    { memoryBytes: 0, gpuMemory: true },
  ]);
  expect([offer.policy, warnings]).toEqual([HostPolicy.parse({ sharesMemory: true }), []]);
});

test("by default 2% and 128 MiB are kept for the system", () => {
  const found = { ...FOUND, nodes: [{ ...FOUND.nodes[1], memoryBytes: 100 * GiB }] };
  const { nodes } = hostOffer(found, configFrom({}), FREE).offer.topology;
  expect(nodes[0].memoryBytes).toBe(98 * GiB - 128 * MiB);
});

test.each([
  [{ offer: "1-5", exclude: [2] }, {}, [1, 3, 4, 5]],
  [{ hyperthreads: false, exclude: 0 }, {}, [1, 2, 3]],
  [{ hyperthreads: false }, { cpus: [1, 4, 5] }, [1, 4]],
])("CPUs %j within %j", (cpus, allowance, ids) => {
  expect(offerOf({ cpus }, allowance).offer.topology.cpus.map(({ id }) => id)).toEqual(ids);
});

test("reserves and limits are shared among the nodes in proportion", () => {
  expect(memoryOf({ memory: { reserve: { percent: 25, amount: "1G" } } })).toEqual([6, 2, 0]);
  expect(memoryOf({ memory: { reservePerNode: "1G" } })).toEqual([8, 2, 0]);
  expect(memoryOf({ memory: { offer: "4G" } })).toEqual([3, 1, 0]);
  expect(memoryOf({ memory: { reserve: { amount: "1G" } } }, { memoryBytes: 5 * GiB })).toEqual([3, 1, 0]);
  const { topology } = offerOf({
    swap: { reserve: { percent: 50 } },
    hugepages: { reserve: { amount: "3M" } },
  }).offer;
  expect([topology.swapBytes, topology.nodes[0].hugepageBytes]).toEqual([2 * GiB, GiB - 4 * MiB]);
});

test("nodes never add up to more than the kernel's total", () => {
  const found = { ...FOUND, nodes: [0, 8].map((id) => ({ ...FOUND.nodes[1], id })), memoryBytes: 5 * GiB };
  expect(memoryOf({}, {}, found)).toEqual([2.5, 2.5]);
});

test("a node outside the agent's cpuset gives no memory, and goes if it gives no CPU either", () => {
  expect(memoryOf({}, { mems: [0] })).toEqual([9, 0]);
  const { topology } = offerOf({}, { mems: [0], cpus: [0] }).offer;
  expect([topology.nodes.length, topology.gpus[0].node]).toEqual([1, null]);
});

test("an excluded GPU stays listed, and settings that miss their mark are said", () => {
  const { offer, warnings } = offerOf({
    gpus: { exclude: [1, "GPU-9"] },
    cpus: { offer: "8-9" },
    host: { type: "big", labels: { rack: 4 } },
  });
  expect(offer.topology.gpus.map((gpu) => gpu.unavailable)).toEqual([null, "excluded by the host's config"]);
  expect(offer.labels).toEqual({ type: "big", rack: "4" });
  expect(warnings).toEqual(
    ["CPUs 8-9", "no CPU is offered", "GPU-9"].map((text) => expect.stringContaining(text)),
  );
});

test("the memory offered is what is left, to within a page a node", () => {
  const bytes = fc.integer({ min: 0, max: 2 ** 42 });
  fc.assert(
    fc.property(fc.array(bytes, { minLength: 1, maxLength: 8 }), bytes, bytes, (sizes, reserve, limit) => {
      const found = Topology.parse({
        cpus: [],
        nodes: sizes.map((memoryBytes, id) => ({ id, memoryBytes })),
      });
      const { nodes } = HostOffer.parse(
        offerOf({ memory: { reserve: { amount: `${reserve}B` } } }, { memoryBytes: limit }, found).offer,
      ).topology;
      const left = Math.max(
        0,
        Math.min(
          limit,
          sizes.reduce((a, b) => a + b),
        ) - reserve,
      );
      const short = nodes.reduce((rest, node) => rest - node.memoryBytes, left);
      return (
        short >= 0 &&
        short <= 4096 * sizes.length &&
        nodes.every((node) => node.memoryBytes <= sizes[node.id])
      );
    }),
    { seed: 7, numRuns: 300 },
  );
});
