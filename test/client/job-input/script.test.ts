import { GiB, MiB } from "../../../shared/units.ts";
import { read } from "./reading.ts";

const script = (...lines) => `#!/bin/bash\n${lines.join("\n")}\necho hi\n`;
const sbatch = (line) => script(`#SBATCH ${line}`);
const pbs = (line) => script(`#PBS ${line}`);

test.each([
  ["--mem=4096 --time 30", { resources: { memoryBytes: 4 * GiB }, timeLimitMs: 1_800_000 }],
  ["--mem-per-cpu 100 -c4 -t 0", { resources: { cpus: 4, memoryBytes: 400 * MiB }, timeLimitMs: null }],
  ['-J "two words" # a comment', { name: "two words", output: "slurm-%j.out" }],
  ["-N 2 -n 8 --gpus=4", { nodes: 2, resources: { cpus: 4, gpus: 2 }, env: { SLURM_NTASKS: "8" } }],
  ["-n 2 --gpus-per-task=1 --hint=nomultithread", { resources: { cpus: 2, gpus: 2, cpuUnit: "core" } }],
  ["-a 0-9%2", { array: { maxRunning: 2 }, output: "slurm-%A_%a.out" }],
  ["-o out#1.%j -e err -D /tmp", { output: "out#1.%j", error: "err", chdir: "/tmp" }],
  ["--mem=0", { constraints: { wholeHost: true }, resources: { memoryBytes: null } }],
  [
    "--requeue --no-requeue -H",
    { requeue: false, hold: true, env: { DATA: "/data", SLURM_SUBMIT_DIR: "/home/ana/work" } },
  ],
])("#SBATCH %s", async (line, spec) =>
  expect((await read("", { script: sbatch(line) })).spec).toMatchObject(spec),
);

