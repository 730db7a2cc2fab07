import { cannotConfine, eventually } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";
import { SlurmCluster } from "../support/slurm-cluster.ts";

describeUnless(cannotConfine)("reservations and pool policy", () => {
  const cluster = new SlurmCluster();
  beforeAll(() => cluster.start());
  afterAll(() => cluster.destroy());

  async function out(line) {
    const { stdout, stderr, exitCode } = await cluster.sh(`set -e; export TZ=UTC; ${line}`);
    expect({ line, stderr, exitCode }).toEqual({ line, stderr: "", exitCode: 0 });
    return stdout;
  }

  test("maintenance names the job in its way, and keeps others out until it is removed", async () => {
    const running = await cluster.submit("--host", "left", "--", "sleep", "600");
    await eventually("the job to run", async () => (await cluster.status(running)).state === "RUNNING");
    const when = ["--start", "2099-01-31T08:00Z", "--for", "26h"];
    const { stderr } = await cluster.spawn(["reservations", "set", "disks", "--hosts", "ALL", ...when]);
    expect(stderr).toContain(`job ${running} of tenant local is in the way, on left with no known end`);

    const job = await out("sbatch --parsable -o /dev/null --wrap true");
    await eventually(
      "its reason",
      async () => (await out(`squeue -h -j ${job} -o %r`)) === "ReqNodeNotAvail, Reserved for maintenance",
    );
    expect(await out("sinfo -T; scontrol -o show res disks").then((text) => text.split("\n"))).toEqual([
      "RESV_NAME     STATE           START_TIME             END_TIME     DURATION  NODELIST",
      "disks      INACTIVE  2099-01-31T08:00:00  2099-02-01T10:00:00   1-02:00:00  left,right",
      expect.stringMatching(/^ReservationName=disks .* Nodes=left,right NodeCnt=2 .* Flags=MAINT/),
    ]);
    const moved = await cluster.sh("scontrol update ReservationName=disks StartTime=now; sinfo -hN -o %t");
    expect(moved.stdout).toBe("Reservation updated.\nmix$\nmaint");

    await cluster.berth("reservations", "remove", "disks");
    await cluster.berth("wait", job);
    await cluster.berth("cancel", "--wait", running);
  });

  test("a user's job starts when the reservation does, on its host", async () => {
    const create = "scontrol create reservation StartTime=now+2 Duration=10 Nodes=right Users=root";
    const run = "srun -Q --reservation=root_1 printenv SLURMD_NODENAME SLURM_JOB_RESERVATION";
    expect(await out(`${create}; ${run}`)).toBe("Reservation created: root_1\nright\nroot_1");
    const [{ startsAt }] = JSON.parse(await cluster.berth("reservations", "--json"));
    const { stdout } = await cluster.spawn(["queue", "--all", "--json"]);
    expect(JSON.parse(stdout).find(({ name }) => name === "printenv").startedAt).toBeGreaterThanOrEqual(
      startsAt,
    );
    expect(await out("scontrol delete ReservationName=root_1; sinfo -T")).toBe(
      "No reservations in the system",
    );
  });

  test("a count of hosts avoids those that are busy or reserved", async () => {
    const running = await cluster.submit("--host", "left", "--", "sleep", "600");
    await eventually("the job to run", async () => (await cluster.status(running)).state === "RUNNING");
    const create = (name, words) =>
      cluster.sh(
        `scontrol create ReservationName=${name} StartTime=2099-01-01 Duration=10 Users=ada ${words}`,
      );
    await create("one", "NodeCnt=1");
    expect((await create("two", "NodeCnt=2")).stderr).toContain("it needs 2 hosts, and 1 of the 2");
    expect((await create("two", "PartitionName=nope")).stderr).toContain('there is no pool "nope"');
    await create("two", "PartitionName=default NodeCnt=1");
    await cluster.berth(
      "reservations",
      "set",
      "all",
      ..."--pool default --start 2099-02-01 --for 1h".split(" "),
    );
    const made = JSON.parse(await cluster.berth("reservations", "--json"));
    expect(Object.fromEntries(made.map(({ name, hosts }) => [name, hosts.join()]))).toEqual({
      one: "right",
      two: "left",
      all: "left,right",
    });
    for (const { name } of made) await cluster.berth("reservations", "remove", name);
    await cluster.berth("cancel", "--wait", running);
  });

  test("users and time are added to a reservation, and taken from it", async () => {
    await out("scontrol create ReservationName=c StartTime=2099-01-01 Duration=10 Nodes=right Users=ada,bo");
    const update = (words) => cluster.sh(`scontrol update ReservationName=c ${words}`);
    for (const words of ["Users+=cy,di Duration+=30", "Users-=ada,di Duration-=5"]) await update(words);
    expect((await update("Users-=bo,cy")).stderr).toContain("would leave it with no users");
    expect((await update("Duration-=35")).stderr).toContain("its end must be after its start");
    expect(await out("scontrol -o show reservation c; scontrol delete ReservationName=c")).toMatch(
      /Duration=00:35:00 .* Users=bo,cy /,
    );
    expect((await cluster.sh("scontrol update PartitionName=default MaxTime=5")).stderr).toContain(
      "berth pools set",
    );
  });

  test("a reservation for accounts takes their jobs", async () => {
    const create = "scontrol create reservation StartTime=now Duration=10 Nodes=right Accounts=physics";
    expect(await out(create)).toBe("Reservation created: physics_1");
    await out("scontrol update ReservationName=physics_1 Accounts+=vision");
    expect(await out("scontrol -o show reservation")).toMatch(/Flags=IGNORE.* Accounts=physics,vision /);
    expect(await cluster.berth("reservations")).toMatch(/right +accounts physics,vision$/);
    expect(await out("srun -Q --reservation physics_1 -A vision printenv SLURM_NODELIST")).toBe("right");
    const refused = await cluster.sh("sbatch --reservation physics_1 -A biology --wrap true");
    expect(refused.stderr).toContain("Access denied to requested reservation");
    await out("scontrol delete ReservationName=physics_1");
  });

  test("a pool's policy is shown, and holds for a job that another job submits", async () => {
    const policy = "--default-time 10m --max-time 1h --default-mem-per-cpu 200M --users root".split(" ");
    expect(await cluster.berth("pools", "set", "default", ...policy)).toMatch(/ 10m +1h +200MiB +root$/);
    expect(await out("sinfo -h -o '%l %L'; scontrol -o show partition")).toMatch(
      /^1:00:00 10:00\n.* AllowUsers=root .*DefaultTime=00:10:00 .*MaxTime=01:00:00 .*DefMemPerCPU=200 /,
    );
    const script = "squeue -h -j $SLURM_JOB_ID -o %l,%m; sbatch -t 61 --wrap true 2>&1; true";
    expect(await out(`sbatch -QW -o out --wrap '${script}'; cat out`)).toMatch(
      /^10:00,200M\n.*1h1m is over 1h.*\n.*Requested time limit is invalid/,
    );
    expect(await out("srun -Q -t 0 sh -c 'squeue -h -j $SLURM_JOB_ID -o %l'")).toBe("1:00:00");
    const unset = ["--no-default-time", "--max-time", "unlimited", "--no-default-mem-per-cpu", "--no-users"];
    expect(await cluster.berth("pools", "set", "default", ...unset)).not.toMatch(/TIME|MEM|USERS/);
  });
});
