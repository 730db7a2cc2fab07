import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { directoriesOf } from "../../../edge-agent/cgroups/files.ts";
import { inheritCpuset } from "../../../edge-agent/cgroups/prepare.ts";
import { CgroupLocation } from "../../../edge-agent/cgroups/types.ts";
import { cpusOf, PATIENCE_MS, startIn, until } from "./rig.ts";

const remaining = ({ location }) => directoriesOf(location.paths).filter(existsSync);

export const processScenarios = {
  async "a frozen job uses no CPU, and is pinned again before it thaws"(rig) {
    const [a, b] = rig.cpus;
    const job = await rig.job({ cpus: [a] });
    const { pid } = await job.hold("spin");
    await job.cgroup.freeze(PATIENCE_MS);
    assert(job.cgroup.isFrozen());
    const seconds = () => job.cgroup.usage().cpuSeconds;
    const frozenAt = seconds();
    await sleep(500);
    assert(seconds() - frozenAt < 0.05);
    assert.equal((await job.resize({ cpus: [b] })).applied, true);
    job.cgroup.thaw();
    await until(() => seconds() > frozenAt + 0.1);
    assert(!job.cgroup.isFrozen());
    assert.deepEqual(cpusOf(pid), [b]);
  },

  async "a frozen job can be killed"(rig) {
    const job = await rig.job();
    const { ended } = await job.hold("touch", 1);
    await job.cgroup.freeze(PATIENCE_MS);
    assert.deepEqual(await job.cgroup.kill(PATIENCE_MS), []);
    assert.equal((await ended).signal, "SIGKILL");
  },

  async "a signal reaches every process but those excepted"(rig) {
    const job = await rig.job();
    const [spared, ...others] = [
      await job.hold("touch", 1),
      await job.hold("touch", 1),
      await job.hold("touch", 1),
    ];
    assert.equal(
      job.cgroup.signal("SIGTERM", (pid) => pid === spared.pid),
      2,
    );
    for (const { ended } of others) assert.equal((await ended).signal, "SIGTERM");
    assert.deepEqual(job.cgroup.pids(), [spared.pid]);
  },

  async "nothing survives a kill, however it forks and calls setsid"(rig) {
    const job = await rig.job({ pids: 500 });
    const { ended } = await job.hold("flee");
    await sleep(100);
    assert.deepEqual(await job.cgroup.kill(PATIENCE_MS), []);
    // The pipe closes only when the last process that inherited it has gone.
    await ended;
    await job.cgroup.remove();
    assert.deepEqual(remaining(job.cgroup), []);
    await job.cgroup.remove();
    assert.deepEqual(await job.cgroup.kill(0), []);
  },

  async "cgroups made beneath a job go with it"(rig) {
    const { cgroup } = await rig.job();
    const nested = directoriesOf(cgroup.location.paths).map((directory) => `${directory}/container`);
    for (const directory of nested) {
      mkdirSync(directory);
      inheritCpuset(directory);
    }
    const inner = startIn({ procsFiles: nested.map((each) => `${each}/cgroup.procs`) }, [
      rig.probe,
      "touch",
      "1",
      "hold",
    ]);
    await inner.ready();
    assert.deepEqual(cgroup.pids(), [inner.pid]);
    await assert.rejects(cgroup.remove(), new RegExp(`still in use.*${inner.pid}`));
    await cgroup.kill(PATIENCE_MS);
    await cgroup.remove();
    assert.deepEqual(remaining(cgroup), []);
  },

  async "an attached process comes under the job's limits"(rig) {
    const [own] = rig.cpus;
    const { cgroup } = await rig.job({ cpus: [own] });
    const session = spawn(rig.probe, ["touch", "1", "hold"]);
    await once(session.stdout, "data");
    cgroup.attach(session.pid);
    assert.deepEqual([cpusOf(session.pid), cgroup.pids()], [[own], [session.pid]]);
    assert.throws(() => cgroup.attach(0), /not a process id/);
  },

  async "an agent finds its own cgroups again, and never another agent's"(rig) {
    const job = await rig.job({ tree: rig.open({}, rig.directory), name: "ours" });
    await rig.job({ tree: rig.open({}, `${rig.directory}/other`), name: "theirs" });
    const { pid } = await job.hold("touch", 1);
    const restarted = rig.open({}, rig.directory);
    assert.deepEqual(
      restarted.list().map((cgroup) => [cgroup.name, cgroup.pids()]),
      [["ours", [pid]]],
    );
    await assert.rejects(restarted.create("ours", job.limits), /still in use/);
    assert.deepEqual(job.cgroup.pids(), [pid]);
  },

  async "a job is adopted from a tree elsewhere, which goes with its last job"(rig) {
    const job = await rig.job({ name: "old" });
    const { pid } = await job.hold("touch", 1);
    const journalled = CgroupLocation.parse(JSON.parse(JSON.stringify(job.cgroup.location)));
    const moved = rig.open({ prefix: "berth_moved" });
    const high = `${journalled.paths.memory}/memory.high`;
    if (rig.version === "v2") writeFileSync(high, "8M");
    const adopted = moved.adopt(journalled, job.limits);
    if (rig.version === "v2") assert.equal(readFileSync(high, "utf8"), "max\n");
    assert.deepEqual(moved.list(), [adopted]);
    moved.shareCpus(rig.cpus.slice(1, 2));
    assert.deepEqual(cpusOf(pid), rig.cpus.slice(1, 2));
    await adopted.kill(PATIENCE_MS);
    await adopted.remove();
    assert.deepEqual(directoriesOf(journalled.paths).map(dirname).filter(existsSync), []);
    assert.equal(moved.adopt(journalled, job.limits), null);
  },

  async "a location that is not a job's is never adopted"(rig) {
    const tree = rig.open();
    const { cgroup, limits } = await rig.job({ tree });
    const paths = { memory: dirname(cgroup.location.paths.memory) };
    assert.equal(tree.adopt({ ...cgroup.location, paths }, limits), null);
    await assert.rejects(tree.create("../escape", limits), /cannot name a cgroup/);
  },

  async "what a crash left half removed is listed, and replaced"(rig) {
    const tree = rig.open({}, rig.directory);
    const { cgroup } = await rig.job({ tree, name: "half", pids: 1 });
    directoriesOf(cgroup.location.paths)
      .slice(1)
      .forEach((directory) => void rmdirSync(directory));
    assert.deepEqual(
      rig
        .open({}, rig.directory)
        .list()
        .map(({ name }) => name),
      ["half"],
    );
    assert.equal((await (await rig.job({ tree, name: "half" })).probe("fork", 3)).output, "3");
  },

  async "a cgroup that cannot be made leaves nothing, and a closed tree comes back"(rig) {
    const tree = rig.open();
    await assert.rejects(rig.job({ tree, cpus: [60_000] }), /60000/);
    assert.deepEqual(tree.list(), []);
    tree.close();
    const job = await rig.job({ tree, cpus: rig.cpus.slice(0, 1) });
    assert.equal((await job.sh("nproc").ended).output, "1");
  },

  async "jobs together cannot take all of the host's pids, and making them leaks no descriptor"(rig) {
    const tree = rig.open({ devices: { allow: [] } });
    const cycle = async () => {
      const { cgroup } = await rig.job({ tree, settings: { devices: { allow: [] } } });
      await cgroup.remove();
      return cgroup;
    };
    const { location } = await cycle();
    const figure = (path) => Number(readFileSync(path, "utf8"));
    assert(figure(`${dirname(location.paths.pids)}/pids.max`) < figure("/proc/sys/kernel/pid_max"));
    const before = readdirSync("/proc/self/fd").length;
    for (let round = 0; round < 10; round++) await cycle();
    assert(readdirSync("/proc/self/fd").length < before + 10);
  },
};
