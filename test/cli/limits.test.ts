import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { agentProgram, berthProgram } from "../support/cluster.ts";

const nested = (depth) => `${"[".repeat(depth)}${"]".repeat(depth)}`;
const aliases = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
const FILES = {
  "large.sh": `true\n#${"x".repeat(250_000)}\n`,
  "deep.json": `{"env": ${nested(400_000)}}`,
  "deep.yaml": `env: ${nested(400_000)}`,
  "indented.yaml": `env:\n ${"- ".repeat(400_000)}x`,
  "aliases.yaml": `a0: &a0 x\n${aliases.join("\n")}`,
  "wide.yaml": `command: [${"a,".repeat(500_000)}a]`,
  "directives.sh": "#SBATCH -c 1\n".repeat(70_000),
};

let folder;
beforeAll(() => {
  folder = mkdtempSync(join(tmpdir(), "berth-limits-"));
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(folder, name), text);
});
afterAll(() => rmSync(folder, { recursive: true }));

/** With a small heap and 512 MiB of data in all, and killed after 5 s of CPU time, however busy the machine is. */
function capped(program, ...args) {
  const limits = [`--data=${512 * 2 ** 20}`, "--cpu=5", "--core=0"];
  return execa("prlimit", [...limits, process.execPath, "--max-old-space-size=96", program, ...args], {
    cwd: folder,
    env: { BERTH_HOME: join(folder, "home") },
    reject: false,
    stdin: "ignore",
  });
}

function expectRefusal({ exitCode, stderr }, limit) {
  expect([exitCode, stderr]).toEqual([2, expect.stringMatching(limit)]);
  expect(stderr.length).toBeLessThan(500);
}

test.each([
  ["large.sh", /limit is 245760/],
  ["--file /dev/zero", /1 MiB/],
  ["--file deep.json", /32 levels/],
  ["--file deep.yaml", /32 levels|200,?000/],
  ["--file indented.yaml", /32 levels|200,?000/],
  ["--file aliases.yaml", /200,?000/],
  ["--file wide.yaml", /200,?000/],
  ["directives.sh", /1,?000/],
  ["--array 0-1000000 -- true", /1,?000,?000/],
  ["--array 0-2000000000 -- true", /1,?000,?000/],
  ["--nodes 1025 -- true", /1,?024/],
  ["--select 1000:ncpus=1+25:ncpus=2 -- true", /1,?024/],
  ["--select 2000000000:ncpus=1 -- true", /1,?024/],
  ["--nodelist n[1-99999]r[1-99999] -- true", /1,?024/],
])("submit %s is refused with its limit", async (words, limit) => {
  expectRefusal(await capped(berthProgram, "submit", "--dry-run", ...words.split(" ")), limit);
});

test.each([
  ["check /dev/zero", /1 MiB/],
  ["check aliases.yaml", /200,?000/],
  ["import-pbs deep.json", /32 levels/],
])("berth-agent %s is refused with its limit", async (words, limit) => {
  expectRefusal(await capped(agentProgram, ...words.split(" ")), limit);
});

test("the largest array of the largest gangs is accepted under the same cap", async () => {
  const flags = ["--array", "1-1000000", "--nodes", "1024"];
  const { stdout } = await capped(berthProgram, "submit", "--dry-run", "--json", ...flags, "--", "true");
  expect(JSON.parse(stdout)).toMatchObject({ nodes: 1024, array: { ranges: [{ last: 1_000_000 }] } });
});
