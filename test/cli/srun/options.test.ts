import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { chooseSlots } from "../../../cli/slurm/pbsdsh.ts";
import { readCommandLine } from "../../../cli/slurm/srun/command-line.ts";
import { containerOf } from "../../../cli/slurm/srun/container.ts";
import { bindCpus, parseCpuBind } from "../../../cli/slurm/srun/cpu-bind.ts";
import { exitStatusOf, failureLines } from "../../../cli/slurm/srun/exits.ts";
import { SRUN_FLAGS } from "../../../cli/slurm/srun/flags.ts";
import { labelsAtOnce, wholeLines } from "../../../cli/slurm/srun/lines.ts";
import { parsePrograms, programsByRank } from "../../../cli/slurm/srun/multi-prog.ts";
import { readOptions } from "../../../cli/slurm/srun/options.ts";
import { routesOf } from "../../../cli/slurm/srun/routes.ts";
import { withTaskHooks } from "../../../cli/slurm/srun/task-hooks.ts";
import { exportedVariables } from "../../../cli/slurm/srun/variables.ts";
import { TaskExit } from "../../../events/step-plan.ts";
import { projectRoot } from "../../support/requires.ts";

const options = (line, env = {}) => readOptions(readCommandLine([...line.split(" "), "true"], env)[0], env);

describe("the command line", () => {
  test("a flag counts over its variable, and may be abbreviated", () => {
    const env = { SLURM_NTASKS: "4", SRUN_CPUS_PER_TASK: "2", SLURM_LABELIO: "0", SLURM_KILL_BAD_EXIT: "1" };
    const read = options("--ntasks 3 --unbuf -K0", env);
    expect(read).toMatchObject({ tasks: 3, cpusPerTask: 2, isExact: true, killsOnBadExit: false });
    expect(["label", "unbuffered"].map((name) => read.given.has(name))).toEqual([false, true]);
  });

  test("a program's own flags are left alone, and a part with no program runs the next one's", () => {
    const parts = readCommandLine("-n1 : -n2 prog -n3".split(" "), {});
    expect(parts.map(({ given, argv }) => [given.get("ntasks").value, ...argv])).toEqual([
      ["1", "prog", "-n3"],
      ["2", "prog", "-n3"],
    ]);
  });

  test.each([
    ["--uid=0", "--uid is not supported"],
    ["--cpu-bind=map_cpu:0*999999999", "unrecognized --cpu-bind argument"],
    ["--exclusive --overlap", "mutually exclusive"],
    ["-m plane", "Invalid --distribution"],
  ])("%s is refused", (line, message) => expect(() => options(line)).toThrow(message));

  test("the reference lists every flag", () => {
    const page = readFileSync(join(projectRoot, "docs/reference/slurm/srun.md"), "utf8");
    expect(SRUN_FLAGS.map(({ name }) => name).filter((name) => !page.includes(`\`--${name}\``))).toEqual([]);
  });
});

// Two sockets of two cores, whose second threads are CPUs 4 to 7.
test.each([
  ["", 2, 1, "0,1,4,5 2,3,6,7"],
  ["", 3, 1, "0,1,2,3,4,5,6,7 0,1,2,3,4,5,6,7 0,1,2,3,4,5,6,7"],
  ["", 4, 2, "0,4 2,6 1,5 3,7"],
  ["", 2, 4, "0,1,4,5 2,3,6,7"],
  ["cores", 3, 1, "0,4 2,6 1,5"],
  ["v,threads", 3, 1, "0 2 4"],
  ["none", 1, 8, "0,1,2,3,4,5,6,7"],
  ["rank", 2, 1, "0 1"],
  ["map_cpu:7*2,0x1,verbose", 4, 1, "7 7 1 7"],
  ["mask_cpu:f0,0x3", 2, 1, "4,5,6,7 0,1"],
  ["map_ldom:1", 1, 1, "2,3,6,7"],
])("--cpu-bind=%s binds %i tasks of %i CPUs to %s", (bind, tasks, cpusPerTask, expected) => {
  const cpus = [0, 1, 2, 3, 4, 5, 6, 7].map((id) => ({
    id,
    core: id % 4,
    socket: (id % 4) >> 1,
    node: (id % 4) >> 1,
  }));
  const host = { cpus, tasks, cpusPerTask, oneThreadPerCore: false, sockets: "cyclic" };
  expect(bindCpus(parseCpuBind(bind), host).join(" ")).toBe(expected);
  expect(() => bindCpus(parseCpuBind("map_cpu:8"), host)).toThrow("allocated CPUs are: 0xFF");
});

describe("--multi-prog", () => {
  const programs = (config, tasks) => programsByRank(parsePrograms("m.conf", config), tasks);

  test("fills in each task's number and offset, except in quotes", () => {
    expect(programs("# c\n1,3 a %t %o '%t z'\n* b \\\n%t\n", 4)).toEqual([
      ["b", "0"],
      ["a", "1", "0", "%t z"],
      ["b", "2"],
      ["a", "3", "1", "%t z"],
    ]);
  });

  test.each([
    ["0 a", "no record for task id 1"],
    ["0-9 a", "Invalid task id, 9 >= ntasks"],
    ["0-999999999 a", "Invalid task range"],
    ["0-1 a\n1 b", "Line 2 of configuration file m.conf invalid"],
  ])("%j is refused", (config, message) => expect(() => programs(config, 2)).toThrow(message));
});

