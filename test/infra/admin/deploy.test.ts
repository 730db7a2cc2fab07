import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PutParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
import { execa } from "execa";
import { deploy } from "../../../infra/admin/deploy.ts";
import { blockWith, runModule } from "../../support/cloud/guides.ts";
import { resolveTemplate } from "../../support/cloud/template.ts";
import { berthProgram } from "../../support/cluster.ts";
import { motoMissing, startMoto } from "../../support/moto.ts";
import { describeUnless } from "../../support/requires.ts";

const SLOW_MS = 300_000;
const folder = mkdtempSync(join(tmpdir(), "berth deploy's "));
const berth = (...args) =>
  execa(process.execPath, [berthProgram, ...args], {
    reject: false,
    env: { BERTH_HOME: join(folder, "home") },
  });
const read = (path) => resolveTemplate(JSON.parse(readFileSync(path, "utf8")));
let synthesised;

beforeAll(async () => {
  const flags = ["--name", "lab", "--bus", "company", "--secret-prefixes", "hpc/,/keys/"];
  const { stdout, stderr, exitCode } = await berth("deploy", "--synth", join(folder, "out"), ...flags);
  if (exitCode !== 0) throw new Error(stderr);
  synthesised = read(stdout);
}, SLOW_MS);
afterAll(() => rmSync(folder, { recursive: true, force: true }));

test("--synth runs the CDK's CLI offline, with the flags' settings", () => {
  expect(synthesised.deployment()).toMatchObject({
    connection: { name: "lab", bus: "company" },
    settings: { secretPrefixes: ["hpc/", "/keys/"] },
  });
  expect(JSON.stringify(synthesised.roleStatements("pass"))).toMatch(/secret:hpc\/\*.*parameter\/keys\/\*/);
  expect(JSON.stringify(synthesised.policyStatements("host"))).not.toMatch(/hpc|keys/);
  expect(existsSync(join(folder, "home"))).toBe(false);
});

test.each([
  [["deploy", "--name", "My_Cluster"], /--name "My_Cluster": must be/],
  [["deploy", "--secret-prefixes", "*"], /--secret-prefixes "\*"/],
  [["deploy", "--region", "Virginia"], /not an AWS region/],
  [["connect"], /--tenant NAME, or --operator/],
])("berth %j is refused", async (args, message) => {
  expect(await berth(...args)).toMatchObject({ exitCode: 2, stderr: expect.stringMatching(message) });
});

test.each([
  ["operators/deploy", "grantSubmit", "berth.tenant.physics"],
  ["users/subscribe-to-events", "onJobEvent", "OUT_OF_MEMORY"],
])(
  "the CDK example in %s synthesises from the built package",
  async (page, text, wanted) => {
    await runModule(blockWith(page, text), {
      env: { CDK_OUTDIR: join(folder, page), CDK_VALIDATION: "false" },
    });
    expect(readFileSync(join(folder, page, "Batch.template.json"), "utf8")).toContain(wanted);
  },
  SLOW_MS,
);

describeUnless(motoMissing)("deploying, with a stand-in for the CDK's CLI", () => {
  const options = { region: "us-east-1", bootstrap: false, yes: false };
  let moto;
  let calls;
  const put = (Name, value) =>
    new SSMClient(moto.connection).send(
      new PutParameterCommand({ Name, Value: JSON.stringify(value), Type: "String", Overwrite: true }),
    );
  const cdk = async (args, { settings }) => {
    calls.push(args.join(" "));
    if (args[0] === "bootstrap") await put("/cdk-bootstrap/hnb659fds/version", 30);
    else await put(`/berth-clusters/${settings.name}`, { ...synthesised.deployment(), settings });
  };

  beforeAll(async () => {
    moto = await startMoto();
    process.env.AWS_ENDPOINT_URL = moto.endpoint;
  }, SLOW_MS);
  beforeEach(() => {
    calls = [];
  });
  afterAll(() => moto.stop());

  test("an empty account is bootstrapped only when asked", async () => {
    await expect(deploy({ name: "lab" }, options, cdk)).rejects.toThrow("add --bootstrap");
    await deploy({ name: "lab", bus: "company" }, { ...options, bootstrap: true }, cdk);
    expect(calls).toEqual(["bootstrap", "deploy --require-approval broadening"]);
  });

  test("an upgrade keeps the settings that it is not given", async () => {
    const given = { name: "lab", bus: undefined, secretPrefixes: ["a/"] };
    const { settings } = await deploy(given, { ...options, bootstrap: true, yes: true }, cdk);
    expect(settings).toEqual({ name: "lab", bus: "company", secretPrefixes: ["a/"] });
    expect(calls).toEqual(["deploy --require-approval never"]);
  });

  test("a cluster in its owner's own app is left alone", async () => {
    await put("/berth-clusters/theirs", { ...synthesised.deployment(), settings: null });
    await expect(deploy({ name: "theirs" }, options, cdk)).rejects.toThrow("another CDK app");
    expect(calls).toEqual([]);
  });

  test("connecting to a cluster that is not there says where it looked", async () => {
    const { exitCode, stderr } = await berth("connect", "nowhere", "--operator");
    expect([exitCode, stderr]).toEqual([2, expect.stringContaining('no cluster "nowhere" in us-east-1')]);
  });
});
