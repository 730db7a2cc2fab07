import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { execa } from "execa";
import { COMMANDS } from "../../cli/registry.ts";
import { JOB_OPTIONS } from "../../client/job-input/options/all.ts";
import { berthProgram } from "../support/cluster.ts";
import { projectRoot } from "../support/requires.ts";

const home = mkdtempSync(join(tmpdir(), "berth-usage-"));
afterAll(() => rmSync(home, { recursive: true }));

const berth = (args, options = {}) =>
  execa(process.execPath, [berthProgram, ...args], {
    cwd: home,
    env: { BERTH_HOME: home },
    reject: false,
    ...options,
  });
const dryRun = async (args, options) =>
  JSON.parse((await berth(["submit", "--dry-run", "--json", ...args], options)).stdout);
const reference = readFileSync(join(projectRoot, "docs/reference/cli.md"), "utf8");

test.each([
  [["stauts"], /Did you mean status/],
  [["sbatch", "job.sh"], /use "berth submit"/],
  [["submit", "--mem", "4096", "--", "x"], /--mem: "4096" has no unit/],
  [["submit", "missing.sh"], /cannot read missing.sh: there is no such file/],
  [["submit", "--\x1b[2J"], /unknown option '--\\x1b\[2J'/],
  [["submit", "--pty", "bash"], /--pty is not supported; use "berth run --pty"/],
  [["run", "--pty", "--array", "1-2", "--", "bash"], /cannot be used with --array/],
  [["submit", "--test-only", "--", "x"], /use --dry-run/],
  [["status", "abc"], /no cluster.*berth local up/],
  [["cancel"], /either job ids, or filters/],
])("%j exits 2 with a message and no stack", async (args, message) => {
  const { exitCode, stdout, stderr } = await berth(args);
  expect([exitCode, stdout]).toEqual([2, ""]);
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
});

test("the help says what update can change, and what watch cannot know", async () => {
  expect((await berth(["--help"])).stdout).toMatch(/update .*time limit/);
  expect((await berth(["watch", "--help"])).stdout).toContain("cannot know how the process ended");
});

test("a dry run keeps arguments as typed, and reads back from stdin", async () => {
  const command = ["echo", "--mem", "--", "$(id)\n\u009b", "https://u:p@example.com"];
  const job = await dryRun([
    "-J",
    "n",
    "--requeue",
    "--no-requeue",
    "--nice",
    "-3",
    "--id",
    "mine",
    "--",
    ...command,
  ]);
  expect(job).toMatchObject({ id: "mine", name: "n", requeue: false, priority: 3, command });
  expect(await dryRun(["--file", "-"], { input: JSON.stringify(job) })).toEqual(job);
});

test("a dry run shows the value of no inherited variable", async () => {
  const options = { env: { BERTH_HOME: home, SSHPASS: "plum-walrus" } };
  expect((await dryRun(["--env", "MODE=fast", "--", "x"], options)).env).toEqual({ MODE: "fast" });
  const { stdout, stderr } = await berth(["submit", "--dry-run", "--", "x"], options);
  expect(stdout).toContain("SSHPASS");
  expect(stdout + stderr).not.toContain("plum-walrus");
});

test("an account and a wish for mail are stored, and an unknown kind of mail only warns", async () => {
  const flags = ["-A", "lab", "--mail-type=end,TIME_LIMIT_90"];
  const { stdout, stderr } = await berth(["submit", "--dry-run", "--json", ...flags, "--", "x"]);
  expect(stderr).toMatch(/^berth: .*no mail for "TIME_LIMIT_90"/);
  expect(JSON.parse(stdout)).toEqual({ ...(await dryRun(["--", "x"])), account: "lab", mailTypes: ["END"] });
});

