import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { readHistory } from "../../../cli/replay/read-history.ts";
import { InputError } from "../../../shared/input-error.ts";
import { GiB, HOUR_MS, MINUTE_MS, MiB } from "../../../shared/units.ts";
import { dataDir, describeWithData } from "../../support/requires.ts";

const read = (text, counted = { gpus: true, memory: true }) => readHistory(text, "trace", counted);
const leftOutOf = ({ leftOut }) =>
  Object.fromEntries(leftOut.list().map(({ reason, rows }) => [reason, rows]));

const HEADINGS =
  "JobID JobName User Submit Start End Elapsed Timelimit AllocTRES ReqTRES NodeList State".split(" ");
const TRES = "billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G,mem=64G,node=2";
const times = ["2025-03-01T10:00:00", "2025-03-01T10:05:00", "2025-03-02T11:05:00", "1-01:00:00"];
const record = (id, name = "train") => [
  id,
  name,
  "ana",
  ...times,
  "2-00:00:00",
  TRES,
  "cpu=4,node=2",
  "n[1,3]",
  "COMPLETED",
];
const step = (id) => [id, "batch", "", ...times, "", "cpu=8,mem=64G,node=2", "", "n1", "COMPLETED"];
const JOB = {
  user: "ana",
  submittedAt: Date.UTC(2025, 2, 1, 10),
  recordedWaitMs: 5 * MINUTE_MS,
  runMs: 25 * HOUR_MS,
  timeLimitMs: 48 * HOUR_MS,
  cpus: 8,
  gpus: 2,
  memoryBytes: 64 * GiB,
  hosts: 2,
};
const joined = (rows, delimiter, end = "") => rows.map((row) => `${row.join(delimiter)}${end}\n`).join("");

function fixedWidth([headings, ...rows], widths) {
  const fit = (cell, width) =>
    cell.length > width ? `${cell.slice(0, width - 1)}+` : " ".repeat(width - Buffer.byteLength(cell)) + cell;
  const all = [headings, widths.map((width) => "-".repeat(width)), ...rows];
  return joined(
    all.map((row) => row.map((cell, at) => fit(cell, widths[at]))),
    " ",
    " ",
  );
}

test("a job whose id is written with a point is not taken for its first step", () => {
  const history = read(joined([HEADINGS, record("7.0"), step("7.0"), step("7.1")], "|"));
  expect([history.jobs, leftOutOf(history)]).toMatchObject([[JOB], { "a step of a job": 2 }]);
});

