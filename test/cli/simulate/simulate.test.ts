import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { execa } from "execa";
import fc from "fast-check";
import { XMLValidator } from "fast-xml-parser";
import { clusterOf } from "../../../cli/simulate/cluster.ts";
import { runExperiment } from "../../../cli/simulate/experiment.ts";
import { POLICY_NAMES } from "../../../cli/simulate/placers.ts";
import { readJobs, readNodes } from "../../../cli/simulate/trace.ts";
import { InputError } from "../../../shared/input-error.ts";
import { MiB } from "../../../shared/units.ts";
import { dataDir, describeWithData, projectRoot } from "../../support/requires.ts";
import { syntheticTrace } from "../../support/synthetic-trace.ts";

const NODES = "sn,cpu_milli,memory_mib,gpu,model\nn1,3000,8192,2,A100\nn2,8000,8192,1,A100-80G\n";
const HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n";

describe("a trace file", () => {
  test.each([
    ["plain", `${HEADER}j,1500,2048,1,250,T4|A10`],
    [
      "semicolons under a title",
      "sep=;\nJobs;;\n\nName;CPU milli;Memory MiB;Num GPU;GPU milli;GPU spec\r\nj;1500,0;2 048;1;250;T4 | A10\r\n;;;;;\r\n",
    ],
    [
      "tabs, other columns, another order",
      "qos\tgpu_spec\tname\tgpu_milli\tnum_gpu\tmemory_mib\tcpu_milli\nLS\tT4|A10\tj\t250.0\t1\t2048\t1.5E+03\n",
    ],
    [
      "quotes and thousands",
      `"name","cpu_milli","memory_mib","num_gpu","gpu_milli","gpu_spec",\n"j","1,500","2,048.00",1,250,"T4|A10",\n`,
    ],
  ])("is read when saved as %s", (_, text) => {
    expect(readJobs(text, "f")).toEqual([
      { name: "j", cpuMilli: 1500, memoryBytes: 2048 * MiB, gpuMilli: 250, models: ["T4", "A10"] },
    ]);
  });

  test.each([
    [
      '"two\nlines",1,1,0,0,\n\nj,1,lots,1,250,',
      'f, line 5, column 3 (memory_mib): "lots" is not a whole number',
    ],
    ["j,-1,1,1,250,", "line 2, column 2 (cpu_milli)"],
    ["j,1.500,1,1,250,", "could be a fraction or thousands"],
    ["j,1,1", "line 2, column 4 (num_gpu): is empty"],
    ["j,1,1,2,500,", "column 5 (gpu_milli): is 500, but a share is of one GPU"],
    ["j,1,1,1,500,T4,A10", "line 2, column 7: the header has only 6 columns"],
    ['j,1,1,0,0,\nk,"1,1,1,500,', "line 3, column 2: a quote is not closed"],
    ["", "has a header and no rows"],
  ])("with the rows %j is refused", (rows, message) =>
    expect(() => readJobs(HEADER + rows, "f")).toThrow(message),
  );

  test("of the wrong sort, or with a node twice, is refused", () => {
    expect(() => readJobs(NODES, "f")).toThrow("there is no column name or num_gpu");
    expect(() => readNodes(`${NODES}n1,1,1,1,T4`, "f")).toThrow(
      'line 4, column 1 (sn): "n1" is on line 2 too',
    );
  });

  test("of any text is read or refused, and never crashes the reader", () => {
    const piece = fc.constantFrom(
      HEADER,
      ",",
      ",",
      ";",
      '"',
      "\n",
      "1",
      "1,1,1,",
      "1e999",
      ".",
      " ",
      "j",
      "|",
      "\r",
      "#",
    );
    fc.assert(
      fc.property(fc.array(piece, { maxLength: 25, size: "max" }), fc.boolean(), (pieces, headed) => {
        try {
          return readJobs((headed ? HEADER : "") + pieces.join(""), "f").every((job) =>
            Number.isSafeInteger(job.cpuMilli + job.gpuMilli),
          );
        } catch (error) {
          return error instanceof InputError;
        }
      }),
      { seed: 1, numRuns: 500 },
    );
  });
});

