import fc from "fast-check";
import { featuresNeeded, scriptBytes } from "../../../events/job-spec.ts";
import { KiB, MiB } from "../../../shared/units.ts";
import { read } from "./reading.ts";

const raw = (text) => Buffer.from(text, "latin1");
const SHIFT_JIS = "\x93\xfa\x96\x7b\x8c\xea";

describe("a script", () => {
  const sent = async (script) => scriptBytes((await read("", { script })).spec.script);

  test.each([
    ["Shift-JIS", `#!/bin/sh\n#SBATCH -c 2 # ${SHIFT_JIS}\necho ${SHIFT_JIS}\n`],
    ["mixed encodings", "echo caf\xe9\necho caf\xc3\xa9\n"],
    ["a CR inside a line", "#!/bin/sh\nprintf '1\r2'\n"],
    ["a CR inside its only line", "printf '1\r2'"],
    ["CRLF in a here-document", "cat <<E\nGET /\r\nE\n"],
  ])("with %s is sent byte for byte", async (_, text) => expect(await sent(raw(text))).toEqual(raw(text)));

  test("keeps any payload after its exit", async () => {
    const keeps = fc.asyncProperty(fc.uint8Array({ maxLength: 600, size: "max" }), async (payload) => {
      const script = Buffer.concat([raw("#!/bin/sh\nexit\n"), payload]);
      expect(await sent(script)).toEqual(script);
    });
    await fc.assert(keeps, { seed: 12, numRuns: 40 });
  });

  test.each([
    ["CRLF", "#!/bin/sh\r\necho \xe9 '1\r2'\r\n\x1a", "#!/bin/sh\necho \xe9 '1\r2'\n"],
    ["CR alone", "#!/bin/sh\recho\r", "#!/bin/sh\necho\n"],
  ])("saved with %s has only its line endings mended", async (_, saved, run) =>
    expect(await sent(raw(saved))).toEqual(raw(run)),
  );

  test("needs a newer agent only if it is not UTF-8", async () => {
    const needs = async (script) => featuresNeeded((await read("", { script })).spec);
    expect([await needs("echo é\n"), await needs(raw("echo \xe9\n"))]).toEqual([[], ["script-bytes"]]);
  });

  test("with a stray CRLF gets a warning", async () => {
    const { warnings } = await read("", { script: "#!/bin/sh\ncd data\r\n" });
    expect(warnings).toEqual([expect.stringContaining("line 2: ends in CRLF")]);
  });

  test.each([
    [`#!/bin/sh\n#SBATCH -o ${SHIFT_JIS}.out\n`, "line 2: has a value that is not valid UTF-8"],
    ["#!/bin/sh\r\nexit\r\n\0\r\n", "line 1: ends in CRLF, and mending that would damage"],
  ])("%j is refused", (text, cause) => expect(read("", { script: raw(text) })).rejects.toThrow(cause));

  test.each([
    ["in.fq -o results.csv", "in.fq -o results.csv"],
    ["-- -x -- y", "-x -- y"],
    ["in.fq -- -x", "in.fq -x"],
    ["-v -- -file", "-v -- -file"],
  ])("given %s gets %s", async (typed, args) => {
    const { spec } = await read("", { script: "echo\n", command: typed.split(" ") });
    expect(spec.script.args).toEqual(args.split(" "));
  });
});

describe("a job file", () => {
  const WORDS = ["98765432109876543210", "2.50", "1e3", "-0"];
  const list = `[${WORDS.join(", ")}]`;

  test.each([
    [`{"command": ${list}, "env": {"V": 3.10}}`, { command: WORDS, env: { V: "3.10" } }],
    [`{"steps": [${list}]}`, { steps: [WORDS] }],
    [`{"script": {"text": "echo", "args": ${list}}}`, { script: { args: WORDS } }],
    [`script: {text: echo, args: ${list}}`, { script: { args: WORDS } }],
    [`steps: [&first ${list}, *first]`, { steps: [WORDS, WORDS] }],
    ["command: [a, &v 1.10]\nenv: {<<: {A: 2.0}, B: *v}", { env: { A: "2.0", B: "1.10" } }],
    [
      `command: a\ncpus: 2\nmpi: {programs: [{ranks: 1, command: ${list}}]}`,
      { mpi: { programs: [{ ranks: 1, command: WORDS }] } },
    ],
  ])("%s keeps its numbers as typed", async (file, spec) =>
    expect((await read("", { file })).spec).toMatchObject(spec),
  );

  test.each([
    ["UTF-8 and Windows-1252", "name: caf\xc3\xa9\ncommand: [echo, caf\xe9]\n"],
    ["Shift-JIS", `name: a\ncommand: [echo, ${SHIFT_JIS}]\n`],
    ["Windows-1251", "name: a\ncommand: [echo, \xec\xe8\xf0]\n"],
  ])("in %s is refused with its line", (_, text) =>
    expect(read("", { file: raw(text) })).rejects.toThrow("job.yaml, line 2: is not valid UTF-8"),
  );

  test("in Windows-1252 says how its values were read, and is silent about its comments", async () => {
    const warningsOf = async (text) => (await read("", { file: raw(text) })).warnings;
    expect(await warningsOf("command: [echo, \xa3\xf3d]\n")).toEqual([expect.stringContaining('"£ó"')]);
    expect(await warningsOf("command: [echo] # caf\xe9\n")).toEqual([]);
  });

  test("with half of a character is refused", () =>
    expect(read("", { file: '{"command": ["echo", "\\ud83d"]}' })).rejects.toThrow("half of a character"));

  test("says that the directives of its script are not read", async () => {
    const { warnings } = await read("", { file: "script: |\n  #SBATCH -c 4\n  date\n" });
    expect(warnings).toEqual([expect.stringContaining("were not read")]);
  });
});