test.each([
  ["-l walltime=90,mem=1048576", { timeLimitMs: 90_000, resources: { memoryBytes: MiB } }],
  [
    "-l walltime=1:02:00:00 -l ncpus=2, pmem=1mw",
    { timeLimitMs: 26 * 3_600_000, resources: { memoryBytes: 16 * MiB } },
  ],
  ["-l nodes=2:ppn=4:gpus=1,mem=8gb", { nodes: 2, resources: { cpus: 4, gpus: 1, memoryBytes: 4 * GiB } }],
  [
    "-l select=2:ncpus=4:mpiprocs=4:ompthreads=1 -lplace=scatter:excl",
    {
      select: [{ count: 2, resources: { cpus: 4 } }],
      scatter: true,
      constraints: { wholeHost: true },
      env: { OMP_NUM_THREADS: "1" },
    },
  ],
  ["-N sim -q long@server", { name: "sim", pools: ["long"], output: "%x.o%j", error: "%x.e%j" }],
  [
    "-J 1-9:4 -W max_run_subjobs=2 -o login1:/logs/ -e e.^array_index^",
    { array: { maxRunning: 2 }, output: "/logs/%x.o%j", error: "e.%a" },
  ],
  [
    "-W depend=afterok:a,afterany:b -r y -p 5",
    { after: [{ jobId: "a" }, { outcome: "any" }], requeue: true, priority: 5 },
  ],
  ["-Vh -v A=1", { hold: true, env: { A: "1", DATA: "/data", PBS_O_WORKDIR: "/home/ana/work" } }],
  ["-S /bin/zsh", { script: { text: expect.stringMatching(/^#!\/bin\/zsh\n#PBS/) } }],
])("#PBS %s", async (line, spec) => expect((await read("", { script: pbs(line) })).spec).toMatchObject(spec));

test("-j oe leaves one output file", async () => {
  const { spec } = await read("", { script: pbs("-j oe -e other") });
  expect([spec.output, spec.error]).toEqual(["%x.o%j", undefined]);
});

test("the script is sent whole, with its arguments, and named for its file", async () => {
  const { spec } = await read("", { script: script(), command: ["a b"] });
  expect(spec).toMatchObject({ name: "job.sh", script: { text: script(), args: ["a b"] } });
});

test.each([
  ["a BOM and CRLF", (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`)],
  ["UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["blank lines before #!", (text) => `\n \n${text}`],
])("a script saved with %s is the same job", async (_, saved) => {
  const text = sbatch("--mem=1G");
  const specOf = async (script) => ({ ...(await read("", { script })).spec, submission: null });
  expect(await specOf(saved(text))).toEqual(await specOf(text));
});

test.each([
  ["--mem=1G", sbatch("--mem-per-cpu=9G -c 2"), { resources: { cpus: 2, memoryBytes: GiB } }],
  ["--cpus=3 --gpus=0", sbatch("-c 8 --gpus=2"), { resources: { cpus: 3, gpus: 0 } }],
  ["--swap=0", pbs("-l mem=1gb,vmem=3gb"), { resources: { memoryBytes: GiB, swapBytes: 0 } }],
  [
    "--cpus=1",
    pbs("-l select=2:ncpus=4:mem=1gb"),
    { select: [{ count: 2, resources: { cpus: 1, memoryBytes: GiB } }] },
  ],
  ["--nodes=1", pbs("-l select=2:ncpus=4:mem=1gb"), { nodes: 1, resources: { cpus: 4, memoryBytes: GiB } }],
  ["--pool=b --time=unlimited", sbatch("-p a -t 5"), { pools: ["b"], timeLimitMs: null, longestTime: true }],
])("the flags %s override directives", async (flags, text, spec) => {
  expect((await read(flags, { script: text })).spec).toMatchObject(spec);
});

describe("a directive that Berth does not act on is named, with its line", () => {
  const text = script("#SBATCH --gid lab --cpus-per-tsak=2", "#PBS -W stagein=a@b:c -I");

  test("one that would change the job refuses it", async () => {
    const { message } = await read("", { script: text }).catch((error) => error);
    expect(message.split("\n")).toEqual([
      expect.stringMatching(/line 2: #SBATCH --gid is not supported; /),
      expect.stringMatching(/line 2: #SBATCH --cpus-per-tsak is not supported; did you mean --cpus-per-task/),
      expect.stringMatching(/line 3: #PBS -W stagein is not supported; /),
      expect.stringMatching(/line 3: #PBS -I is not supported; /),
      expect.stringContaining("--ignore-unsupported"),
    ]);
  });

  test("unless the user says to go on", async () => {
    const { warnings } = await read("--export=NONE", { script: text, ignoreUnsupported: true });
    expect(warnings).toHaveLength(4);
  });

  test("a harmless one, and one that the scheduler would not have read, only warn", async () => {
    const lines = [
      "#SBATCH --licenses ansys -c 2",
      "##SBATCH -c 5",
      "  #SBATCH -c 6",
      "cd /",
      "#SBATCH -c 7",
    ];
    const { spec, warnings } = await read("--export=NONE", { script: script(...lines) });
    expect(spec.resources.cpus).toBe(2);
    expect(warnings.sort()).toEqual([
      expect.stringMatching(/line 2: #SBATCH --licenses is not supported and is ignored/),
      expect.stringMatching(/line 4: .* starts its line/),
      expect.stringMatching(/line 6: .* after the script's first command/),
    ]);
  });
});

test.each([
  [sbatch("--mem=lots"), /line 2: --mem: "lots" is not a size/],
  [sbatch("--time"), /line 2: --time needs a value/],
  [sbatch("-J two words"), /"words" is not a flag/],
  [sbatch("-J 'open"), /nothing closes/],
  [pbs("-l select=1:ncpus=x"), /line 2: -l: select: "ncpus": "x" is not a whole number/],
  [" \n", /is empty/],
])("refuses %j", (text, why) => expect(read("", { script: text })).rejects.toThrow(why));

test("--wrap makes a script with sbatch's defaults, which the host gives Slurm's variables", async () => {
  const { spec } = await read("--array=1-2 --ntasks=2 '--wrap=echo $SLURM_ARRAY_TASK_ID'", { command: [] });
  expect(spec).toMatchObject({
    name: "wrap",
    script: { text: "#!/bin/sh\necho $SLURM_ARRAY_TASK_ID\n" },
    output: "slurm-%A_%a.out",
    env: { DATA: "/data", SLURM_NTASKS: "2" },
  });
  expect((await read("", { file: "wrap: date" })).spec.env.DATA).toBe("/data");
  expect((await read("", { file: "wrap: date", command: ["id"] })).spec.script).toBeFalsy();
  expect((await read("--mpi --wrap=date", { command: [] })).spec.command).toEqual(["/bin/sh", "-c", "date"]);
  await expect(read("--wrap=date")).rejects.toThrow(/only one of/);
});

const withLines = (...lines) => read("--export=NONE", { script: `#!/bin/sh\n${lines.join("\n")}\ntrue\n` });

test("CPUs and memory may be counted by GPU, and a later --gres replaces an earlier one", async () => {
  const perGpu = "#SBATCH --cpus-per-gpu=4 --mem-per-gpu=1024";
  expect((await withLines("#SBATCH -N2 --gpus=6", perGpu)).spec.resources).toMatchObject({
    gpus: 3,
    cpus: 12,
    memoryBytes: 3 * 2 ** 30,
  });
  const { spec } = await withLines("#SBATCH --gres=gpu:a100:1", "#SBATCH --gres=gpu:v100:2", perGpu);
  expect(spec.resources).toMatchObject({ gpus: 2, gpuModels: ["v100"], cpus: 8 });
});

test.each([
  ["--gres=gpu:a100:1,gpu:v100:2", /several kinds of GPU/],
  ["--mem-per-gpu=1G", /need GPUs/],
  ["-G1 --mem-per-gpu=1G --mem=1G", /only one of --mem/],
  ["-G1 --cpus-per-gpu=1 -c2", /only one of --cpus/],
])("#SBATCH %s is refused", async (words, message) => {
  await expect(withLines(`#SBATCH ${words}`)).rejects.toThrow(message);
});

test.each([
  ["#SBATCH –mem=4G", /typeset dash/],
  ["#PBS –N x", /typeset dash/],
  ["#SBATCH -J “a b”", /curly quotes/],
  ["#SBATCH --job-name = x", /remove the spaces around =/],
  ["#SBATCH --partiton=gpu", /did you mean --partition/],
  ["#SBATCH --signal=B:USR1@1m", /such as B:USR1@120/],
])("the refusal of %s names the fix", async (line, message) => {
  await expect(withLines(line)).rejects.toThrow(message);
});

test.each([
  ["#SBTACH --mem=4G", ["job.sh, line 2: is a comment; did you mean #SBATCH?"]],
  ["#SBATCH -o ~/x.out", ['job.sh, line 2: "~" is not expanded; write the path out']],
  ["#SBATCH -e $SCRATCH/x", ['job.sh, line 2: "$SCRATCH" is not expanded; write the path out']],
  ["##SBATCH --mem=4G", []],
  ["# SBATCH --mem=4G", []],
])("%s warns %j", async (line, warnings) => {
  expect((await withLines(line)).warnings).toEqual(warnings);
});

test("an array's script can divide its work by the count of tasks", async () => {
  expect((await withLines("#SBATCH --array=2-9:3,20%2")).spec.env).toMatchObject({
    SLURM_ARRAY_TASK_COUNT: "4",
    SLURM_ARRAY_TASK_MIN: "2",
    SLURM_ARRAY_TASK_MAX: "20",
  });
});

test("--wrap is a plain shell command in the foreground and in a container", async () => {
  for (const [flags, more, data] of [
    ["--wrap=date", { foreground: true }, "/data"],
    ["--wrap=date --image=debian", {}],
  ]) {
    const { spec } = await read(flags, { command: [], ...more });
    expect([spec.command, spec.output ?? null, spec.env.DATA]).toEqual([
      ["/bin/sh", "-c", "date"],
      null,
      data,
    ]);
  }
});

test("a Slurm script in a container takes none of the submitter's variables", async () => {
  const { spec } = await read("--image=debian", { script: "#!/bin/sh\n#SBATCH -c 2\ntrue\n" });
  expect([spec.env.PATH, spec.env.SLURM_CPUS_PER_TASK]).toEqual([undefined, "2"]);
});

test("a later --gres with no model takes any, in the script or over it", async () => {
  const script = (more) => `#!/bin/sh\n#SBATCH --gres=gpu:a100:1\n${more}\ntrue\n`;
  for (const [flags, more] of [
    ["", "#SBATCH --gres=gpu:2"],
    ["--gres=gpu:2", ""],
  ]) {
    const { spec } = await read(flags, { script: script(more) });
    expect(spec.resources).toMatchObject({ gpus: 2, gpuModels: [] });
  }
});