describe("streams", () => {
  test("each goes to srun, nowhere, or a file on srun's or the task's host", () => {
    const routes = (line) => routesOf(options(line), 1, 2, { j: 12, t: 1, x: "%t" });
    expect(routes("-i0 -o1")).toEqual({ stdin: "none", stdout: "srun", stderr: "srun" });
    expect(routes("-i a\\%t -o %4j-%x-%%t-%q -e %2t")).toEqual({
      stdin: { path: "a%t", isOnTasksHost: false },
      stdout: { path: "0012-%t-%t-%q", isOnTasksHost: false },
      stderr: { path: "01", isOnTasksHost: true },
    });
  });

  test.each([
    [() => wholeLines(""), ["ab\n", "\n", "c"]],
    [() => wholeLines("1: "), ["1: ab\n", "1: \n", "1: c\n"]],
    [() => labelsAtOnce("1: "), ["1: a", "b\n", "1: \n1: c", "\n"]],
  ])("lines are held and labelled: %#", async (filter, expected) => {
    const pieces = [];
    const filtered = filter().on("data", (piece) => pieces.push(String(piece)));
    await finished(Readable.from(["a", "b\n", "\nc"]).pipe(filtered));
    expect(pieces).toEqual(expected);
  });
});

test.each([
  ["ALL,A=2,C=3", { A: "1", B: "1", C: "3", SLURM_X: "1" }],
  ["A,B=2", { A: "1", B: "2", SLURM_X: "1" }],
  ["NONE", { SLURM_X: "1" }],
])("--export=%s", (list, expected) => {
  const caller = { A: "1", B: "1", SLURM_X: "1", PMI_FD: "3" };
  expect(exportedVariables(options(`--export=${list}`), caller)).toEqual(expected);
});

test("failures are grouped by host, and a signal counts for more than an exit code", () => {
  const exit = (exitCode, more) => TaskExit.parse({ exitCode, signal: null, ...more });
  const exits = [exit(200), exit(200), exit(0), exit(137, { signal: 9 })];
  expect(failureLines(exits.map((each, rank) => ({ rank, host: "left", exit: each })))).toEqual([
    "left: tasks 0-1: Exited with exit code 200",
    "left: task 3: Killed",
  ]);
  expect([exits, exits.slice(0, 3), [exit(null)], [exit(0, { fault: "disk" })]].map(exitStatusOf)).toEqual([
    137, 200, 1, 1,
  ]);
});

test("pyxis's image and mounts become podman's", () => {
  const container = (line) => containerOf(options(line), { cwd: "/w", env: {} }, () => {});
  expect(
    container("--container-image=docker://me@nvcr.io#a/b:1 --container-mounts=/d,./x:/y:ro+rprivate"),
  ).toEqual({
    image: "nvcr.io/a/b:1",
    mounts: [
      { source: "/d", target: "/d", readOnly: false },
      { source: "/w/x", target: "/y", readOnly: true },
    ],
    replaces: [],
  });
  const twice = "--container-image=a --container-mounts=/d:/e --container-mounts=/f";
  expect(container(`${twice} -D /d/run`).directory).toBe("/e/run");
  expect(container(`${twice} -D /data`).directory).toBeUndefined();
  expect(() => container("--container-image=/images/a.sqsh")).toThrow("is a file");
});

test("a task's prolog sets its variables, and its epilog runs without changing how it ended", () => {
  const directory = mkdtempSync(join(tmpdir(), "berth-hooks-"));
  const script = (name, body) => {
    writeFileSync(join(directory, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
    return join(directory, name);
  };
  const prolog = script("prolog", "echo export Z=1 2; echo print hello; echo unset HOME; echo other");
  const run = (...args) => {
    const [program, ...rest] = withTaskHooks(...args);
    return spawnSync(program, rest, { encoding: "utf8" });
  };
  const ended = run(
    ["sh", "-c", 'echo "$Z,$HOME"; kill $$'],
    prolog,
    script("epilog", "echo after >&2; exit 9"),
  );
  expect(ended).toMatchObject({ stdout: "hello\n1 2,\n", stderr: "after\n", signal: "SIGTERM" });
  expect(run(["echo", "ran"], "/bin/false")).toMatchObject({ stdout: "", status: 1 });
  rmSync(directory, { recursive: true });
});

test.each([
  [{}, [0, 1, 2]],
  [{ "-u": "" }, [0, 2]],
  [{ "-c": "4" }, [0, 1, 2, 0]],
  [{ "-n": "4" }, [1]],
  [{ "-h": "b" }, [2]],
])("pbsdsh %j runs at the lines %j", (flags, slots) => {
  expect(chooseSlots(["a", "a", "b"], new Map(Object.entries(flags)))).toEqual(slots);
});
