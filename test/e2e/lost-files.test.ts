import { existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { TestCluster, untilExists } from "../support/cluster.ts";

const cluster = new TestCluster();
const local = (...path) => join(cluster.home, "local", ...path);
const run = (word) => cluster.spawn(["run", "--id", "mine", "--", "echo", word]);

beforeAll(async () => expect((await run("old")).stdout).toBe("old"));
afterAll(() => cluster.destroy());

test("a table that has lost its CURRENT file keeps its jobs", async () => {
  rmSync(local("table/CURRENT"));
  await cluster.up();
  expect(await cluster.berth("logs", "mine")).toBe("old");
  await cluster.down();
});

test.each([
  ["table", /its folder is missing.*"berth local reset"/],
  ["state.json", /state\.json is missing.*"berth local reset"/],
])("without %s nothing starts, until it is put back", async (name, cause) => {
  renameSync(local(name), join(cluster.root, name));
  for (const { failed, stdout, stderr } of [
    await cluster.spawn(["local", "up", "--detach"]),
    await run("old"),
  ])
    expect({ failed, stdout, stderr }).toEqual({
      failed: true,
      stdout: "",
      stderr: expect.stringMatching(cause),
    });
  expect(existsSync(local(name))).toBe(false);
  renameSync(join(cluster.root, name), local(name));
});

test("a reset waits for running jobs and keeps the old files, and a used id then runs anew", async () => {
  await cluster.up();
  const id = await cluster.submit("--", "sh", "-c", untilExists("go"));
  await cluster.reaches(id, "RUNNING");
  expect((await cluster.spawn(["local", "reset"])).stderr).toMatch(
    `jobs still run, and a new cluster would not know of them: ${id} (process`,
  );
  cluster.touch("go");
  await cluster.ended(id);

  await cluster.berth("local", "reset");
  const kept = readdirSync(cluster.home).find((name) => name.startsWith("local-before-reset-"));
  expect(readdirSync(join(cluster.home, kept))).toEqual(expect.arrayContaining(["table", "logs", "hosts"]));
  expect(await run("new")).toMatchObject({ exitCode: 0, stdout: "new" });
});
