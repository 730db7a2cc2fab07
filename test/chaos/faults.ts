import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/cluster.ts";
import { PATIENCE_MS } from "./site.ts";

// Each fault strikes while `traffic()` submits jobs, has a job end in its midst, and returns only once it has
// seen that it took effect.

async function killAgent({ workload, host, delayMs, traffic }) {
  const witness = await workload.witness({ host });
  traffic();
  await sleep(delayMs);
  await host.kill();
  await witness.release();
  host.start();
}

async function killControlPlane({ site: { cluster, client }, workload, delayMs, traffic }) {
  const witness = await workload.witness();
  const { pid } = await cluster.json("local", "status");
  traffic();
  await sleep(delayMs);
  await cluster.killControlPlane();
  await witness.release();
  await assert.rejects(fetch(client.config.endpoint), "the control plane still answers");
  await cluster.up();
  assert.notEqual((await cluster.json("local", "status")).pid, pid);
}

/** The victim is whichever host got a job that may be requeued. */
const cutLink = (manner) =>
  async function cut({ site, workload, delayMs, traffic }) {
    const mover = await workload.witness({ requeue: true });
    const { host } = mover;
    const stayer = await workload.witness({ host });
    const swallowed = host.link.swallowed;
    traffic();
    await sleep(delayMs);
    host.link.cut(manner);
    await site.hostIs(host, "LOST");
    await stayer.release();
    const ranAgain = ({ state, attempt }) => state === "RUNNING" && attempt > mover.attempt;
    await site.jobIs(mover.id, "to run elsewhere", ranAgain);
    assert.equal((await site.client.status(stayer.id)).state, "RUNNING");
    assert.ok(host.link.swallowed > swallowed, "the agent never met the cut");
    host.link.mend();
    // The mover is not released until then, so only the agent can have ended its old attempt.
    const ended = `.${mover.id}.${mover.attempt}.0","cause":"stopped"`;
    await eventually(`${host.name} to stop the old ${mover.id}`, () => host.log.includes(ended), PATIENCE_MS);
    await mover.release();
  };

/** The agent is also killed, so that it loses what it could not write, and must start on a full disk. */
async function fillDisk({ site, workload, host, delayMs, traffic }) {
  const witness = await workload.witness({ host });
  const complaints = () => host.timesLogged("cannot write the journal");
  const before = complaints();
  traffic();
  await sleep(delayMs);
  host.disk.fill();
  await witness.release();
  // The journal fails only once its last page is full.
  const noticed = async () => {
    host.disk.fill();
    if (complaints() === before) await workload.submitAll(workload.fillers(4));
    return complaints() > before;
  };
  await eventually(`the journal of ${host.name} to fail`, noticed, PATIENCE_MS);
  await site.hostIs(host, "DRAINED");
  const ready = host.timesLogged("the agent is ready");
  await host.kill();
  host.disk.fill();
  host.start();
  const restarted = () => host.timesLogged("the agent is ready") > ready;
  await eventually(`${host.name} to start on a full disk`, restarted, PATIENCE_MS);
  host.disk.free();
  await site.hostIs(host, "READY");
}

export const FAULTS = {
  "agent killed": killAgent,
  "control plane killed": killControlPlane,
  "link reset": cutLink("reset"),
  "link silent": cutLink("silent"),
  "disk full": fillDisk,
};
