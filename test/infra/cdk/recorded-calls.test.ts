import { appendFileSync, readFileSync } from "node:fs";
import { TestCluster } from "../../support/cluster.ts";

// Every test cluster's calls are checked as it is destroyed. This shows that the check sees them and can fail.
test("a call that the deployed policies lack fails the suite that made it", async () => {
  const cluster = new TestCluster();
  let calls;
  try {
    await cluster.up();
    await cluster.finish("--", "echo", "hi");
    calls = readFileSync(cluster.recording, "utf8").trim().split("\n").map(JSON.parse);
    const write = calls.find(({ caller, target }) => caller === "functions" && target.endsWith("PutItem"));
    appendFileSync(cluster.recording, `${JSON.stringify({ ...write, caller: "host.a" })}\n`);
  } finally {
    await expect(cluster.destroy()).rejects.toThrow(/refuse:\nhost.a: dynamodb:PutItem[^\n]*$/);
  }
  const callers = new Set(calls.map(({ caller }) => caller.split(".")[0]));
  expect(callers).toEqual(new Set(["functions", "operator", "host"]));
}, 300_000);
