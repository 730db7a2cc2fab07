import { GiB } from "../../../shared/units.ts";
import { read } from "./reading.ts";

const YAML = `name: größe
command: [python, train.py, --rate, 1.10, 007, True]
cpus: 4
mem: 16G
gpus: 0.50
time: 1-12:00:00
whole-host: yes
pools: [onprem, cloud]
array: 1-10%2
after: [any:first]
env:
  EPOCHS: 10
  VERSION: 3.10
secrets: {TOKEN: "ssm:/team/token"}
rlimits: {nofile: 4096}
`;

test("keys are the flags' names, and text stays as it was written", async () => {
  expect((await read("", { file: YAML })).spec).toMatchObject({
    name: "größe",
    command: ["python", "train.py", "--rate", "1.10", "007", "True"],
    resources: { cpus: 4, memoryBytes: 16 * GiB, gpus: 0.5 },
    timeLimitMs: 36 * 3_600_000,
    constraints: { wholeHost: true },
    pools: ["onprem", "cloud"],
    array: { maxRunning: 2 },
    after: [{ jobId: "first", outcome: "any" }],
    env: { EPOCHS: "10", VERSION: "3.10" },
    secrets: { TOKEN: { store: "ssm", name: "/team/token" } },
    rlimits: { nofile: { soft: 4096, hard: 4096 } },
  });
});

test.each([
  ["a BOM and CRLF", Buffer.from(`\ufeff${YAML.replaceAll("\n", "\r\n")}`)],
  ["Windows-1252", Buffer.from(YAML, "latin1")],
  ["UTF-16", Buffer.from(`\ufeff${YAML}`, "utf16le")],
])("a file saved with %s is the same job", async (_, file) => {
  expect((await read("", { file })).spec).toEqual((await read("", { file: YAML })).spec);
});

test("sizes may be written for people inside resources and select", async () => {
  const file =
    "command: hostname -s\nresources: {memoryBytes: 2G}\nselect: [{count: 2, cpus: 3, mem: 1G}, {}]";
  expect((await read("", { file })).spec).toMatchObject({
    command: ["hostname", "-s"],
    select: [
      { count: 2, resources: { cpus: 3, memoryBytes: GiB } },
      { count: 1, resources: { cpus: 1, memoryBytes: 2 * GiB } },
    ],
  });
});

test("flags override the file, and join its variables", async () => {
  const { spec } = await read("--mem=1G --pool=x --export=NONE --env=A=1", {
    file: YAML,
    command: ["other"],
  });
  expect(spec).toMatchObject({ command: ["other"], pools: ["x"], resources: { cpus: 4, memoryBytes: GiB } });
  expect(spec.env).toEqual({ EPOCHS: "10", VERSION: "3.10", A: "1" });
});

test.each([
  ["command: [a]\nmemroy: 4G", /line 2: memroy: is not a known key; the nearest is memory/],
  ["command: [a]\nresources:\n  mem: 4096", /line 3: resources.mem: "4096" has no unit/],
  ["command: [a]\nmem: 1G\nmemory: 2G", /line 3: memory: sets memoryBytes, as an earlier key does/],
  ["command: [a]\ncpus: [1, 2]", /line 2: cpus: must be a number/],
  ["command: [a, {b: c}]", /command\[1\]: must be text/],
  ["command: a && b", /add --shell/],
  ["- a", /must be a mapping/],
  ["# nothing\n", /is empty/],
  ["cpus: 1", /nothing to run/],
])("refuses %j", (file, why) => expect(read("", { file })).rejects.toThrow(why));

test("a key with no value is warned of, but not the normalised job's own nulls", async () => {
  const { spec, warnings } = await read("", { file: "command: x\nmem:\n" });
  expect(warnings).toEqual(["job.yaml, line 2: mem: has no value, and is ignored"]);
  expect((await read("", { file: JSON.stringify(spec) })).warnings).toEqual([]);
});

test("an array may be a list of indexes", async () => {
  const { spec } = await read("", { file: "command: x\narray: [1, 5-7]" });
  expect(spec.array).toEqual((await read("--array=1,5-7")).spec.array);
});

test.each([
  ["output: %j.out", /line 2: has a value that starts with %.*put quotes/],
  ["cpus:2", /line 2: has no space after its colon/],
])("the refusal of %s names the fix", async (line, message) => {
  await expect(read("", { file: `command: x\n${line}\n` })).rejects.toThrow(message);
});