describe("the experiment", () => {
  test.each(POLICY_NAMES)("under %s overcommits nothing, and its score is what it placed", (policy) => {
    const { nodes, jobs } = syntheticTrace(10, 30);
    const run = runExperiment(clusterOf(nodes, jobs), policy, 1.3, 1);
    const left = new Map(nodes.map((node) => [node.name, { ...node, milli: Array(node.gpus).fill(1000) }]));
    for (const { name, node, gpus } of run.placements) {
      const job = jobs.find((it) => it.name === name);
      const room = left.get(node);
      room.cpuMilli -= job.cpuMilli;
      room.memoryBytes -= job.memoryBytes;
      for (const gpu of gpus) room.milli[gpu] -= job.gpuMilli / gpus.length;
      if (
        gpus.length !== Math.ceil(job.gpuMilli / 1000) ||
        !job.models.every((model) => model === room.model)
      )
        throw new Error(`${name} is misplaced`);
    }
    const free = [...left.values()].flatMap((room) => room.milli);
    expect(
      Math.min(...free, ...[...left.values()].flatMap((room) => [room.cpuMilli, room.memoryBytes])),
    ).toBeGreaterThanOrEqual(0);
    expect(run.gpuAllocatedPercent).toBeCloseTo(100 - free.reduce((a, b) => a + b) / free.length / 10, 6);
    expect(run.curve.at(-1)[0]).toBeGreaterThan(124);
    expect(run.curve.at(-1)[0]).toBeLessThanOrEqual(130);
    expect(runExperiment(clusterOf(nodes, jobs), policy, 1.3, 1).placements).toEqual(run.placements);
  });

  test.each([
    [1500, 2],
    [1501, 1],
  ])("rounds no CPUs and matches models whole: of jobs of %i thousandths, %i fit", (cpuMilli, count) => {
    const jobs = readJobs(HEADER + `j,${cpuMilli},1,1,1000,A100\n`.repeat(3), "f");
    expect(runExperiment(clusterOf(readNodes(NODES, "f"), jobs), "default", 0, 1).placements.length).toBe(
      count,
    );
  });
});

describe("berth simulate", () => {
  let cwd;
  const simulate = (...flags) =>
    execa(
      "node",
      [
        join(projectRoot, "dist/berth.js"),
        "simulate",
        "--nodes",
        "nodes.csv",
        "--jobs",
        "jobs.csv",
        ...flags,
      ],
      { cwd, reject: false },
    );
  beforeAll(() => {
    cwd = mkdtempSync(join(tmpdir(), "berth-simulate-"));
    writeFileSync(join(cwd, "nodes.csv"), Buffer.from(`\ufeff${NODES}`, "utf16le"));
    writeFileSync(join(cwd, "jobs.csv"), `${HEADER}"a,""b""",1000,1024,2,1000,\n`);
  });
  afterAll(() => rmSync(cwd, { recursive: true }));

  test("compares policies, and writes the placements and the plot", async () => {
    const { stdout, stderr } = await simulate(
      ..."--seeds 2 --policy default,BestFit --placements p.csv --plot p.svg --json".split(" "),
    );
    expect(JSON.parse(stdout)).toMatchObject({
      gpuAllocatedPercent: 66.6667,
      placementsPerSecond: expect.any(Number),
      policies: [{ policy: "default" }, { policy: "best-fit" }],
    });
    expect(stderr).toMatch("best-fit, seed 2 of 2");
    expect(parse(readFileSync(join(cwd, "p.csv")), { columns: true })).toEqual([
      { name: 'a,"b"', node: "n1", gpus: "0|1" },
    ]);
    const svg = readFileSync(join(cwd, "p.svg"), "utf8");
    expect(XMLValidator.validate(svg)).toBe(true);
    expect(svg).toMatch("best-fit 66.67%");
    expect(svg).not.toMatch("NaN");
  });

  test.each([
    [["--policy", "spred"], "did you mean spread"],
    [["--placements", "./jobs.csv"], "another flag names that file"],
    [["--inflate", "100000000"], "more than 2000000 jobs"],
  ])("refuses %j", async (flags, message) => {
    expect(await simulate(...flags)).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(message) });
  });
});

describeWithData("on the public trace", () => {
  test("best fit is near its published score, and the default beats FGD's", () => {
    const text = (name) => readFileSync(join(dataDir, "gpu-trace", `openb_${name}.csv`), "utf8");
    const cluster = clusterOf(
      readNodes(text("node_list_gpu_node"), "f"),
      readJobs(text("pod_list_default"), "f"),
    );
    expect(runExperiment(cluster, "best-fit", 1.3, 1).gpuAllocatedPercent).toBeCloseTo(93.08, 0);
    expect(runExperiment(cluster, "default", 1.3, 1).gpuAllocatedPercent).toBeGreaterThan(95.39);
  });
});