describe("the shell's variables", () => {
  const from = async (environment, flags = "") => (await read(flags, { shell: { environment } })).spec.env;
  const keys = { AWS_ACCESS_KEY_ID: "a", AWS_SECRET_ACCESS_KEY: "b", AWS_SESSION_TOKEN: "c" };

  test("go along, apart from the session's and the submitter's AWS keys", async () => {
    const kept = { PAD_TOKEN: "<pad>", SSH_HOST: "h", AWS_REGION: "r", TMPDIR: "/big", SLURM_X: "1" };
    const environment = { ...kept, ...keys, SSH_AUTH_SOCK: "/s", DISPLAY: ":0" };
    const { spec, warnings } = await read("", { shell: { environment }, dryRun: true });
    expect(spec.env).toEqual(kept);
    expect(warnings).toEqual([expect.stringContaining(Object.keys(keys).join(", "))]);
    expect(await from(keys, "--env=AWS_SESSION_TOKEN")).toEqual({ AWS_SESSION_TOKEN: "c" });
  });

  test("inside a job, leave that job's own behind", async () => {
    const job = { BERTH_JOB_ID: "a", BERTH_ARRAY_INDEX: "3", SLURM_NTASKS: "4", BERTH_TMPDIR: "/tmp/j" };
    expect(await from({ ...job, TMPDIR: "/tmp/j", BERTH_HOME: "/h" })).toEqual({ BERTH_HOME: "/h" });
    expect(await from({ ...job, TMPDIR: "/tmp/j2" })).toEqual({ TMPDIR: "/tmp/j2" });
  });

  test.each([
    ["--export=A", { A: "1", PATH: "/p" }],
    ["--export=ALL --export=A", { A: "1", B: "2", PATH: "/p", TMPDIR: "/t" }],
    ["--export=NONE --export=A", { A: "1" }],
    ["--export=A --image=debian", { A: "1" }],
    ["--export=ALL --image=debian", { A: "1", B: "2" }],
    ["--export=ALL,PATH --image=debian", { A: "1", B: "2", PATH: "/p" }],
  ])("are chosen by %s", async (flags, env) =>
    expect(await from({ A: "1", B: "2", PATH: "/p", TMPDIR: "/t" }, flags)).toEqual(env),
  );

  test("are refused past the limit, with the largest and the fix", () =>
    expect(from({ A: "a".repeat(120 * KiB), B: "b".repeat(125 * KiB) })).rejects.toThrow(
      /the limit is \d+.*largest are B .*--export NONE/s,
    ));
});

describe("the shell's umask and limits", () => {
  const stock = { stack: 8 * MiB, core: 0, memlock: 64 * KiB };
  const shell = { umask: "0022", softLimits: stock };

  test.each([
    ["", { stack: 8 * MiB, core: 0 }],
    ["--propagate=ALL", stock],
    ["--propagate=CORE,memlock", { core: 0, memlock: 64 * KiB }],
    ["--propagate=NONE", undefined],
    ["--image=debian", undefined],
  ])("with %j", async (flags, limits) =>
    expect((await read(flags, { shell })).spec.softLimits).toEqual(limits),
  );

  test("may be set in a directive or a job file", async () => {
    const script = "#SBATCH --propagate -c 2\n#PBS -W umask=27\n";
    expect((await read("", { shell, script })).spec).toMatchObject({ umask: "0027", softLimits: stock });
    expect((await read("", { shell, file: "command: a\numask: 77" })).spec.umask).toBe("0077");
    await expect(read("--umask=089")).rejects.toThrow("is not a umask");
  });

  test.each([
    [shell, []],
    [{ umask: "0002" }, []],
    [{ umask: "0027" }, ["umask"]],
    [{ softLimits: { stack: "unlimited" } }, ["shell-limits"]],
  ])("%j needs %j of an agent", async (shell, features) =>
    expect(featuresNeeded((await read("", { shell })).spec)).toEqual(features),
  );
});
