import { join } from "node:path";
import { BerthClient } from "../../../client/client.ts";
import { parseIdList } from "../../../shared/id-list.ts";
import { MiB } from "../../../shared/units.ts";
import { eventually, TestCluster } from "../../support/cluster.ts";
import { bootGuest, GUEST_TIMEOUT_MS, guestMissing } from "../../support/guest.ts";
import { describeUnless, projectRoot } from "../../support/requires.ts";
import { compiledProbe, compilerMissing } from "../cgroups/probe.ts";

const PATIENT = { timeoutMs: GUEST_TIMEOUT_MS / 2, settleMs: GUEST_TIMEOUT_MS / 2 };
const SERVICE = "/sys/fs/cgroup/service";

describeUnless(guestMissing || compilerMissing)("a real agent on cgroup v2, with two NUMA nodes", () => {
  const probe = compiledProbe();
  // Only the agent is emulated; the control plane runs out here.
  const cluster = new TestCluster();
  let guest;
  let client;
  let agentPid;

  const scenario = (name, body) =>
    test(
      name,
      () =>
        body().catch(async (error) => {
          error.message += `\nthe agent's log ends:\n${await guest.sh("tail -n 10 /root/agent.log")}`;
          throw error;
        }),
      GUEST_TIMEOUT_MS,
    );
  const until = (what, look) => eventually(what, look, PATIENT.timeoutMs);
  async function startAgent(cgroup) {
    const run = `echo $$ > ${cgroup}/cgroup.procs; exec node /berth/dist/berth-agent.js run --config /root/agent.json`;
    agentPid = await guest.sh(`sh -c '${run}' >> /root/agent.log 2>&1 & echo $!`);
  }
  const stopAgent = (signal) =>
    guest.sh(`kill -${signal} ${agentPid}; while [ -e /proc/${agentPid} ]; do sleep 0.1; done`);
  const submit = (script, resources = {}, rest = {}) =>
    client.submit(
      {
        user: "alice",
        pools: ["guest"],
        chdir: "/tmp",
        command: ["sh", "-c", script],
        resources,
        graceMs: 500,
        ...rest,
      },
      PATIENT,
    );
  const reaches = (id, state) =>
    until(`${id} to be ${state}`, async () => {
      const status = await client.status(id);
      if (status.endedAt && status.state !== state)
        throw new Error(`it ended ${status.state}: ${status.reason}`);
      return status.state === state && status;
    });
  async function ended(id) {
    await until(`${id} to end`, async () => (await client.status(id)).endedAt);
    let output = "";
    for await (const { data } of client.logs(id)) output += Buffer.from(data).toString();
    return { ...(await client.status(id)), output: output.trim() };
  }
  const finish = async (...args) => ended(await submit(...args));
  const cancel = async (...ids) => {
    await client.cancelAll(ids, PATIENT);
    return client.waitAll(ids, PATIENT);
  };
  const jobCgroups = () => guest.sh("find /sys/fs/cgroup -type d -name 'job.*'");
  const statusField = (pid, field) => guest.sh(`awk '/^${field}:/ { print $2 }' /proc/${pid}/status`);

  let started = 0;
  /** A running job that holds 4 MiB until it is stopped. */
  async function holder(resources) {
    const file = `/tmp/holder-${started++}`;
    const id = await submit(`echo $$ > ${file}.pid; exec /probe touch 4 hold > ${file}`, resources);
    const { placement } = await reaches(id, "RUNNING");
    await until("the job's memory", () => guest.sh(`cat ${file} 2>/dev/null || true`));
    return { id, pid: await guest.sh(`cat ${file}.pid`), ...placement[0] };
  }

  beforeAll(async () => {
    await cluster.up();
    client = BerthClient.connect({ home: cluster.home });
    guest = await bootGuest({
      files: {
        "/probe": probe.path,
        "/berth/dist": join(projectRoot, "dist"),
        "/berth/package.json": join(projectRoot, "package.json"),
      },
    });
    await guest.sh(
      `echo +cpuset +cpu +memory +pids +hugetlb > /sys/fs/cgroup/cgroup.subtree_control; mkdir ${SERVICE} ${SERVICE}-2`,
    );
    const { connection } = await cluster.json("hosts", "add", "guest", "--pool", "guest");
    await guest.forward(Number(new URL(connection.endpoint).port));
    await guest.sh("cat > /root/cluster.json", { input: JSON.stringify(connection) });
    await guest.sh("cat > /root/agent.json", {
      input: JSON.stringify({
        version: 1,
        host: { name: "guest" },
        cgroups: { required: true },
        health: { orphanGrace: "3s", selfHealDelay: "1s" },
      }),
    });
    await startAgent(SERVICE);
  }, GUEST_TIMEOUT_MS);

  afterAll(async () => {
    client?.close();
    await guest?.stop();
    await cluster.spawn(["hosts", "remove", "--force", "guest"]);
    await cluster.destroy();
  }, GUEST_TIMEOUT_MS);

  scenario("a job of one CPU sees one, as its user, with nothing unenforced", async () => {
    expect(await finish("nproc; id -un; cat /proc/self/cgroup", { memoryBytes: 64 * MiB })).toMatchObject({
      state: "COMPLETED",
      unenforced: [],
      output: expect.stringMatching(/^1\nalice\n0::\/service\/berth-[\w-]+\/job\./),
      usage: { peakMemoryBytes: expect.any(Number), cpuSeconds: expect.any(Number) },
    });
  });

  scenario("passing --mem, exiting 137 and passing --time end in three ways", async () => {
    const memory = { memoryBytes: 64 * MiB };
    const ids = [
      await submit("exec /probe touch 96", memory),
      await submit("exit 137", memory),
      await submit("sleep 600", {}, { timeLimitMs: 1000 }),
    ];
    expect(await ended(ids[0])).toMatchObject({
      state: "OUT_OF_MEMORY",
      exitCode: 137,
      output: expect.stringContaining("64 MiB"),
    });
    expect(await ended(ids[1])).toMatchObject({ state: "FAILED", exitCode: 137 });
    expect(await ended(ids[2])).toMatchObject({ state: "TIMEOUT" });
  });

  scenario("a job with no --mem has a limit, and a kill in its pipe fails it", async () => {
    const job = await finish("/probe touch 200 | cat", { cpus: 0 });
    expect(job).toMatchObject({
      state: "OUT_OF_MEMORY",
      exitCode: 0,
      reason: expect.stringContaining("default"),
    });
  });

  scenario("a time limit is kept while the agent is down", async () => {
    const id = await submit("trap '' TERM; exec /probe touch 1 hold", {}, { timeLimitMs: 20_000 });
    await reaches(id, "RUNNING");
    await stopAgent("KILL");
    const probes = async () => Number(await guest.sh("pidof probe | wc -w"));
    await until("the job's program", async () => (await probes()) === 1);
    await until("its end", async () => (await probes()) === 0);
    // The service's own cgroup has controllers turned on by now, so it takes no process.
    await startAgent(`${SERVICE}/berth.leaf`);
    expect(await ended(id)).toMatchObject({ state: "TIMEOUT", exitCode: 137 });
  });

  scenario("the host is drained for as long as it lacks the memory controller", async () => {
    const host = async () => (await client.hosts()).find(({ host }) => host === "guest");
    const files = [`${SERVICE}/berth-*`, SERVICE, "/sys/fs/cgroup"].map(
      (path) => `${path}/cgroup.subtree_control`,
    );
    // The agent turns the controller on again wherever it may, so this can take more than one try.
    await guest.sh(
      `until (for file in ${files.join(" ")}; do echo -memory > $file || exit; done); do sleep 0.1; done`,
    );
    await until("a drain", async () => /cannot be confined: .*memory/.test((await host()).reason));
    const id = await submit("cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max", {
      memoryBytes: 64 * MiB,
    });
    await guest.sh("echo +memory > /sys/fs/cgroup/cgroup.subtree_control");
    expect(await ended(id)).toMatchObject({ state: "COMPLETED", attempt: 1, output: String(64 * MiB) });
  });

  scenario("a job gets the swap and hugepages that it asks for", async () => {
    const resources = { memoryBytes: 16 * MiB, swapBytes: 64 * MiB, hugepageBytes: 4 * MiB };
    const { state, output, unenforced } = await finish(
      "/probe touch 18; /probe huge 4; /probe huge 6; true",
      resources,
    );
    expect([state, unenforced, output.split("\n").slice(0, 3)]).toEqual([
      "COMPLETED",
      [],
      ["ok", "ok", "ENOMEM"],
    ]);
  });

  scenario("jobs have their CPUs and memory on one node each, and one with no room waits", async () => {
    const jobs = [
      await holder({ cpus: 3, memoryBytes: 64 * MiB }),
      await holder({ cpus: 3, memoryBytes: 64 * MiB }),
    ];
    expect(jobs.map(({ mems }) => mems).sort()).toEqual([[0], [1]]);
    for (const { pid, cpus, mems } of jobs) {
      expect(cpus.map((cpu) => Math.floor(cpu / 4))).toEqual([mems[0], mems[0], mems[0]]);
      expect(parseIdList(await statusField(pid, "Cpus_allowed_list"))).toEqual(cpus);
      expect(await guest.sh(`grep -E 'anon=10[0-9]{2} ' /proc/${pid}/numa_maps | grep -oE ' N[0-9]+'`)).toBe(
        `N${mems[0]}`,
      );
    }
    const waiting = await submit(
      "grep Mems_allowed_list /proc/self/status",
      { cpus: 2 },
      { constraints: { numa: "strict" } },
    );
    await until("a reason", async () =>
      /2 CPUs on one NUMA node.*\b1\b/.test((await client.status(waiting)).reason),
    );
    await cancel(jobs[1].id);
    expect((await ended(waiting)).output).toBe(`Mems_allowed_list:\t${jobs[1].mems[0]}`);
    await cancel(jobs[0].id);
  });

  scenario("cancel leaves no process, setsid children included, and no cgroup", async () => {
    const id = await submit(
      "trap '' TERM; setsid /probe touch 1 hold & (setsid /probe touch 1 hold &); wait",
    );
    const probes = async () => Number(await guest.sh("pidof probe | wc -w"));
    await until("both children", async () => (await probes()) === 2);
    expect(await cancel(id)).toMatchObject([{ state: "CANCELLED" }]);
    await until(
      "no process and no cgroup",
      async () => (await probes()) === 0 && (await jobCgroups()) === "",
    );
  });

  scenario("a suspended job lends its CPUs, is pinned again on resume, and can be resized", async () => {
    const job = await holder({ cpus: 8, memoryBytes: 64 * MiB });
    const file = async (name) => guest.sh(`cat /sys/fs/cgroup$(cut -d: -f3 /proc/${job.pid}/cgroup)/${name}`);
    await client.suspend(job.id, PATIENT);
    expect(await file("cgroup.events")).toContain("frozen 1");
    const borrower = await holder({ cpus: 1 });
    expect(await client.resume(job.id, { ...PATIENT, settleMs: 0 })).toMatchObject({ outcome: "pending" });
    await cancel(borrower.id);
    await reaches(job.id, "RUNNING");
    expect(await file("cgroup.events")).toContain("frozen 0");

    await expect(client.change(job.id, { memoryBytes: 2 * MiB }, PATIENT)).rejects.toThrow(
      /using 4.* MiB of memory/,
    );
    await client.change(job.id, { cpus: 2, memoryBytes: 32 * MiB }, PATIENT);
    const [{ cpus }] = (await client.status(job.id)).placement;
    expect(cpus).toHaveLength(2);
    expect(parseIdList(await statusField(job.pid, "Cpus_allowed_list"))).toEqual(cpus);
    expect(await file("memory.max")).toBe(String(32 * MiB));

    await client.suspend(job.id, PATIENT);
    expect(await cancel(job.id)).toMatchObject([{ state: "CANCELLED", exitCode: 143 }]);
  });

  scenario(
    "after kill -9 and a restart in another cgroup, a job has run once and its status is right",
    async () => {
      const id = await submit("echo ran >> runs; until [ -e go ]; do sleep 0.2; done; exit 42");
      await reaches(id, "RUNNING");
      await stopAgent("KILL");
      await startAgent(`${SERVICE}-2`);
      expect((await finish("cat /proc/self/cgroup")).output).toMatch(/^0::\/service-2\//);
      await guest.sh("touch /tmp/go");
      expect(await ended(id)).toMatchObject({
        state: "FAILED",
        exitCode: 42,
        attempt: 1,
        usage: { peakMemoryBytes: expect.any(Number) },
      });
      expect(await guest.sh("cat /tmp/runs")).toBe("ran");
      await stopAgent("TERM");
      expect(await guest.sh("find /sys/fs/cgroup -type d -name 'berth-*'")).toBe("");
    },
  );
});
