import { BerthClient } from "../../../client/client.ts";
import { findProgram } from "../../../shared/system/find-program.ts";
import { MiB } from "../../../shared/units.ts";
import { podmanMissing } from "../../e2e/podman-store.ts";
import { eventually, TestCluster } from "../../support/cluster.ts";
import { bootGuest, GUEST_TIMEOUT_MS, guestMissing } from "../../support/guest.ts";
import { describeUnless } from "../../support/requires.ts";
import { dockerMissing, GUEST, SET_UP, START_DOCKER } from "./guest-files.ts";

const PATIENT = { timeoutMs: GUEST_TIMEOUT_MS / 2, settleMs: GUEST_TIMEOUT_MS / 2 };
const runtimeMissing = !["crun", "runc"].every(findProgram) && "crun or runc is not installed";

describeUnless(guestMissing || podmanMissing || runtimeMissing || dockerMissing)(
  "containers on cgroup v2",
  () => {
    // Only the agent and the engines are emulated; the control plane runs out here.
    const cluster = new TestCluster();
    let guest, client, agentPid;

    const scenario = (name, body) =>
      test(
        name,
        () =>
          body().catch(async (error) => {
            error.message += `\nthe logs end:\n${await guest.sh("tail -n 6 /root/agent.log /root/docker.log")}`;
            throw error;
          }),
        GUEST_TIMEOUT_MS,
      );
    const until = (what, look) => eventually(what, look, PATIENT.timeoutMs);
    async function startAgent() {
      const run = "node /berth/dist/berth-agent.js run --config /root/agent.json";
      agentPid = await guest.sh(`${run} >>/root/agent.log 2>&1 & echo $!`);
    }
    const mount = (source, target, readOnly = false) => ({ source, target, readOnly });
    const submit = (script, { image = "box", mounts = [mount("/tmp", "/host")], ...rest } = {}) =>
      client.submit(
        {
          ...{ user: "alice", pools: ["guest"], container: { image, mounts }, graceMs: 500 },
          ...(script && { command: ["sh", "-c", script] }),
          resources: { cpus: 0, memoryBytes: 32 * MiB },
          ...rest,
        },
        PATIENT,
      );
    async function ended(id) {
      await until(`${id} to end`, async () => {
        const { state, endedAt, reason } = await client.status(id);
        if (state === "HELD") throw new Error(reason);
        return endedAt;
      });
      let output = "";
      for await (const { data } of client.logs(id)) output += Buffer.from(data).toString();
      return { ...(await client.status(id)), output: output.trim() };
    }
    async function running(name, script, rest) {
      const id = await submit(`${script}; : >/host/${name}; while :; do sleep 1; done`, rest);
      await until(name, async () => {
        const { state, endedAt, reason } = await client.status(id);
        if (endedAt) throw new Error(`it ended ${state}: ${reason}`);
        return state === "RUNNING" && (await guest.run(["test", "-e", `/tmp/${name}`])).exitCode === 0;
      });
      return id;
    }
    const docker = (...args) => guest.call("/containers.mjs", "docker", ...args);
    const containers = async () => JSON.parse(await docker("GET", "/containers/json?all=1"));
    async function importImage(repo, file, ...changes) {
      const query = new URLSearchParams([
        ["fromSrc", "-"],
        ["repo", repo],
        ...changes.map((each) => ["changes", each]),
      ]);
      expect(await docker("POST", `/images/create?${query}`, file)).toContain("sha256:");
    }
    const operate = (operation) => client.runOperation("guest", operation, PATIENT);

    beforeAll(async () => {
      [guest] = await Promise.all([bootGuest(GUEST), cluster.up("--no-host")]);
      client = BerthClient.connect({ home: cluster.home });
      await guest.sh(SET_UP);
      const { connection } = await cluster.json("hosts", "add", "guest", "--pool", "guest");
      await guest.forward(Number(new URL(connection.endpoint).port));
      const config = {
        version: 1,
        host: { name: "guest" },
        container: { engine: "docker", podman: "/none" },
      };
      await guest.sh("cat >/root/cluster.json", { input: JSON.stringify(connection) });
      await guest.sh("cat >/root/agent.json", { input: JSON.stringify(config) });
      await guest.sh(START_DOCKER);
      await startAgent();
      await importImage("box", "/tmp/image.tar", "ENV FROM=image", "VOLUME /volume");
      await importImage("odd-group", "/tmp/odd-group.tar");
      await until("the host", async () =>
        JSON.stringify(await client.hosts()).includes('"container":"Docker '),
      );
    }, GUEST_TIMEOUT_MS);

    afterAll(async () => {
      client?.close();
      await guest?.stop();
      await cluster.spawn(["hosts", "remove", "--force", "guest"]);
      await cluster.destroy();
    }, GUEST_TIMEOUT_MS);

    scenario(
      "a Docker container has its job's limits, devices, groups and variables, and no root",
      async () => {
        const script = [
          "grep -E '^(Uid|Groups|CapBnd|NoNewPrivs|Cpus_allowed_list)' /proc/self/status",
          "grep -c /job /proc/1/cgroup",
          'echo "$A|$FROM|$PWD|$(ulimit -n)|$(umask)|$(grep -ao odd.name=.. /proc/$$/environ)"',
          "cat /lab/file /dev/asked; dd if=/dev/infiniband/uverbs0 bs=3 count=1 2>/dev/null | wc -c",
          "cat /dev/nvidia0 /dev/nvidia1 /host/roots /disk /volume/disk /proc/1/root/dev/null 2>&1 | sed 's/.*: //'",
          "touch /host/made; touch /read-only/made 2>&1 | sed 's/.*: //'",
          "dd if=/dev/zero of=/dev/null bs=60M count=1 2>/dev/null; exit 7",
        ];
        const job = await ended(
          await submit(script.join("\n"), {
            mounts: [mount("/tmp", "/host"), mount("/data/lab", "/lab"), mount("/tmp", "/read-only", true)],
            resources: { cpus: 1, gpus: 1, memoryBytes: 100 * MiB },
            ...{ env: { A: "b 'c' $d", "odd.name": "ok" }, chdir: "/lab", umask: "0027" },
            rlimits: { nofile: { soft: 200, hard: 200 } },
          }),
        );
        expect(job).toMatchObject({ state: "FAILED", exitCode: 7 });
        const [{ cpus, gpus }] = job.placement;
        const own = gpus[0].uuid ?? gpus[0];
        expect(job.output.split("\n").map((line) => line.trim())).toEqual([
          ...[
            "Uid:\t1000\t1000\t1000\t1000",
            expect.stringMatching(/^Groups:\t(1000 )+2000$/),
            `CapBnd:\t${"0".repeat(16)}`,
            "NoNewPrivs:\t1",
          ],
          ...[`Cpus_allowed_list:\t${cpus.join("-")}`, "1", "b 'c' $d|image|/lab|200|0027|odd.name=ok"],
          ...["results", `NVIDIA_VISIBLE_DEVICES=${own}`, "3"],
          ...["GPU-0", "GPU-1"].map((id) =>
            id === own ? "No such device or address" : "Operation not permitted",
          ),
          ...Array(4).fill("Permission denied"),
          "Read-only file system",
        ]);
        expect(job.unenforced).toEqual([]);
        expect(job.usage.peakMemoryBytes).toBeGreaterThan(60 * MiB);
        expect(await guest.sh("stat -c %u /tmp/made")).toBe("1000");
      },
    );

    scenario(
      "Docker does nothing for a job that its user could not do, and each refusal says why",
      async () => {
        const [closed, beneath, group, hog, chain, own] = await Promise.all(
          [
            submit("true", { mounts: [mount("/data/closed/inner", "/inner")] }),
            submit("true", { mounts: [mount("/etc", "/e"), mount("/tmp/plain.tar", "/e/nologin")] }),
            submit("true", { image: "odd-group" }),
            submit("dd if=/dev/zero of=/dev/null bs=80M count=1"),
            submit(null, {
              steps: [
                "echo first",
                "{ dd if=/dev/zero bs=80M count=1 | cat; } >/dev/null 2>&1",
                "echo published",
              ].map((line) => ["sh", "-c", line]),
            }),
            submit(null, { command: ["ls"] }),
          ].map(async (id) => ended(await id)),
        );
        expect(closed.reason).toMatch(/cannot mount .*closed\/inner.*: Permission denied/);
        expect(beneath.reason).toMatch(/cannot mount .*nologin.*: No such file/);
        expect((await guest.run(["test", "-e", "/etc/nologin"])).exitCode).toBe(1);
        expect(group.reason).toContain("rights that alice lacks (Groups: 6)");
        expect(hog).toMatchObject({ state: "OUT_OF_MEMORY", exitCode: 137 });
        expect(chain).toMatchObject({
          state: "OUT_OF_MEMORY",
          output: expect.stringMatching(/^first\nberth: .*$/),
        });
        expect(own).toMatchObject({ state: "COMPLETED", output: "own ls" });
      },
    );

    scenario(
      "a Docker container outlives its agent, and is paused for a commit and stopped by its id",
      async () => {
        const child = "(trap 'sleep 1; echo saved; exit' TERM; sleep 1000 & wait) &";
        const setUp = `${child} trap 'echo TERM; exit 9' TERM; echo weights >/tmp/model`;
        const id = await running("trained", setUp, { env: { KEY: "hunter2" } });
        await guest.sh(`kill -KILL ${agentPid}`);
        await startAgent();
        const container = { id: (await containers())[0].Id.slice(0, 12) };
        const frozen = "grep -q 'frozen 1' /sys/fs/cgroup/berth*/job.*/cgroup.events";
        const watching = guest.run([
          "sh",
          "-c",
          `until ${frozen}; do [ -e /tmp/done ] && exit 1; sleep 0.1; done`,
        ]);
        const changes = ['CMD ["sh", "-c", "echo $FROM $MODE [$KEY]; cat /tmp/model"]', "ENV MODE=fast"];
        const committed = await operate({ kind: "commit-container", container, image: "trained", changes });
        await guest.sh(": >/tmp/done");
        expect(committed).toMatchObject({ ok: true, items: [{ outcome: "committed" }] });
        expect((await watching).exitCode).toBe(0);
        const saved = await submit(null, { image: "trained" });
        const stopped = await operate({ kind: "stop-containers", container, graceMs: 60_000 });
        expect(stopped.items).toMatchObject([{ outcome: "stopped", detail: null }]);
        const { exitCode, output } = await ended(id);
        expect([exitCode, output.match(/^(TERM|saved)$/gm).sort()]).toEqual([9, ["TERM", "saved"]]);
        expect(await ended(saved)).toMatchObject({ state: "COMPLETED", output: "image fast []\nweights" });
      },
    );

    scenario("a kill leaves no process, container or cgroup", async () => {
      const id = await running("stubborn", "trap 'echo TERM' TERM; (trap '' TERM; setsid sleep 4242 &)", {
        graceMs: 3000,
      });
      await client.cancelAll([id], PATIENT);
      const job = await ended(id);
      expect([job.state, job.output.match(/^TERM$/gm)]).toEqual(["CANCELLED", ["TERM"]]);
      expect(await guest.sh("ps | grep -E 'sleep 424[2]|[.]berth/' || true")).toBe("");
      expect(await containers()).toEqual([]);
      await until("no cgroup", async () => (await guest.sh("find /sys/fs/cgroup -name 'job.*'")) === "");
    });

    scenario(
      "rootless podman with crun has the job's CPUs, GPU, RDMA devices and groups, and no root",
      async () => {
        await guest.sh(
          "env HOME=/home/alice USER=alice setpriv --reuid=1000 --regid=1000 --clear-groups podman import -q /tmp/plain.tar box",
        );
        const script = [
          "grep Cpus_allowed_list /proc/self/status",
          "echo /dev/nvidia*",
          "dd if=/dev/infiniband/uverbs0 bs=3 count=1 2>/dev/null | wc -c",
          "cat /lab/file",
          "cat /host/roots 2>/dev/null",
          "touch /host/by-podman",
          "dd if=/dev/zero of=/dev/null bs=120M count=1 2>/dev/null",
          "exit 7",
        ];
        const result = await guest.call("/containers.mjs", "runContainer", "alice", script.join("; "), [
          "GPU-1",
        ]);
        expect(result).toMatchObject({
          exitCode: 7,
          stderr: "",
          stdout: "Cpus_allowed_list:\t1\n/dev/nvidia1\n3\nresults\n",
        });
        expect(result.peakBytes).toBeGreaterThan(120 * MiB);
        expect(await guest.sh("stat -c %u /tmp/by-podman")).toBe("1000");
      },
    );
  },
);
