import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { seededRandom } from "../../cli/simulate/random.ts";
import { auditJobs, auditLeftovers, jobCgroupsOf, processesOf } from "./audit.ts";
import { FAULTS } from "./faults.ts";
import { Site } from "./site.ts";
import { Workload } from "./workload.ts";

/** Each round has every fault once. With each, the agent of a bystander may be killed at any instant. */
function planOf(below, rounds, hosts) {
  return Array.from({ length: rounds }).flatMap(() =>
    Object.keys(FAULTS)
      .map((name) => ({ name, order: below(1000), host: hosts[below(hosts.length)], delayMs: below(600) }))
      .sort((a, b) => a.order - b.order)
      .map((step) => {
        const others = hosts.filter((host) => host !== step.host);
        return { ...step, bystander: others[below(others.length)], strayMs: below(1500) };
      }),
  );
}

/** An audit that cannot see a live job would pass whatever was left. */
async function checkAuditSees(site, workload) {
  const witness = await workload.witness();
  assert.ok(processesOf(site).length >= 2, "the audit sees neither a job nor its launcher");
  assert.ok(jobCgroupsOf(site).length > 0, "the audit sees no job's cgroup");
  await witness.release();
}

async function strike(site, workload, { name, host, delayMs, bystander, strayMs }, wave) {
  const killBystander = async () => {
    await sleep(strayMs);
    await bystander.kill();
    bystander.start();
  };
  let meanwhile;
  const traffic = () => {
    meanwhile = Promise.allSettled([workload.submitAll(wave), killBystander()]);
  };
  try {
    await FAULTS[name]({ site, workload, host, delayMs, traffic });
  } finally {
    await meanwhile;
  }
  for (const { reason } of await meanwhile) if (reason) throw reason;
}

/**
 * Runs real jobs through real faults, and throws if a promise was broken. The seed fixes the jobs and the
 * faults' order, victims and delays; the kernel decides how they interleave.
 */
export async function runChaos({ seed, jobs, rounds, say = () => {}, signal }) {
  const below = seededRandom(seed);
  const site = new Site();
  try {
    await site.open();
    const workload = new Workload(site, below);
    const plan = planOf(below, rounds, site.hosts);
    const drawn = workload.draw(jobs);
    await checkAuditSees(site, workload);
    const faults = {};
    for (const [index, step] of plan.entries()) {
      signal?.throwIfAborted();
      const wave = drawn.filter((_, number) => number % plan.length === index);
      say(`${step.name}, amid ${wave.length} more jobs`);
      await strike(site, workload, step, wave);
      faults[step.name] = (faults[step.name] ?? 0) + 1;
    }
    say("auditing");
    const { requeued } = await auditJobs(site, workload);
    say("looking for leftovers");
    await auditLeftovers(site);
    const hostsUsed = new Set(workload.runs().map(({ host }) => host)).size;
    return { jobs: workload.jobs.size, hostsUsed, requeued, faults, bystandersKilled: plan.length };
  } catch (error) {
    throw new Error(`seed ${seed}: ${error.message}\n${site.logs()}`, { cause: error });
  } finally {
    say("cleaning up");
    await site.close();
  }
}
