import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { execa } from "execa";
import { berthProgram, cannotConfine, eventually, TestCluster } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";

describeUnless(cannotConfine)("a job submitted from a shell", () => {
  const cluster = new TestCluster();
  beforeAll(() => cluster.up({ defaults: { rlimits: { rss: "1G" } } }));
  afterAll(() => cluster.destroy());

  const inWork = (name) => join(cluster.work, name);
  const save = (name, content) => writeFileSync(inWork(name), content);
  /** Runs lines in bash, where `berth` is the command. */
  const typed = (lines) =>
    execa("bash", ["-c", `berth() { "${process.execPath}" "${berthProgram}" "$@"; }\n${lines}\nexit`], {
      cwd: cluster.work,
      env: { BERTH_HOME: cluster.home, TMPDIR: undefined },
      stdin: "ignore",
      reject: false,
    });

  test("has that shell's functions and odd names through sbatch too, also from inside a job", async () => {
    save("inner.sh", "#!/bin/bash\ngreet; printenv a.b\n");
    save("outer.sh", "#!/bin/bash\ngreet; sbatch -QW -o inner.out inner.sh\n");
    await cluster.berth("slurm", "link", inWork("links"));
    const { stdout } = await typed(`
      greet() { echo hello; }; export -f greet
      env a.b=1 links/sbatch -QW -o outer.out outer.sh; cat outer.out inner.out`);
    expect(stdout).toBe("hello\nhello\n1");
  });

  test("runs out of memory even in a cgroup that it makes and removes", async () => {
    save(
      "child.sh",
      `#!/bin/sh
      child=$(sed -n 's|^[0-9]*:memory:|/sys/fs/cgroup/memory|p; s|^0::|/sys/fs/cgroup|p' /proc/self/cgroup | head -1)/child
      mkdir $child
      sh -c "echo 0 >$child/cgroup.procs; exec tail /dev/zero"
      rmdir $child`,
    );
    expect((await typed("berth run --mem 64M --swap 0 child.sh")).stderr).toContain("OUT_OF_MEMORY, exit 0");
  });

  test("in another tenant is cancelled by its array's id", async () => {
    await cluster.berth("tenants", "set", "other", "--users", "*");
    const { stdout } = await typed(`
      BERTH_TENANT=other berth submit --id theirs --hold --array 1-2 -- true >/dev/null
      berth cancel --json --array theirs`);
    expect(JSON.parse(stdout)).toMatchObject([{ tenant: "other", id: "theirs", state: "CANCELLED" }]);
  });

  test("is told of the one name that cannot go with it", async () => {
    const { stderr } = await typed("export __proto__=p; berth submit --dry-run -- true");
    expect(stderr).toContain("__proto__ may not be a variable's name");
  });

  test("has that shell's variables, functions, umask, limits and TMPDIR, and its own flags", async () => {
    save("job.sh", '#!/bin/bash\ngreet "$@"; ulimit -Ss; ulimit -Sn; ulimit -Sm; touch "$TMPDIR/part.dat"\n');
    const { stdout, stderr } = await typed(`
      greet() { echo "$SAMPLE $*"; }; export -f greet
      export SAMPLE=s1 TMPDIR=$PWD/big/new
      umask 077; ulimit -Ss 4096; ulimit -Sn 500; ulimit -Sm 5000
      berth run -o job.out job.sh in.fq -o results.csv`);
    // The host's config sets the last of these limits.
    expect([stdout, stderr]).toEqual(["s1 in.fq -o results.csv\n4096\n500\n1048576", ""]);
    const modes = ["job.out", "big/new", "big/new/part.dat"].map(
      (name) => statSync(inWork(name)).mode & 0o777,
    );
    expect(modes).toEqual([0o600, 0o700, 0o600]);
    expect(existsSync(inWork("results.csv"))).toBe(false);
  });

  test.each([
    ["no TMPDIR", "", /^$/],
    ["a TMPDIR that cannot be made", "TMPDIR=/dev/null/x", /cannot make the TMPDIR \/dev\/null\/x/],
  ])("with %s gets one of its own, which goes when it ends", async (_, setting, note) => {
    const job = `sh -c 'echo $TMPDIR; stat -c %a $TMPDIR; mkdir $TMPDIR/left'`;
    const { stdout, stderr, exitCode } = await typed(`${setting} berth run -- ${job}`);
    const [directory, mode] = stdout.split("\n");
    expect([directory, mode, exitCode]).toEqual([expect.stringMatching(/^\/tmp\/berth-job-/), "700", 0]);
    expect(stderr).toMatch(note);
    await eventually("the directory to go", () => !existsSync(directory));
  });

  test("runs a self-extracting script with Shift-JIS in it", async () => {
    const text = "#!/bin/sh\n{ printf '\x93\xfa\r'; tail -n +4 \"$0\" | gunzip; } >unpacked\nexit\n";
    save("packed.sh", Buffer.concat([Buffer.from(text, "latin1"), gzipSync("payload")]));
    expect((await typed("berth run packed.sh")).exitCode).toBe(0);
    expect(readFileSync(inWork("unpacked"), "latin1")).toBe("\x93\xfa\rpayload");
  });

  test.each([
    ["berth submit -- cat $'caf\\xe9'", /the argument "caf." is not valid UTF-8/],
    ["berth cancel 1 --reason $'caf\\xe9'", /the argument "caf." is not valid UTF-8/],
    ["NAME=$'caf\\xe9' berth submit -- true", /the variable NAME is not valid UTF-8/],
    [
      "mkdir $'caf\\xe9'; cd $'caf\\xe9'; berth submit -- true; s=$?; rmdir \"$PWD\"; exit $s",
      /directory's path.*not valid UTF-8/,
    ],
    ["berth submit --pool nowhere -- true", /^berth: --pool: there is no pool nowhere/],
  ])("%s is refused with the cause", async (lines, cause) => {
    const { exitCode, stderr } = await typed(lines);
    expect([exitCode, stderr]).toEqual([2, expect.stringMatching(cause)]);
  });

  test("is the same job when it is submitted again from another shell", async () => {
    const submit = (shell, flags = "") => typed(`${shell}; berth submit --id again ${flags} -- true`);
    expect((await submit("export A=1")).stdout).toBe("again");
    expect((await submit("export A=2; umask 077; ulimit -Ss 4096")).stdout).toBe("again");
    expect((await submit("export A=2", "--env A")).stderr).toMatch("different job");
  });

  test("keeps a replacement character that was really typed", async () => {
    const { stdout } = await typed("BAD=$'\\xe9' V=\ufffd berth run --export V sh -c 'echo $V $0' \ufffd");
    expect(stdout).toBe("\ufffd \ufffd");
  });
});
