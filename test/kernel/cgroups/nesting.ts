import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { MiB } from "../../../shared/units.ts";
import { startIn } from "./rig.ts";

const ROOT = "/sys/fs/cgroup";
const V1_BY_SYSTEMD = ["cpu,cpuacct", "memory", "devices", "pids", "systemd", "unified"];
const AS_ALICE = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"];

/** Makes a cgroup as systemd does for a unit with Delegate=yes. */
function unit(rig, name, { v1 = V1_BY_SYSTEMD } = {}) {
  const v2 = rig.version === "v2";
  if (v2) writeFileSync(`${ROOT}/cgroup.subtree_control`, "+cpuset +cpu +memory +pids +hugetlb");
  const directories = v2 ? [`${ROOT}/${name}`] : v1.map((hierarchy) => `${ROOT}/${hierarchy}/${name}`);
  for (const directory of directories) mkdirSync(directory, { recursive: true });
  return { directories, procsFiles: directories.map((directory) => `${directory}/cgroup.procs`) };
}

async function openFrom(cgroup, rig, wishes, wrapper = []) {
  const { output, exitCode } = await startIn(cgroup, [
    ...wrapper,
    process.execPath,
    rig.opener,
    JSON.stringify(wishes),
  ]).ended;
  assert.equal(exitCode, 0, output);
  return JSON.parse(output);
}

const run = (cgroup, ...argv) => startIn(cgroup, argv).ended;

/** These make cgroups at the top of each hierarchy, so they run in the guest alone. */
export const nestingScenarios = {
  async "an agent offers what its cgroup allows, and finds its tree again after a restart"(rig) {
    const service = unit(rig, "agent.service", { v1: ["cpuset", "memory"] });
    const [cpuset, memory = cpuset] = service.directories;
    writeFileSync(`${cpuset}/cpuset.cpus`, "4-6");
    writeFileSync(`${cpuset}/cpuset.mems`, "1");
    writeFileSync(`${memory}/memory.${rig.version === "v2" ? "max" : "limit_in_bytes"}`, "512M");
    const first = await openFrom(service, rig, { name: "first", cpus: [5], memoryBytes: 32 * MiB });
    assert.deepEqual(first.support.allowance, { cpus: [4, 5, 6], mems: [1], memoryBytes: 512 * MiB });
    assert.deepEqual(
      [first.unenforced, first.support.capabilities.filter(({ missing }) => missing)],
      [[], []],
    );
    assert(first.paths.memory.startsWith(`${memory}/berth-`));
    assert.equal((await run(first, "nproc")).output, "1");

    if (rig.version === "v2") assert.equal(first.ownCgroup, "0::/agent.service/berth.leaf");
    const again = rig.version === "v2" ? { procsFiles: [`${memory}/berth.leaf/cgroup.procs`] } : service;
    const second = await openFrom(again, rig, { name: "second" });
    assert.deepEqual([second.found, second.support.allowance], [["first"], first.support.allowance]);
    await assert.rejects(
      openFrom(again, rig, { name: "outside", cpus: [0] }),
      /outside the agent's cgroup|refused 0 for cpuset/,
    );
  },

  async "jobs nest under a configured parent, and their device rules outlive the agent"(rig) {
    const [agent, holder] = [unit(rig, "system.slice/agent.service"), unit(rig, "system.slice/jobs.service")];
    const sleeper = startIn(holder, [rig.probe, "touch", "1", "hold"]);
    await sleeper.ready();
    const settings = { parent: "/system.slice/jobs.service", devices: { allow: ["c 1:3 rw"] } };
    if (rig.version === "v2")
      writeFileSync(`${ROOT}/system.slice/cgroup.subtree_control`, "+cpuset +cpu +memory +pids");
    const job = await openFrom(agent, rig, { settings, cpus: [3], memoryBytes: 32 * MiB });
    process.kill(sleeper.pid);
    assert.deepEqual(job.unenforced, []);
    assert.doesNotMatch(job.ownCgroup, /jobs\.service|leaf/);
    assert.equal(
      (await run(job, rig.probe, "open", "r", "/dev/null", "r", "/dev/zero")).output,
      "open\nEPERM",
    );
    assert.equal((await run(job, "nproc")).output, "1");
    const launcher = await run(
      { procsFiles: [...agent.procsFiles, ...job.launcherProcsFiles] },
      "cat",
      "/proc/self/cgroup",
    );
    assert.match(launcher.output, /^0::\/system.slice\/jobs.service\/berth-\w+\/launchers$/m);
    assert.doesNotMatch(launcher.output, /agent\.service/);
    // The agent's own unit can still take a new process, which is how systemd restarts it.
    assert.equal((await run(agent, "true")).exitCode, 0);
  },

  async "an agent in a cgroup namespace nests under its root"(rig) {
    const container = unit(rig, "container", { v1: ["memory"] });
    const remount =
      rig.version === "v2"
        ? `umount ${ROOT}; mount -t cgroup2 none ${ROOT}`
        : `umount ${ROOT}/memory; mount -t cgroup -o memory none ${ROOT}/memory`;
    const wrapper = ["unshare", "--cgroup", "--mount", "sh", "-ec", `${remount}; exec "$@"`, "sh"];
    const job = await openFrom(container, rig, { name: "inside", memoryBytes: 16 * MiB }, wrapper);
    assert.deepEqual(job.unenforced, []);
    const outside = `${container.directories[0]}/${job.paths.memory.split("/").slice(-2).join("/")}`;
    assert.equal(
      (await run({ procsFiles: [`${outside}/cgroup.procs`] }, rig.probe, "touch", "32")).signal,
      "SIGKILL",
    );
  },

  async "a user without rights is told why, and one with some is told what is unenforced"(rig) {
    const none = await openFrom({ procsFiles: [] }, rig, {}, AS_ALICE);
    assert.match(none.why, /no right to make cgroups in \/sys\/fs\/cgroup/);
    assert.equal(none.support.version, "none");

    const scope = unit(rig, "user.slice/alice.scope", { v1: ["memory", "pids"] });
    if (rig.version === "v2") writeFileSync(`${ROOT}/user.slice/cgroup.subtree_control`, "+memory +pids");
    execFileSync("chown", ["-R", "1000", ...scope.directories]);
    const wishes = { cpus: [1], memoryBytes: 16 * MiB, settings: { devices: { allow: [] } } };
    const some = await openFrom(scope, rig, wishes, AS_ALICE);
    assert.deepEqual(
      some.unenforced.map((line) => line.split(":")[0]),
      ["hugepages", "cpu weight", "cpuset", "devices"],
    );
    assert.equal((await run(some, rig.probe, "touch", "32")).signal, "SIGKILL");
  },

  async "a CPU that comes back online can be given to a job"(rig) {
    const tree = rig.open();
    const online = "/sys/devices/system/cpu/cpu7/online";
    assert(existsSync(online) && readFileSync(online, "utf8") === "1\n");
    writeFileSync(online, "0");
    try {
      await assert.rejects(rig.job({ tree, cpus: [7] }), /\b7\b/);
    } finally {
      writeFileSync(online, "1");
    }
    const job = await retrying(() => rig.job({ tree, cpus: [7] }));
    assert.match((await job.sh("grep Cpus_allowed_list /proc/self/status").ended).output, /\s7$/);
  },
};

/** The kernel tells cpusets of a returning CPU a moment after the CPU is back. */
async function retrying(attempt, tries = 100) {
  return attempt().catch(async (error) => {
    if (tries === 0) throw error;
    await sleep(100);
    return retrying(attempt, tries - 1);
  });
}
