import { userInfo } from "node:os";
import { cannotConfine, eventually, untilExists } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";
import { SlurmCluster } from "../support/slurm-cluster.ts";

describeUnless(cannotConfine)("quotas on a local cluster", () => {
  const cluster = new SlurmCluster();
  const { username } = userInfo();
  beforeAll(() => cluster.start());
  afterAll(() => cluster.destroy());

  const out = async (line) => (await cluster.sh(line)).stdout;

  test("an array waits for its user's quota, which Berth's and Slurm's commands both show", async () => {
    await cluster.berth("quotas", "set", "--user", "*", "--cpus", "1", "--mem", "1G", "--queued", "3");
    const number = await out(`sbatch --parsable --array 1-3 --mem 100M --wrap '${untilExists("go")}'`);
    const waiting = () => out("squeue -h -t PD -o '%K %r'");
    await eventually("the reason", async () => (await waiting()) === "2-3 AssocGrpCpuLimit");
    expect((await cluster.berth("quotas")).split("\n").at(-1).split(/ {2,}/).slice(1)).toEqual([
      ...[`user ${username} (as *)`, "all"],
      ...["1/1", "100 MiB/1 GiB", "0/-", "1/-", "2/3"],
    ]);

    expect(await cluster.sh("sbatch --array 1-2 --mem 100M --wrap true")).toMatchObject({
      exitCode: 1,
      stderr: [
        `the quota of user ${username} is 3 queued jobs, with 2 queued, and this array has 2 tasks; submit it when some have started`,
        "AssocGrpSubmitJobsLimit",
        "Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
      ]
        .map((line) => `sbatch: error: ${line}`)
        .join("\n"),
    });
    expect((await cluster.sh("sbatch -c 2 --wrap true")).stderr).toContain("with a preemptible --qos");
    const unknownPool = await cluster.spawn(["quotas", "set", "--user", "ada", "--pool", "x", "--cpus", "1"]);
    expect(unknownPool.stderr).toMatch(/^berth: there is no pool x;/);
    expect(await cluster.spawn(["submit", "--cpus", "2", "--", "true"])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(
        /^berth: the quota of user \S+ is 1 CPU, and this job alone needs 2 CPUs/,
      ),
    });

    await cluster.berth("quotas", "set", "--account", "course", "--pool", "default", "--gpus", "0.5");
    const associations = await out("sacctmgr -nP show assoc format=account,user,partition,grptres,grpsubmit");
    expect(associations.split("\n")).toEqual([
      "course||default|gres/gpu=0.5|",
      `${cluster.config.tenant}|${username}||cpu=1,mem=1G|3`,
    ]);
    expect(await out("sacctmgr -nP show qos normal format=maxtrespu,maxsubmitpu")).toBe("cpu=1,mem=1G|3");

    await cluster.berth("quotas", "remove", "--user", "*");
    await eventually("the other tasks to start", async () => (await waiting()) === "");
    cluster.touch("go");
    expect((await cluster.ended(number)).state).toBe("COMPLETED");
  }, 120_000);

  test.each([
    ["set --cpus 1", "say whose quota it is"],
    ["set --user ana", "give a limit"],
    ["set --user ana --cpus 1.5", '--cpus: "1.5" is not a whole number'],
    ["remove --user ana", "user ana has no quota of its own"],
  ])("berth quotas %s is refused", async (line, cause) => {
    const result = await cluster.spawn(["quotas", ...line.split(" ")]);
    expect(result).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(cause) });
  });
});
