import { createHash } from "node:crypto";
import { gzipSync } from "node:zlib";
import { Command } from "../../events/commands.ts";
import { JobSpec } from "../../events/job-spec.ts";
import { batches } from "../../shared/batches.ts";
import { LIMITS } from "../../shared/limits.ts";
import { GiB, KiB, MiB } from "../../shared/units.ts";
import { ControlPlane, profileOf } from "../support/control-plane.ts";

const AWS = { itemBytes: 400 * KiB, messageBytes: MiB, eventBytes: 256 * KiB };

/** Text that compresses no better than real ids and counters do. */
const noise = (seed) => createHash("sha256").update(String(seed)).digest("hex");
const counter = (seed) => Number.parseInt(noise(seed).slice(0, 9), 16);

function gpuHost(index) {
  const { offer } = profileOf({ cpus: 96, memoryBytes: 1024 * GiB });
  const gpus = Array.from({ length: 8 }, (_, minor) => ({
    uuid: `GPU-${noise(`${index}.${minor}`).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5")}`,
    minor,
    model: "H100",
    memoryBytes: 80 * GiB,
    node: 0,
  }));
  return {
    incarnation: noise(index).slice(0, 36),
    address: `10.0.${index >> 8}.${index & 255}`,
    offer: { topology: { ...offer.topology, gpus } },
  };
}

/** Notes the largest item, message and event, and keeps of each command only what an agent's answer needs. */
function measure(plane) {
  const largest = { itemBytes: 0, messageBytes: 0, eventBytes: 0 };
  const note = (kind, bytes) => {
    largest[kind] = Math.max(largest[kind], bytes);
  };
  plane.before = async (call, first, second) => {
    const rows = call === "swap" ? [first] : call === "write" ? first : [];
    for (const { data } of rows)
      if (data.length > 4 * KiB) note("itemBytes", gzipSync(data, { level: 3 }).length);
    if (call === "send") for (const { body } of second) note("messageBytes", Buffer.byteLength(body));
    if (call === "publish") for (const { detail } of first) note("eventBytes", JSON.stringify(detail).length);
  };
  const enqueue = plane.enqueue.bind(plane);
  plane.enqueue = (url, messages) => {
    if (url === "facts") return enqueue(url, messages);
    for (const { body } of messages) {
      // One is read as an agent would. The rest differ only in their heads, and would take seconds.
      const head = () => JSON.parse(body.length > KiB ? `${body.slice(0, body.indexOf(',"spec":'))}}` : body);
      const { type, ref, seq } = plane.commands.length === 0 ? Command.parse(JSON.parse(body)) : head();
      plane.commands.push({ host: url.slice("host/".length), type, ref, seq });
    }
  };
  return largest;
}

async function answerAll(plane, commands, fieldsOf) {
  for (const group of batches(commands, { count: 512 })) {
    const Records = group.flatMap((command) => {
      const report = { version: 1, host: command.host, ...plane.answerTo(command, fieldsOf(command)) };
      return plane.batch([JSON.stringify([report])], `role:${command.host}`).Records;
    });
    await plane.handlers.reports({ Records }, {});
    await plane.drain();
  }
}

function specOfSize(bytes, more) {
  const spec = { user: "lab", script: { text: "" }, ...more };
  const room = bytes - JSON.stringify(JobSpec.parse(spec)).length;
  const text = Array.from({ length: Math.ceil(room / 64) }, (_, line) => noise(line)).join("");
  return { ...spec, script: { text: text.slice(0, room) } };
}

test("the largest job, as the largest gang of 8-GPU hosts, fits every item, message and event", async () => {
  const nodes = LIMITS.gangMembers;
  const names = Array.from({ length: nodes }, (_, index) => `north-hall-row-${index >> 5}-gpu-node-${index}`);
  const plane = await ControlPlane.with({ hosts: {} });
  for (const [index, name] of names.entries()) await plane.addHost(name, gpuHost(index));
  await plane.handlers.pass(plane.batch(plane.facts.splice(0)), {});
  const largest = measure(plane);

  const resources = { cpus: 96, gpus: 8, memoryBytes: 900 * GiB };
  const spec = specOfSize(LIMITS.jobBytes, { nodes, resources, launch: "all" });
  await plane.request("Submit Job", { jobId: "wide", spec });
  const runs = plane.commands.filter(({ type }) => type === "run");
  expect(new Set(runs.map(({ host }) => host)).size).toBe(nodes);

  const usageOf = (host) => ({
    cpuSeconds: counter(`${host}c`) / 1000,
    memoryBytes: counter(`${host}m`),
    peakMemoryBytes: counter(`${host}p`),
  });
  await answerAll(plane, runs, ({ host }) => ({ usage: usageOf(host) }));
  expect(await plane.state("wide")).toBe("RUNNING");
  await answerAll(plane, runs, ({ host }) => ({
    phase: "ended",
    usage: usageOf(host),
    result: {
      cause: "exited",
      failure: null,
      exitCode: 0,
      reason: null,
      endedAt: plane.time + (counter(host) % 1000),
      output: { stdoutBytes: counter(host) % MiB, stderrBytes: 0, truncated: false },
    },
  }));

  expect((await plane.status("wide")).placement).toHaveLength(nodes);
  expect(plane.statesOf("wide").at(-1)).toBe("COMPLETED");
  expect([plane.errors, plane.leftovers()]).toEqual([[], []]);
  for (const [kind, most] of Object.entries(AWS)) expect([kind, largest[kind] <= most]).toEqual([kind, true]);
}, 300_000);

test("the largest array is one item, and makes no more tasks than can run", async () => {
  const plane = await ControlPlane.with();
  await plane.submit("many", { array: { ranges: [{ first: 1, last: LIMITS.arrayTasks }] } });
  expect(plane.started()).toEqual(["many_1", "many_2"]);
  expect(plane.table.rows().length).toBeLessThan(50);
  await plane.request("Cancel Job", { jobId: "many" });
  for (const id of plane.started()) await plane.end(plane.latest(id), { cause: "stopped", exitCode: 143 });
  expect((await plane.status("many")).tasks.ended).toEqual({ CANCELLED: LIMITS.arrayTasks });
  expect(plane.leftovers()).toEqual([]);
});

test.each([
  [specOfSize(LIMITS.jobBytes + 1), /limit is 245760/],
  [{ user: "lab", command: ["true"], nodes: LIMITS.gangMembers + 1 }, /1024/],
  [{ user: "lab", command: ["true"], array: { ranges: [{ first: 0, last: LIMITS.arrayTasks }] } }, /1000000/],
])("intake refuses a job one past a limit, whatever its client checked (%#)", async (spec, limit) => {
  const plane = await ControlPlane.with();
  await plane.request("Submit Job", { jobId: "over", spec });
  expect(plane.rejections().map(({ reason }) => reason)).toEqual([expect.stringMatching(limit)]);
  expect(await plane.status("over")).toBeUndefined();
});
