import { readdirSync, readFileSync, realpathSync, truncateSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { BerthClient } from "../../client/client.ts";
import { prepare } from "../../client/requests.ts";
import { eventually, isAlive, TestCluster } from "../support/cluster.ts";
import { projectRoot } from "../support/requires.ts";

const cluster = new TestCluster();
const job = { user: userInfo().username, resources: { cpus: 0 }, command: ["true"] };
const syncedFiles = () => join(cluster.root, "synced.jsonl");
let client;
let pid;

async function powerOn() {
  writeFileSync(syncedFiles(), "");
  const preload = join(projectRoot, "test/support/slow-disk.cjs");
  const env = { NODE_OPTIONS: `--require ${JSON.stringify(preload)}`, SYNCED_FILES: syncedFiles() };
  expect(await cluster.spawn(["local", "up", "--detach"], { env })).toMatchObject({ exitCode: 0 });
  ({ pid } = await cluster.json("local", "status"));
  client?.close();
  client = new BerthClient(cluster.config);
}

/** Ends the control plane, and drops all that it had not synced of the table's logs and of its inbox. */
async function cutPower() {
  if (isAlive(pid)) process.kill(pid, "SIGKILL");
  await eventually("the control plane to end", () => !isAlive(pid));
  const lines = readFileSync(syncedFiles(), "utf8").split("\n").filter(Boolean);
  const synced = new Map(lines.map((line) => JSON.parse(line)));
  for (const folder of ["table", "inbox"].map((name) => realpathSync(join(cluster.home, "local", name)))) {
    for (const name of readdirSync(folder).filter((name) => /\.(log|json)$/.test(name)))
      truncateSync(join(folder, name), synced.get(join(folder, name)) ?? 0);
  }
}

beforeAll(powerOn);
afterAll(() => {
  client?.close();
  return cluster.destroy();
});

test("a job whose submit has returned is kept, even if its request is lost", async () => {
  const id = await client.submit({ ...job, hold: true });
  await cutPower();
  const inbox = join(cluster.home, "local/inbox");
  for (const name of readdirSync(inbox)) truncateSync(join(inbox, name));
  await powerOn();
  expect((await client.status(id)).state).toBe("HELD");
});

test("a request that the bus has acknowledged is carried out", async () => {
  await client.link.put([prepare(client.link, "Submit Job", { jobId: "put", spec: { ...job, hold: true } })]);
  await cutPower();
  await powerOn();
  await eventually("the job", () => client.spec("put"), 10_000);
});

test("the table knows of every attempt that an agent has started", async () => {
  const script = `kill -9 ${pid}; echo ran >>${cluster.work}/runs`;
  const spec = { ...job, command: ["sh", "-c", script] };
  await client.link.put([prepare(client.link, "Submit Job", { jobId: "once", spec })]).catch(() => {});
  await cluster.written("runs");
  await cutPower();
  const cutAt = Date.now();
  await powerOn();
  const { state, attempts } = await client.wait("once");
  expect([state, attempts.length, await cluster.written("runs")]).toEqual(["COMPLETED", 1, "ran"]);
  // An attempt never starts before it is placed, so one that was placed afresh would have a later time.
  expect(attempts[0].startedAt).toBeLessThan(cutAt);
});
