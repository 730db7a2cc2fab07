import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cannotConfine, eventually, TestCluster, untilExists } from "../support/cluster.ts";
import { describeUnless } from "../support/requires.ts";

describeUnless(cannotConfine)("a host whose GPUs change, with a script as nvidia-smi", () => {
  const cluster = new TestCluster();
  afterAll(() => cluster.destroy());

  /** The pids on each GPU, by minor; null makes the tool fail. */
  function report(gpus) {
    const running = (pid) =>
      `<process_info><pid>${pid}</pid><used_memory>64 MiB</used_memory></process_info>`;
    const gpu = (pids, minor) =>
      `<gpu><product_name>Card</product_name><uuid>GPU-${minor}</uuid><minor_number>${minor}</minor_number><processes>${pids.map(running).join("")}</processes></gpu>`;
    const body = gpus
      ? `echo '<nvidia_smi_log>${gpus.map(gpu).join("")}</nvidia_smi_log>'`
      : "echo driver gone; exit 9";
    writeFileSync(join(cluster.root, "next"), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
    renameSync(join(cluster.root, "next"), join(cluster.root, "nvidia-smi"));
  }
  const hostsSay = (text) =>
    eventually(text, async () => (await cluster.berth("hosts", "--json")).includes(text));
  const submit = (script) => cluster.submit("--cpus", "0", "--gpus", "1", "--", "sh", "-c", script);

  test("new jobs follow the inventory, and a running job is unharmed", async () => {
    report([[]]);
    await cluster.up({ discoveryInterval: "200ms", gpus: { nvidiaSmi: join(cluster.root, "nvidia-smi") } });
    const first = await submit(`echo $$ $CUDA_VISIBLE_DEVICES > first; ${untilExists("go")}`);
    const [pid, device] = (await cluster.written("first")).split(" ");
    expect(device).toBe("GPU-0");

    report([[pid], [process.pid]]);
    await hostsSay(`in use outside Berth by pid ${process.pid}`);
    expect(await cluster.berth("hosts", "--json")).not.toContain(`by pid ${pid}`);
    const second = await submit("echo $CUDA_VISIBLE_DEVICES > second");

    report(null);
    await hostsSay("driver gone");
    expect([(await cluster.status(first)).state, (await cluster.status(second)).state]).toEqual([
      "RUNNING",
      "PENDING",
    ]);

    report([[pid], []]);
    expect(await cluster.written("second")).toBe("GPU-1");
    cluster.touch("go");
    expect(await cluster.ended(first)).toMatchObject({ state: "COMPLETED", exitCode: 0 });
  }, 120_000);
});
