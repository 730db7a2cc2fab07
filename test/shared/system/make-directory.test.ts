import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { makeDirectory } from "../../../shared/system/make-directory.ts";
import { projectRoot } from "../../support/requires.ts";

const folder = mkdtempSync(join(tmpdir(), "berth-mkdir-"));
afterAll(() => rmSync(folder, { recursive: true }));

test("parents are made with the same mode, a repeat is fine, and a file in the way is not", () => {
  for (let times = 0; times < 2; times++) makeDirectory(join(folder, "a/b"), 0o700);
  expect(["a", "a/b"].map((path) => statSync(join(folder, path)).mode & 0o777)).toEqual([0o700, 0o700]);
  writeFileSync(join(folder, "file"), "");
  expect(() => makeDirectory(join(folder, "file"))).toThrow("EEXIST");
});

test("an agent whose stateDir cannot be made says so and exits", () => {
  const endpoint = "http://127.0.0.1:9";
  const connection = {
    ...{ version: 1, region: "r", bus: "b", table: "t", logBucket: "l", endpoint },
    ...{ reportsQueueUrl: `${endpoint}/1/r`, hostQueueUrlPrefix: `${endpoint}/1/h-` },
    credentials: { accessKeyId: "none", secretAccessKey: "none" },
  };
  writeFileSync(join(folder, "cluster.json"), JSON.stringify(connection));
  writeFileSync(join(folder, "agent.yaml"), "connection: cluster.json\nstateDir: /proc/no/state\n");
  const { status, stderr } = spawnSync(
    process.execPath,
    [join(projectRoot, "dist/berth-agent.js"), "run", "--config", join(folder, "agent.yaml")],
    { encoding: "utf8", timeout: 45_000, killSignal: "SIGKILL" },
  );
  expect([status, stderr]).toEqual([2, expect.stringContaining("cannot use /proc/no/state")]);
});
