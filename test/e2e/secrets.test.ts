import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { TestCluster, untilExists } from "../support/cluster.ts";

const SHELL = {
  HF_TOKEN: "hf_Zq81mVx0LkPaTe52",
  SSHPASS: "plum-walrus-4417",
  DATABASE: "host=db user=ana password=quartz-otter-9",
};
const NAMED = "named-heron-7731";
const SECRET = "stored-badger-2209";
const VALUES = [...Object.values(SHELL), NAMED, SECRET];

/** The text itself, and the middle of its base64 at each of the three alignments. */
const formsOf = (text) => [text, ...["", " ", "  "].map((pad) => btoa(pad + text).slice(4, -4))];
const leaksIn = (text) => VALUES.filter((value) => formsOf(value).some((form) => text.includes(form)));

describe("a job's environment", () => {
  const cluster = new TestCluster();
  beforeAll(async () => {
    await cluster.up();
    mkdirSync(join(cluster.home, "secrets"));
    writeFileSync(join(cluster.home, "secrets/token"), SECRET);
  });
  afterAll(() => cluster.destroy());

  const names = [...Object.keys(SHELL), "NAMED", "TOKEN"];
  const script = `printenv ${names.join(" ")} >seen; ${untilExists("go")}`;
  const submit = ({ named = NAMED, env = SHELL } = {}) => {
    const job = ["--id", "private", "--env", `NAMED=${named}`, "--secret", "TOKEN=ssm:token"];
    return cluster.spawn(["submit", ...job, "--", "sh", "-c", script], { env });
  };

  /** The recording holds every event, item and message as it was sent. */
  const leakingFiles = () =>
    readdirSync(cluster.home, { recursive: true })
      .filter((name) => !name.startsWith("secrets/"))
      .map((name) => join(cluster.home, name))
      .concat(cluster.recording)
      .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
      .filter((path) => leaksIn(readFileSync(path, "latin1")).length > 0);

  test("reaches the job, and is in none of the cluster's files, calls or answers", async () => {
    expect(await submit()).toMatchObject({ exitCode: 0, stdout: "private" });
    expect((await cluster.written("seen")).split("\n")).toEqual(VALUES);
    expect(leaksIn(readFileSync(join(cluster.work, "seen"), "utf8"))).toEqual(VALUES);
    expect(leakingFiles()).toEqual([]);
    cluster.touch("go");
    const status = await cluster.ended("private");
    expect(status.state).toBe("COMPLETED");
    expect(leaksIn(JSON.stringify(status) + (await cluster.berth("status", "private")))).toEqual([]);
    expect(leakingFiles()).toEqual([]);
  });

  test("is compared when its id is used again", async () => {
    const fromAnotherShell = await submit({ env: { HF_TOKEN: "another" } });
    expect(fromAnotherShell).toMatchObject({ exitCode: 0, stdout: "private" });
    expect(fromAnotherShell.stderr.match(/already ran/g)).toHaveLength(1);
    const different = await submit({ named: "something else" });
    expect([different.failed, different.stderr]).toEqual([true, expect.stringContaining("different job")]);
  });

  test("outlasts a restart of the cluster while the job waits", async () => {
    const id = await cluster.submit("--hold", "--env", "MODE=fast", "--", "printenv", "MODE");
    await cluster.down();
    await cluster.up();
    await cluster.berth("release", id);
    await cluster.ended(id);
    expect(await cluster.berth("logs", id)).toBe("fast");
  });

  test("fails the job, with the cause, if a secret is missing", async () => {
    expect(await cluster.finish("--secret", "TOKEN=ssm:absent", "--", "true")).toMatchObject({
      state: "FAILED",
      attempt: 1,
      reason: expect.stringContaining('cannot read the secret "absent" in ssm: ParameterNotFound'),
    });
  });
});
