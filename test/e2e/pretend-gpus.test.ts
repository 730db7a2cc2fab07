import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { EventBridge } from "@aws-sdk/client-eventbridge";
import { SQS } from "@aws-sdk/client-sqs";
import { execa } from "execa";
import { queueArn } from "../../infra/local/names.ts";
import { agentProgram, cannotConfine, eventually, TestCluster, untilExists } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";

const NO_GPU = "gpus: they are pretend, so no program can compute on them";
const NOT_PINNED = "cpuset: this host's CPUs are pretend, so the job shares the machine's real ones";

describeUnless(cannotConfine)("a local cluster with pretend GPU hosts", () => {
  const cluster = new TestCluster();
  beforeAll(() => cluster.up("--no-host", "--pretend-hosts", "2"));
  afterAll(() => cluster.destroy());

  const gpusByHost = async () =>
    Object.fromEntries(
      (await cluster.json("hosts")).map(({ host, profile }) => [host, profile.offer.topology.gpus]),
    );
  const agent = (...args) => execa(process.execPath, [agentProgram, ...args], { reject: false });

  test("runs a gang on every GPU, and tells each member which are its own", async () => {
    const gang = ["--nodes", "2", "--gpus", "a100:8", "--cpus", "48"];
    const job = await cluster.finish(...gang, "--", "printenv", "CUDA_VISIBLE_DEVICES");
    expect(job).toMatchObject({
      state: "COMPLETED",
      unenforced: expect.arrayContaining([NO_GPU, NOT_PINNED]),
    });
    const placed = job.placement.flatMap(({ gpus }) => gpus);
    expect(new Set(placed).size).toBe(16);
    expect(job.stdout.match(/PRETEND-GPU-[\w-]+/g).sort()).toEqual(placed.sort());
  });

  test("marks them in a job's events", async () => {
    const { region, endpoint, credentials } = cluster.config;
    const events = new EventBridge({ region, endpoint, credentials });
    const sqs = new SQS({ region, endpoint, credentials });
    const { QueueUrl } = await sqs.createQueue({ QueueName: "ended" });
    const EventPattern = JSON.stringify({ detail: { name: ["followed"], state: ["COMPLETED"] } });
    await events.putRule({ EventBusName: "berth", Name: "ended", EventPattern });
    await events.putTargets({
      EventBusName: "berth",
      Rule: "ended",
      Targets: [{ Id: "q", Arn: queueArn("ended") }],
    });
    await cluster.submit("--name", "followed", "--gpus", "1", "--", "true");
    const { Messages } = await sqs.receiveMessage({ QueueUrl, WaitTimeSeconds: 20 });
    for (const client of [events, sqs]) client.destroy();
    expect(JSON.parse(Messages[0].Body).detail).toMatchObject({
      placement: [{ gpus: [expect.stringMatching(/^PRETEND-GPU-/)] }],
      unenforced: expect.arrayContaining([NO_GPU]),
    });
  });

  test("marks them wherever hosts are shown", async () => {
    const [hosts, brief, local, doctor, inventory] = await Promise.all([
      cluster.berth("hosts"),
      cluster.berth("hosts", "--brief"),
      cluster.berth("local", "status"),
      cluster.berth("doctor"),
      cluster.host("pretend-2").then(({ config }) => agent("inventory", "--config", config)),
    ]);
    for (const text of [hosts, brief, local]) expect(text).toContain("pretend-2 (pretend)");
    expect(hosts.match(/Pretend A100/g)).toHaveLength(16);
    expect(doctor).toContain("the hardware of pretend-1, pretend-2 is pretend");
    expect(inventory.stdout).toMatch(/^This host is pretend.*PRETEND-GPU-\w+-7: Pretend A100/s);
    expect((await gpusByHost())["pretend-1"].map(({ pretend }) => pretend)).toEqual(Array(8).fill(true));
    expect((await cluster.host("pretend-1")).pretend).toEqual({ gpus: 8, gpuModel: "A100" });
  });

  test("keeps them, and two jobs that share a GPU, across down and up", async () => {
    const before = await gpusByHost();
    const share = () => cluster.submit("--gpus", "0.5", "--", "sh", "-c", untilExists("go"));
    const first = await cluster.reaches(await share(), "RUNNING");
    const second = await cluster.reaches(await share(), "RUNNING");
    expect(second.placement[0].gpus).toEqual(first.placement[0].gpus);

    const refused = await cluster.spawn(["local", "up", "--detach", "--pretend-hosts", "0"]);
    expect(refused.stderr).toContain(`cannot remove ${first.placement[0].host}, which has 2 jobs`);
    await cluster.down();
    await cluster.berth("local", "up", "--detach");
    expect(await gpusByHost()).toEqual(before);
    cluster.touch("go");
    for (const { id } of [first, second]) {
      expect(await cluster.ended(id)).toMatchObject({
        state: "COMPLETED",
        attempt: 1,
        unenforced: expect.arrayContaining([NO_GPU]),
      });
    }
  });

  test("changes their number and their GPUs", async () => {
    await eventually("the hosts to be idle", async () =>
      (await cluster.json("hosts")).every(({ jobs }) => !jobs),
    );
    await cluster.up("--pretend-hosts", "1", "--pretend-gpus", "H100:1");
    expect(await gpusByHost()).toEqual({ "pretend-1": [expect.objectContaining({ model: "Pretend H100" })] });
    expect((await cluster.json("local", "status")).hosts.map(({ name }) => name)).toEqual(["pretend-1"]);
  });

  test("leaves a real GPU to the real host, and keeps a pretend host's jobs out of it", async () => {
    const nvidiaSmi = join(cluster.root, "nvidia-smi");
    const card =
      "<gpu><product_name>Card</product_name><uuid>GPU-0</uuid><minor_number>0</minor_number></gpu>";
    writeFileSync(nvidiaSmi, `#!/bin/sh\necho '<nvidia_smi_log>${card}</nvidia_smi_log>'\n`, { mode: 0o755 });
    await cluster.join("real", { gpus: { nvidiaSmi } });
    await cluster.join("made-up", "--pretend-gpus", "V100:1", { gpus: { nvidiaSmi } });
    expect(await gpusByHost()).toMatchObject({ real: [{ uuid: "GPU-0" }], "made-up": [{ pretend: true }] });

    // The device rules cover making a node as well as opening it, and making one needs no driver.
    const reach = (model) => cluster.finish("--gpus", `${model}:1`, "--", "mknod", model, "c", "195", "0");
    const [real, pretend] = await Promise.all([reach("card"), reach("v100")]);
    expect(real).toMatchObject({ state: "COMPLETED", unenforced: [] });
    expect(pretend).toMatchObject({ state: "FAILED", stderr: expect.stringContaining("not permitted") });

    const change = await cluster.spawn(["local", "join", "real", "--pretend-gpus", "8"]);
    expect(change.stderr).toContain("real is a real host, and stays one");
  });

  test("runs jobs on CPUs that this machine lacks, even with no cgroups", async () => {
    await cluster.join("bare", "--pretend-gpus", "T4:1", "--cpus", "62-63", { cgroups: { enabled: false } });
    expect(
      await cluster.finish("--gpus", "t4:1", "--cpus", "2", "--", "printenv", "BERTH_CPUS"),
    ).toMatchObject({
      state: "COMPLETED",
      stdout: "62-63",
      unenforced: expect.arrayContaining([NO_GPU, NOT_PINNED]),
    });
  });

  test("refuses to start an agent whose copied config would take them to a deployed cluster", async () => {
    const { config } = await cluster.host("pretend-1");
    const copy = join(cluster.root, "copy");
    mkdirSync(copy);
    writeFileSync(join(copy, "agent.json"), readFileSync(config));
    const connection = JSON.parse(readFileSync(join(config, "../cluster.json"), "utf8"));
    writeFileSync(join(copy, "cluster.json"), JSON.stringify({ ...connection, name: "deployed" }));
    expect(await agent("run", "--config", join(copy, "agent.json"))).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("a pretend host may join only a local cluster"),
    });
  });
});
