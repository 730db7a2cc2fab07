import fc from "fast-check";
import { JobSpec } from "../../events/job-spec.ts";
import { rankCounts, refusedOption } from "../../shared/mpi-rules.ts";

const faults = (mpi, more = {}) =>
  JobSpec.safeParse({ user: "u", command: ["a"], mpi, ...more }).error?.issues.map(
    ({ message }) => message,
  ) ?? [];

test.each([
  ...["-n 2", "--n 2", "-np 2", "--np 2", "--np=2", "-np2", "-N 1", "-c 2", "--npernode 1"].map((line) => [
    line,
    "--ranks",
  ]),
  ...[
    "-H a",
    "-host a",
    "--host=a,b",
    "--hostfile f",
    "-machinefile f",
    "-rf f",
    "--mca orte_default_hostfile f",
  ].map((line) => [line, "--nodes"]),
  ["--tag-output --cpu-set 0", "--cpus"],
  ["-do-not-launch", "start nothing"],
  ["--gmca plm_rsh_agent ssh", "cgroup"],
  [": ./other", "further program"],
])("a job with mpirun's %s is refused, saying why", (line, why) => {
  expect(faults({ options: line.split(" ") })).toEqual([expect.stringContaining(why)]);
});

test.each([
  "--tag-output",
  "--mca btl self,tcp",
  "--mca some_flag -n",
  "--bind-to core --map-by node",
  "-x NP",
])("%s is passed on", (line) => expect(faults({ options: line.split(" ") })).toEqual([]));

test("a refused option is found among any harmless ones", () => {
  const harmless = fc.array(fc.constantFrom(["-q"], ["--mca", "a", "-np"], ["-x", "N"]));
  fc.assert(
    fc.property(harmless, harmless, (before, after) => {
      expect(refusedOption([...before, ...after].flat())).toBeNull();
      expect(refusedOption([...before, ["-np", "2"], ...after].flat())).toContain('"-np"');
    }),
    { seed: 1 },
  );
});

test("the command takes the CPUs that other programs leave", () => {
  expect(rankCounts({ ranks: null, programs: [{ ranks: 3 }, { ranks: 1 }], options: [] }, 8)).toEqual([
    4, 3, 1,
  ]);
});

test("more ranks than CPUs are refused unless that is meant", () => {
  const gang = { nodes: 2, resources: { cpus: 2 } };
  expect(faults({ ranks: 4 }, gang)).toEqual([]);
  expect(faults({ ranks: 5 }, gang)).toEqual([
    expect.stringContaining("5 ranks do not fit the job's 4 CPUs"),
  ]);
  expect(faults({ programs: [{ command: ["b"], ranks: 4 }] }, gang)).toHaveLength(1);
  expect(faults({ ranks: 5, options: ["--oversubscribe"] }, gang)).toEqual([]);
  expect(faults({ ranks: 5 }, { resources: { cpus: 0 } })).toEqual([]);
});
