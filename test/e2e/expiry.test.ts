import { readdirSync } from "node:fs";
import { join } from "node:path";
import { BerthClient } from "../../client/client.ts";
import { setRetention } from "../../infra/admin/retention.ts";
import { eventually, TestCluster } from "../support/cluster.ts";

const cluster = new TestCluster();
let client;

beforeAll(async () => {
  await cluster.up("--tick", "200ms");
  client = new BerthClient(cluster.config);
});
afterAll(() => {
  client?.close();
  return cluster.destroy();
});

test("an operator sets how long jobs are kept", async () => {
  expect(await cluster.berth("retention", "set", "30d")).toMatch("expire 30d after it ends");
  expect(await cluster.json("retention")).toMatchObject({
    keepMs: 30 * 86_400_000,
    includesPreUpgrade: false,
  });
  expect((await cluster.spawn(["retention", "set", "30s"])).stderr).toMatch("at least 1m");
});

test("a job's output goes with it, its account stays, and its id runs nothing else", async () => {
  const stored = () =>
    readdirSync(join(cluster.home, "local/logs"), { recursive: true }).filter((path) =>
      path.includes("mine"),
    );
  expect(await cluster.berth("run", "--id", "mine", "--", "echo", "old")).toBe("old");
  expect(stored()).not.toEqual([]);
  // The command's least is a minute, which is too long to wait here.
  await setRetention(client.link.store, { keepMs: 1 });
  const ref = { tenant: client.config.tenant, jobId: "mine" };
  await eventually(
    "the job to expire",
    async () => (await client.link.store.expired.get(ref))?.value.hasRemains === false,
  );

  expect(stored()).toEqual([]);
  expect((await client.accounts().next()).value).toMatchObject({ jobId: "mine", state: "COMPLETED" });
  const commands = [
    ["status", "mine"],
    ["logs", "mine"],
    ["wait", "mine"],
    ["cancel", "mine"],
    ["run", "--id", "mine", "--", "echo", "new"],
  ];
  for (const { failed, stdout, stderr } of await Promise.all(commands.map((args) => cluster.spawn(args))))
    expect({ failed, stdout, stderr }).toEqual({
      failed: true,
      stdout: "",
      stderr: expect.stringMatching(/job mine ended COMPLETED.*expired/),
    });
  const dependent = await cluster.spawn(["submit", "--hold", "--after", "mine", "--", "true"]);
  expect([dependent.exitCode, dependent.stderr]).toEqual([0, ""]);
});