test("all that follows a script or a command is its own, with a note if Berth has such a flag", async () => {
  writeFileSync(join(home, "job"), "#SBATCH -t 5\necho\n");
  const { stdout, stderr } = await berth([
    "submit",
    "--dry-run",
    "--json",
    "job",
    "a",
    "--time",
    "1s",
    "--help",
  ]);
  expect(JSON.parse(stdout)).toMatchObject({
    timeLimitMs: 300_000,
    script: { args: ["a", "--time", "1s", "--help"] },
  });
  expect(stderr).toMatch("--time is passed to job");
  const command = ["grep", "--", "-o", "x"];
  expect((await dryRun(command)).command).toEqual(command);
});

test.each([[["./train.sh"]], [["bash", "train.sh"]]])(
  "a script run as the command %j says that its directives were not read",
  async (command) => {
    writeFileSync(join(home, "train.sh"), "#!/bin/sh\n#SBATCH -t 5\n");
    const { stdout, stderr } = await berth(["submit", "--dry-run", "--json", "--", ...command]);
    expect(JSON.parse(stdout)).toMatchObject({ command, timeLimitMs: null });
    expect(stderr).toMatch(/#SBATCH directives of .*train.sh were not read/);
  },
);

test.each([[["--", "on-path"]], [["--shell", "--", "./bin/on-path a | wc"]]])(
  "so does a script that is run as %j",
  async (words) => {
    mkdirSync(join(home, "bin"), { recursive: true });
    writeFileSync(join(home, "bin/on-path"), "#!/bin/sh\n#PBS -q long\n", { mode: 0o755 });
    const env = { PATH: `${home}/bin:${process.env.PATH}` };
    const { stderr } = await berth(["submit", "--dry-run", ...words], { env });
    expect(stderr).toMatch(/#PBS directives of .*on-path were not read/);
  },
);

test("the reference's job file is valid", async () => {
  const [, input] = /```yaml\n(.*?)```/s.exec(reference);
  expect((await dryRun(["--file", "-"], { input })).command.at(-1)).toBe("0.10");
});

test("the reference names every flag that help shows", () => {
  const shown = JOB_OPTIONS.filter(({ help }) => help).map(({ names }) => `--${names[0]}`);
  expect(shown.filter((flag) => !reference.includes(flag))).toEqual([]);
});

test("every command loads and describes itself", async () => {
  for (const [name, { load }] of Object.entries(COMMANDS)) {
    const command = new Command(name);
    (await load()).define(command);
    expect(command.helpInformation()).toContain(`Usage: ${name}`);
  }
});

test("a closed pipe ends a command quietly", async () => {
  const help = berth(["submit", "--help"]);
  help.stdout.destroy();
  expect(await help).toMatchObject({ exitCode: 0, stderr: "" });
});

test("compiled code is reused, unless it is damaged or others could have written it", async () => {
  const replacedAfter = async (change) => {
    const path = join(
      home,
      "cache",
      readdirSync(join(home, "cache")).find((name) => name.startsWith("dry-run")),
    );
    change(path);
    const { ino } = statSync(path);
    expect((await dryRun(["--", "x"])).command).toEqual(["x"]);
    return statSync(path).ino !== ino;
  };
  await dryRun(["--", "x"]);
  expect(await replacedAfter(() => {})).toBe(false);
  expect(await replacedAfter((path) => writeFileSync(path, readFileSync(path).fill(0, 5000, 9000)))).toBe(
    true,
  );
  expect(await replacedAfter((path) => chmodSync(path, 0o666))).toBe(true);
});

test.each(["stdout", "stderr"])("a refusal exits 2 though nobody reads its %s", async (stream) => {
  const child = spawn(process.execPath, [berthProgram, "status", "abc"], { env: { BERTH_HOME: home } });
  child[stream].destroy();
  expect(await once(child, "exit")).toEqual([2, null]);
});

test("output that cannot be written exits 1", async () => {
  const line = '"$0" "$1" submit --dry-run -- x >/dev/full';
  const options = { env: { BERTH_HOME: home }, reject: false };
  const { exitCode, stderr } = await execa("sh", ["-c", line, process.execPath, berthProgram], options);
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining("cannot write the output")]);
});