describe("sacct's output", () => {
  const rows = [
    HEADINGS,
    record("7", "é a"),
    step("7.batch"),
    step("7.0"),
    record("8_3"),
    step("8_3.extern"),
  ];

  test.each([
    ["-P", joined(rows, "|")],
    ["-p", joined(rows, "|", "|")],
    ["--delimiter=';;'", joined(rows, ";;")],
    ["--delimiter=,", joined(rows, ",")],
    ["headings in lower case", joined([HEADINGS.map((name) => name.toLowerCase()), ...rows.slice(1)], "|")],
    ["tabs", joined(rows, "\t")],
    ["columns", fixedWidth(rows, [12, 10, 9, 19, 19, 19, 10, 10, 80, 20, 15, 10])],
    ["a prompt around it", `$ sacct -P\nsacct: warning: old\n${joined(rows, "|")}$ \n`],
    [
      "a spreadsheet's quotes",
      joined(
        rows.map((row) => row.map((cell) => `"${cell}"`)),
        ",",
      ),
    ],
  ])("is read with %s", (_, text) => {
    const history = read(text);
    expect(history).toMatchObject({
      format: "sacct",
      clock: "local",
      jobs: [
        { name: "7", ...JOB },
        { name: "8_3", ...JOB },
      ],
    });
    expect(leftOutOf(history)).toEqual({ "a step of a job": 3 });
  });

  test("a job's name may hold the delimiter, quotes and newlines, wherever its column is", () => {
    const name = fc.string({ unit: fc.constantFrom("|", "\n", '"', "a", " ", "1"), maxLength: 6 });
    fc.assert(
      fc.property(name, fc.integer({ min: 1, max: HEADINGS.length - 1 }), (text, place) => {
        const move = ([id, jobName, ...rest]) => [id, ...rest].toSpliced(place, 0, jobName);
        const { jobs } = read(
          joined([HEADINGS, record("1", text), record("2"), record("3", text)].map(move), "|"),
        );
        expect(jobs).toMatchObject(["1", "2", "3"].map((id) => ({ name: id, ...JOB })));
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  test("rows that cannot be replayed are counted by reason, and a run past its limit is cut", () => {
    const history = read(`JobID|Submit|Eligible|Start|End|ElapsedRaw|Timelimit|NCPUS|ReqMem|State|Priority
1|1700000000|1700000050|1700000060|1700000150|90|01:00|2K|4Gc|TIMEOUT|4294
2|1700000001|1700000001|1700000001|1700000011|10|UNLIMITED|1|0n|CANCELLED by 12|1
3|1700000002|1700000002|1700000002|1700000012|10|Partition_Limit|1|500M|FAILED|1
4_[2-9%2]|1700000003|Unknown|Unknown|Unknown|0|05:00|1|1G|PENDING|1
5|1700000004|1700000004|None|1700000009|0|05:00|1|1G|CANCELLED by 12|1
6|1700000005|1700000005|1700000005|Unknown|77|05:00|1|1G|RUNNING|1
JobID|Submit|Eligible|Start|End|ElapsedRaw|Timelimit|NCPUS|ReqMem|State|Priority
3|1700000002|1700000002|1700000002|1700000012|10|Partition_Limit|1|500M|FAILED|1
7|1700000006|17000`);
    expect(history.jobs).toMatchObject([
      { runMs: MINUTE_MS, recordedWaitMs: 10_000, cpus: 2048, memoryBytes: 8192 * GiB, priority: 0 },
      { timeLimitMs: null, memoryBytes: 0 },
      { timeLimitMs: null, memoryBytes: 500 * MiB },
    ]);
    expect(leftOutOf(history)).toEqual({
      "had not ended": 2,
      "no run time": 1,
      "repeats an earlier row": 1,
      "fields do not match the header": 1,
    });
  });

  test("cut columns are read where that loses nothing, and refused where it would", () => {
    const cut = [HEADINGS, record("12345678_1001"), step("12345678_1001.batch"), record("12345678_1002")];
    const text = fixedWidth(cut, [12, 10, 9, 19, 19, 19, 10, 10, 20, 10, 15, 10]);
    expect(read(text, { gpus: false, memory: false }).jobs).toMatchObject([{ cpus: 8 }, { cpus: 8 }]);
    expect(() => read(text)).toThrow(/line 3, column 9 \(AllocTRES\).* is cut short; run sacct with -P/);
  });

  test.each([
    ["AllocTRES", "cpu=4,gres/gpu:t4=1,gres/gpu:v100=2,node=1", 3],
    ["ReqTRES", "cpu=4,gres/gpu=1", 1],
    ["AllocGRES", "gpu:v100:2", 2],
    ["AllocTRES", "cpu=4,gres/gpuutil=90", 0],
  ])("%s of %s is %i GPUs", (column, value, gpus) => {
    expect(
      read(`JobID|Submit|ElapsedRaw|TimelimitRaw|NCPUS|${column}\n1|0|5|2|4|${value}`).jobs,
    ).toMatchObject([{ gpus, timeLimitMs: 2 * MINUTE_MS }]);
  });
});

test("SWF takes the run time for a missing limit, and the requested processors for missing allocated ones", () => {
  const history = read(`; Version: 2.2
  2  50  -1  30  -1 -1 -1  4  -1  1024  1  7  3 -1 -1 -1 -1 -1
  1  10   5  99   2 -1 -1  2  60    -1  0 -1 -1 -1 -1 -1 -1 -1
  3  60   0   0   1 -1 -1  1  60    -1  5  7  3 -1 -1 -1 -1 -1
  4  60   0  10  -1 -1 -1 -1  60    -1  1  7  3 -1 -1 -1 -1 -1`);
  expect(history.jobs).toMatchObject([
    { name: "1", submittedAt: 10_000, recordedWaitMs: 5000, runMs: 60_000, cpus: 2, user: null },
    {
      name: "2",
      recordedWaitMs: null,
      timeLimitMs: 30_000,
      cpus: 4,
      memoryBytes: 4 * MiB,
      user: "7",
      account: "3",
    },
  ]);
  expect(leftOutOf(history)).toEqual({ "no run time": 1, "no processors": 1 });
});

test.each([
  ["seconds", "job_id,submission_time,duration,time_limit,num_gpu\n1.a,3600,5400,7200,2"],
  [
    "a spreadsheet's semicolons",
    "Jobs;;\n\nID;Submit;Run time;Walltime;GPUs;Notes\n1.a;3 600;1:30:00;2h;2,0;x",
  ],
  [
    "a start and an end",
    "name,submit,start,end,limit,gpus\n1.a,1970-01-01 02:00+01,1970-01-01T03:00Z,1970-01-01T04:30Z,02:00:00,2",
  ],
  [
    "pandas",
    ",job,submit_time,walltime,time_limit_minutes,ngpus\n0,1.a,1970-01-01 01:00:00,0 days 01:30:00,120.0,2.0",
  ],
])("CSV is read with %s", (_, text) => {
  expect(read(text)).toMatchObject({
    format: "csv",
    jobs: [{ name: "1.a", submittedAt: HOUR_MS, runMs: 1.5 * HOUR_MS, timeLimitMs: 2 * HOUR_MS, gpus: 2 }],
  });
});

test.each([
  ["", /trace is empty/],
  ['{"jobs": [{"submit": 1}]}', /is not SWF.*sacct -a -X -P/],
  ["12,ana,2025-03-01T10:00:00,00:01:00,4", /no header that names a submit time/],
  ["12_1|submit.sh|2025-03-01T10:00:00|00:01:00|4|REQUEUED", /has no header; run sacct without -n/],
  [
    "JobID    State \n----- -------- \n    1   FAILED ",
    /line 1: there is no column Submit; make the file with: sacct/,
  ],
  ["id,submit,cpus\n1,0,1", /no column for a job's run time; the header could be/],
  ["id,submit,duration\n1,0,1", /no column for a job's CPUs, GPUs or nodes/],
  ["id,submit,duration,cpus\n1,0,1,1\n2,5,long,1", /line 3, column 3 \(run_time\): "long" is not a duration/],
  [
    "id,submit,duration,cpus\n1,03/04/2025 10:00,1,1",
    /line 2, column 2 .* is not a time; write seconds, or a date/,
  ],
  ["id,submit,duration,cpus\n1,2025-02-30 10:00,1,1", /is not a time/],
  ["id;submit;duration;cpus\n1;0;5.010;1", /line 2: .* could be a fraction or thousands/],
  ["id,submit,duration,cpus\n1,45730.3958333,1,1", /look like a spreadsheet's numbers for days/],
  ["JobID|Submit|ElapsedRaw|NCPUS\n1|45730.3958333|9|1", /look like a spreadsheet's numbers for days/],
  [
    "JobID|Submit|ElapsedRaw|NCPUS\n1|2025-03-01T10:00:00|74.636|1",
    /line 2, column 3 .* marks for thousands/,
  ],
  ["JobID|Submit|ElapsedRaw|NCPUS\n1|2025-03-01T10:00:00|9|1.024", /line 2, column 4 .* marks for thousands/],
  ["id,submit,duration,cpus\n1,1700000000000,1,1", /is it in milliseconds/],
  ["id,submit,duration,cpus\n1,0,1,1\n2,2025-03-01,1,1", /line 3.* is not written like the times above it/],
  ["1 0 0 5 1 -1 -1 1 9\n2 0 0 5", /line 2: has 4 fields, and a line of SWF has 18/],
  ["1 0 0 5 1 -1 -1 1 9\n2 0 0 x 1 -1 -1 1 9", /line 2, field 4 \(run time\): "x" is not a number/],
])("%j is refused", (text, message) => {
  expect(() => read(text)).toThrow(message);
});

test("a damaged trace is read or refused, and gives only sound jobs", () => {
  const samples = [
    joined([HEADINGS, record("1"), step("1.0")], "|"),
    "1 0 0 5 1 -1 -1 1 9\n",
    "id,submit,duration,cpus\n1,0,1,1\n",
  ];
  const noise = fc.string({ unit: fc.constantFrom(...'|,-.:+ \n"e9K='), maxLength: 4 });
  fc.assert(
    fc.property(fc.constantFrom(...samples), fc.nat(400), fc.nat(3), noise, (sample, place, length, text) => {
      const at = place % sample.length;
      let jobs = [];
      try {
        ({ jobs } = read(sample.slice(0, at) + text + sample.slice(at + length)));
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
      }
      return jobs.every(
        (job) =>
          job.runMs > 0 && [job.submittedAt, job.runMs, job.cpus, job.gpus].every(Number.isSafeInteger),
      );
    }),
    { seed: 1, numRuns: 1500 },
  );
});

describeWithData("a real dump of all of sacct's fields", () => {
  test("has two jobs", () => {
    const history = read(readFileSync(join(dataDir, "job-traces/sacct-all-fields.txt"), "utf8"));
    expect(history.jobs).toMatchObject([
      {
        name: "201729",
        cpus: 12_288,
        gpus: 1024,
        hosts: 128,
        runMs: 79_396_000,
        memoryBytes: 60 * 1024 * GiB,
      },
      { name: "201844", cpus: 2048, gpus: 256, hosts: 32, timeLimitMs: 72 * HOUR_MS, account: "project1" },
    ]);
    expect(leftOutOf(history)).toEqual({ "a step of a job": 2, "repeats an earlier row": 2 });
  });
});
