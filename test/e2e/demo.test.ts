import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { TestCluster } from "../support/cluster.ts";
import { projectRoot } from "../support/requires.ts";

const users = new TestCluster();
afterAll(() => users.destroy());

test("the demo shows a job's placement, output and usage, and leaves nothing behind", async () => {
  const env = { BERTH_HOME: users.home, TMPDIR: users.work };
  const { stdout } = await execa("sh", [join(projectRoot, "scripts/demo.sh")], { env });
  expect(stdout).toMatch(/It sees 1 of the machine's \d+ CPUs/);
  expect(stdout).toMatch(/COMPLETED/);
  expect(stdout).toMatch(/128 ?MiB/);
  expect(readdirSync(users.work)).toEqual([]);
  expect(existsSync(users.home)).toBe(false);
});
