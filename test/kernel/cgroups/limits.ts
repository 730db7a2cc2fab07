import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { MiB } from "../../../shared/units.ts";
import { cpusOf, until } from "./rig.ts";

export const limitScenarios = {
  async "a job of one CPU sees one, and cannot take another"(rig) {
    const [other, own] = rig.cpus;
    const job = await rig.job({ cpus: [own], memoryBytes: 64 * MiB });
    assert.deepEqual(job.unenforced, []);
    assert.equal((await job.sh("nproc").ended).output, "1");
    assert.equal((await job.sh(`taskset -c ${own} true`).ended).exitCode, 0);
    assert.notEqual((await job.sh(`taskset -c ${other} true`).ended).exitCode, 0);
  },

  async "zero-CPU jobs follow the shared CPUs, and others stay where they are"(rig) {
    const [a, b] = rig.cpus;
    const tree = rig.open();
    const sharing = await (await rig.job({ tree })).hold("touch", 1);
    const pinned = await (await rig.job({ tree, cpus: [a] })).hold("touch", 1);
    assert.deepEqual(cpusOf(sharing.pid), rig.cpus);
    tree.shareCpus([b]);
    const late = await (await rig.job({ tree })).hold("touch", 1);
    assert.deepEqual(
      [sharing, late, pinned].map(({ pid }) => cpusOf(pid)),
      [[b], [b], [a]],
    );
  },

  async "a zero-CPU job yields to the job that holds the CPU"(rig) {
    const cpus = rig.cpus.slice(0, 1);
    const tree = rig.open();
    tree.shareCpus(cpus);
    const jobs = [await rig.job({ tree }), await rig.job({ tree, cpus })];
    for (const job of jobs) await job.hold("spin");
    const seconds = () => jobs.map(({ cgroup }) => cgroup.usage().cpuSeconds);
    const before = seconds();
    await until(() => seconds()[1] - before[1] > 1);
    assert(seconds()[0] - before[0] < 0.3, `the zero-CPU job took ${seconds()[0] - before[0]} s`);
  },

  async "a quota caps CPU time"(rig) {
    const job = await rig.job({ settings: { cpu: { quota: true, zeroCpuQuota: 0.1 } } });
    await job.hold("spin");
    await until(() => job.cgroup.usage().limitHits.cpu > 0);
    const [start, before] = [performance.now(), job.cgroup.usage().cpuSeconds];
    await sleep(1000);
    const share = (job.cgroup.usage().cpuSeconds - before) / ((performance.now() - start) / 1000);
    assert(share < 0.4, `it had ${share} of a CPU`);
  },

  async "a job within its memory runs, and its peak is kept"(rig) {
    const job = await rig.job({ memoryBytes: 64 * MiB });
    assert.equal((await job.probe("touch", 32)).exitCode, 0);
    const { peakMemoryBytes, memoryBytes, oomKills, limitHits, peakSwapBytes } = job.cgroup.usage();
    assert(peakMemoryBytes >= 32 * MiB && peakMemoryBytes < 48 * MiB, `peak ${peakMemoryBytes}`);
    assert(memoryBytes < 16 * MiB);
    assert.deepEqual([oomKills, limitHits.memory], [0, 0]);
    assert(!peakSwapBytes);
    await job.cgroup.remove();
    assert.equal(job.cgroup.usage().peakMemoryBytes, peakMemoryBytes);
  },

  async "passing the memory limit kills the offender alone, and is counted"(rig) {
    const job = await rig.job({ memoryBytes: 32 * MiB });
    assert.equal((await job.sh(`${rig.probe} touch 64; [ $? = 137 ]`).ended).exitCode, 0);
    const { oomKills, limitHits } = job.cgroup.usage();
    assert.equal(oomKills, 1);
    assert(limitHits.memory > 0);
  },

  async "a job that kills itself counts no OOM kill"(rig) {
    const job = await rig.job({ memoryBytes: 32 * MiB });
    assert.equal((await job.sh("kill -9 $$").ended).signal, "SIGKILL");
    assert.equal(job.cgroup.usage().oomKills, 0);
  },

  async "a soft limit may be passed, and the job is told so"(rig) {
    const job = await rig.job({ memoryBytes: 16 * MiB, settings: { memory: { softLimit: true } } });
    assert.equal((await job.probe("touch", 32)).exitCode, 0);
    assert.match(job.unenforced[0], /^memory: .*soft/);
  },

  async "forks stop at the limit on processes"(rig) {
    const job = await rig.job({ pids: 10 });
    assert.equal((await job.probe("fork", 50)).output, "9");
    assert.equal(job.cgroup.usage().limitHits.pids, 1);
  },

  async "a resize moves a running job to other CPUs, to none, and back"(rig) {
    const [a, b] = rig.cpus;
    const tree = rig.open();
    tree.shareCpus([a]);
    const job = await rig.job({ tree, cpus: [a] });
    const { pid } = await job.hold("touch", 1);
    for (const cpus of [[a, b], [b], [], [b]]) {
      assert.equal((await job.resize({ cpus })).applied, true);
      tree.shareCpus([a]);
      assert.deepEqual(cpusOf(pid), cpus.length > 0 ? cpus : [a]);
    }
  },

  async "memory can grow, shrink and be lifted"(rig) {
    const job = await rig.job({ memoryBytes: 16 * MiB });
    for (const [memoryBytes, signal] of [
      [64 * MiB, null],
      [20 * MiB, "SIGKILL"],
      [null, null],
      [16 * MiB, "SIGKILL"],
    ]) {
      assert.equal((await job.resize({ memoryBytes })).applied, true);
      assert.equal((await job.probe("touch", 32)).signal, signal, `under ${memoryBytes}`);
    }
  },

  async "a resize below use is refused with the figures, and harms nothing"(rig) {
    const [a, b] = rig.cpus;
    const job = await rig.job({ cpus: [a], memoryBytes: 64 * MiB });
    const { pid } = await job.hold("touch", 32);
    const { refusal } = await job.resize({ cpus: [b], memoryBytes: 16 * MiB });
    assert.match(refusal, /using 3\d(\.\d+)? MiB of memory, more than the 16 MiB asked for/);
    assert.deepEqual(cpusOf(pid), [a]);
    assert.equal(job.cgroup.usage().oomKills, 0);
  },

  async "a resize that the kernel refuses part way is undone"(rig) {
    const [a] = rig.cpus;
    const job = await rig.job({ cpus: [a], memoryBytes: 64 * MiB, pids: 20 });
    const { refusal } = await job.resize({ cpus: [60_000], memoryBytes: 16 * MiB, pids: 2 });
    assert.match(refusal, /60000/);
    assert.equal((await job.probe("touch", 32)).exitCode, 0);
    assert.equal((await job.probe("fork", 5)).output, "5");
    assert.equal((await job.sh("nproc").ended).output, "1");
  },

  async "page cache neither kills a job nor stops it shrinking"(rig) {
    const job = await rig.job({ memoryBytes: 32 * MiB });
    const file = `${rig.disk ?? rig.directory}/filler`;
    const fill = `for n in 1 2 3 4 5 6 7 8 9 10; do dd if=/dev/zero of=${file}$n bs=1M count=4 conv=fsync || exit; done`;
    assert.equal((await job.sh(fill).ended).exitCode, 0);
    assert(job.cgroup.usage().memoryBytes > 16 * MiB);
    assert.equal((await job.resize({ memoryBytes: 8 * MiB })).applied, true);
    const { memoryBytes, oomKills, limitHits } = job.cgroup.usage();
    assert(memoryBytes <= 8 * MiB && limitHits.memory > 0);
    assert.equal(oomKills, 0);
  },
};
