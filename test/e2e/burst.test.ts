import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { eventually, isAlive, TestCluster, untilExists } from "../support/cluster.ts";
import { projectRoot } from "../support/requires.ts";

const cluster = new TestCluster();
beforeAll(() => cluster.up("--tick", "300ms"), 120_000);
afterAll(() => cluster.destroy(), 120_000);

function settingsFile(text) {
  writeFileSync(join(cluster.work, "burst.yaml"), text);
  return "burst.yaml";
}

test("a job waits, gets an instance of the type that can be had and runs; the idle instance is ended", async () => {
  const guide = /```yaml\n(.*?)```/s.exec(
    readFileSync(join(projectRoot, "docs/operators/burst.md"), "utf8"),
  )[1];
  const quick = guide.replace(/^(after|idle): \w+/gm, "$1: 1s");
  await cluster.berth("pools", "set", "cloud", "--burst", settingsFile(quick));
  const script = `echo ran; ${untilExists("go")}`;
  const id = await cluster.submit("--pool", "cloud", "--", "sh", "-c", script);
  await cluster.reaches(id, "RUNNING");
  const { name, pid, cgroupPrefix } = (await cluster.json("local", "status")).hosts.find((h) => !h.primary);
  expect(name).toMatch(/^small-/);
  expect(await cluster.berth("pools", "instances", "cloud")).toMatch(
    /huge .* passed over for .* left for instances/,
  );

  await cluster.berth("pools", "set", "cloud", "--max-instances", "0");
  const refused = await cluster.spawn(["pools", "set", "cloud", "--no-burst"]);
  expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("has 1 instance")]);
  expect(isAlive(pid)).toBe(true);

  cluster.touch("go");
  expect((await cluster.ended(id)).state).toBe("COMPLETED");
  await eventually("the host to go", async () => !(await cluster.berth("hosts")).includes(name));
  expect(await cluster.berth("logs", id)).toBe("ran");
  expect([isAlive(pid), readdirSync(join(cluster.home, "local/hosts")).length]).toEqual([false, 1]);
  expect(cluster.cgroups().filter((path) => path.includes(cgroupPrefix))).toEqual([]);
  await cluster.berth("pools", "set", "cloud", "--no-burst");
}, 180_000);

test("a spot interruption drains the host and requeues the job that allows it", async () => {
  let notice = null;
  const metadata = createServer(({ method, url, headers }, response) => {
    if (method === "PUT" && url === "/latest/api/token") return response.end("token");
    if (headers["x-aws-ec2-metadata-token"] !== "token") return response.writeHead(401).end();
    const found = notice && url === "/latest/meta-data/spot/instance-action";
    response.writeHead(found ? 200 : 404).end(found ? JSON.stringify(notice) : "");
  }).listen(0, "127.0.0.1");
  await once(metadata, "listening");
  try {
    const spot = { metadataUrl: `http://127.0.0.1:${metadata.address().port}`, interval: "100ms" };
    await cluster.join("spot", "--pool", "spot", { spot });
    const script = `[ -e began ] && touch again && exit; echo > began; ${untilExists("never")}`;
    const id = await cluster.submit("--pool", "spot,default", "--requeue", "--", "sh", "-c", script);
    await eventually("the job to begin", () => existsSync(join(cluster.work, "began")));
    await cluster.berth("pools", "set", "spot", "--hand-on-after", "1s");
    notice = { action: "terminate", time: "2030-01-01T00:02:00Z" };
    expect(await cluster.ended(id)).toMatchObject({ state: "COMPLETED", attempt: 2, pool: "default" });
    expect(await cluster.berth("hosts", "spot")).toContain(
      "spot interruption: EC2 will terminate the instance",
    );
  } finally {
    metadata.close();
  }
}, 180_000);
