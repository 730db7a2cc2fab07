import fc from "fast-check";
import { planCapacity } from "../../../../shared/scheduler/placement/capacity.ts";
import { resourceClass } from "../../../../shared/scheduler/placement/resource-class.ts";
import { offer, request } from "../../../support/pool.ts";

const TYPES = [
  { name: "cpu", offer: offer(), hourlyCost: 1, available: true },
  { name: "t4", offer: offer({ gpus: [{}] }), hourlyCost: 2, available: true },
  { name: "a100", offer: offer({ gpus: [{ model: "NVIDIA A100" }] }), hourlyCost: 5, available: true },
];
const ROOM = { instances: 100, hourlyCost: Infinity };

function wantsOf(jobs) {
  return jobs.map(({ count = 1, ...asked }, index) => {
    const wanted = request(asked);
    return { key: `j${index}`, count, request: wanted, resourceClass: resourceClass(wanted) };
  });
}

const launched = (jobs, rest) =>
  planCapacity({ wants: wantsOf(jobs), present: [], types: TYPES, room: ROOM, ...rest }).launches.map(
    ({ type }) => type,
  );

test.each([
  ["shares of a GPU share one", [{ gpus: 0.25, count: 4 }], ["t4"]],
  ["a model picks its type", [{ gpus: 1, gpuModels: ["a100"] }], ["a100"]],
  ["CPU jobs fill a GPU machine that is coming anyway", [{ gpus: 1 }, { count: 3 }], ["t4"]],
  ["members that may share a host do", [{ chunks: [[6, { cpus: 1 }]] }], ["cpu", "cpu"]],
  ["members that may not, do not", [{ nodes: 3 }], ["cpu", "cpu", "cpu"]],
  ["whole hosts are not shared", [{ count: 2, constraints: { wholeHost: true } }], ["cpu", "cpu"]],
  ["a job tied to a host starts nothing", [{ constraints: { hosts: ["gpu-01"] } }], []],
  ["nor does one that needs a label that no type has", [{ constraints: { labels: { site: "lab" } } }], []],
])("%s", (_, jobs, types) => expect(launched(jobs)).toEqual(types));

test("a plan stays within its room, and asks for nothing more once its machines are present", () => {
  const job = fc.record({
    cpus: fc.integer({ min: 1, max: 5 }),
    gpus: fc.constantFrom(0, 0, 0.5, 1),
    nodes: fc.constantFrom(undefined, undefined, 2, 3),
    count: fc.integer({ min: 1, max: 4 }),
  });
  const room = fc.record({ instances: fc.nat(30), hourlyCost: fc.nat(60) });
  const typeOf = (name) => TYPES.find((type) => type.name === name);
  fc.assert(
    fc.property(fc.array(job, { maxLength: 8 }), room, (jobs, left) => {
      const types = launched(jobs, { room: left });
      const cost = types.reduce((total, name) => total + typeOf(name).hourlyCost, 0);
      expect(types.length).toBeLessThanOrEqual(left.instances);
      expect(cost).toBeLessThanOrEqual(left.hourlyCost);
      const present = launched(jobs).map((name, index) => ({ name: `m${index}`, offer: typeOf(name).offer }));
      expect(launched(jobs, { present })).toEqual([]);
    }),
    { seed: 6, numRuns: 200 },
  );
});
