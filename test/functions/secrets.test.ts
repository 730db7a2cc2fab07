import { BerthClient } from "../../client/index.ts";
import { KeyPair, sealedFor } from "../../events/sealing.ts";
import { ALL_FEATURES } from "../../shared/agent-features.ts";
import { LIMITS } from "../../shared/limits.ts";
import { ControlPlane, profileOf } from "../support/control-plane.ts";

const keys = { a: new KeyPair("a"), b: new KeyPair("b") };
const env = { SSHPASS: "open-sesame", MODE: "fast" };
const job = { user: "lab", command: ["true"] };
const secrets = { TOKEN: { store: "ssm", name: "lab/token" } };

const agent = (name, cpus = 2) => ({
  publicKey: keys[name].publicKey,
  offer: { ...profileOf({ cpus }).offer, features: ALL_FEATURES },
});
const opened = ({ host, ref, sealedEnv }) => keys[host].open(sealedEnv, sealedFor.member(ref));
const failing = (name) => Object.assign(new Error("the store said no"), { name });

/** A plane, and the real client with its requests going straight to intake. */
async function cluster(hosts = { a: agent("a") }) {
  const plane = await ControlPlane.with({ hosts });
  plane.secrets.set("lab/token", "correct-horse");
  const sent = [];
  const client = new BerthClient({
    config: { tenant: "lab", bus: "berth" },
    store: plane.store,
    refresh() {},
    async put(events) {
      sent.push(...events);
      for (const { type, detail } of events) {
        await plane.handlers.intake({ source: "berth.tenant.lab", "detail-type": type, detail }, {});
      }
      await plane.drain();
    },
  });
  const everything = () => JSON.stringify([sent, plane.table.rows(), plane.commands, plane.notices]);
  return { plane, client, sent, everything };
}

describe("a job's variables", () => {
  test("are in no event, item or command, and only its host can open them", async () => {
    const { plane, client, sent, everything } = await cluster();
    await client.submit({ ...job, env, secrets }, { id: "j", inherited: ["SSHPASS"] });
    const command = plane.latest("j");
    expect(opened(command)).toEqual({ ...env, TOKEN: "correct-horse" });
    expect(() => opened({ ...command, host: "b" })).toThrow("another key");
    expect(everything()).not.toMatch(/open-sesame|fast|correct-horse|SSHPASS/);
    expect((await client.spec("j")).env).toEqual({ MODE: "***" });

    await client.submit({ ...job, env });
    expect(sent.map(({ type }) => type)).toEqual(["Publish Key", "Submit Job", "Submit Job"]);
  });

  test("are sealed by intake if a request brings them in plain, and reach each task of an array", async () => {
    const { plane, everything } = await cluster();
    await plane.submit("j", { env, array: { ranges: [{ first: 1, last: 2 }] } });
    expect(["j_1", "j_2"].map((id) => opened(plane.latest(id)))).toEqual([env, env]);
    expect(everything()).not.toContain("open-sesame");
  });

  test("that were stored in plain still reach the host sealed, and are not shown", async () => {
    const { plane, client } = await cluster();
    await plane.submit("j", { hold: true });
    const { spec, grant } = (await plane.store.specs.get({ tenant: "lab", jobId: "j" })).value;
    await plane.store.specs.put({ tenant: "lab", jobId: "j" }, { spec: { ...spec, env }, grant });
    plane.restart();
    await plane.request("Release Job", { jobId: "j" });
    expect([plane.latest("j").spec.env, opened(plane.latest("j"))]).toEqual([{}, env]);
    expect((await client.spec("j")).env).toEqual({ SSHPASS: "***", MODE: "***" });
    const again = (more) =>
      client.submit({ ...spec, env: { ...env, ...more } }, { id: "j", inherited: ["SSHPASS"] });
    expect(await again({ SSHPASS: "another" })).toBe("j");
    await expect(again({ MODE: "slow" })).rejects.toThrow("different job");
  });

  test("go in plain to an agent with no key, until it announces one", async () => {
    const { plane } = await cluster({ a: {} });
    await plane.submit("old", { env });
    expect(plane.latest("old").spec.env).toEqual(env);
    await plane.hello("a", { ...agent("a"), revision: 2 });
    await plane.submit("new", { env });
    expect([plane.latest("new").spec.env, opened(plane.latest("new"))]).toEqual([{}, env]);
  });

  test("do not go to an agent that took the host's name after the job was placed", async () => {
    const { plane } = await cluster();
    await plane.submit("j", { env });
    plane.restart();
    await plane.hello("a", { ...agent("b"), incarnation: "second" });
    await plane.drain();
    expect(plane.latest("j")).toMatchObject({ seq: 2, sealedEnv: "" });
  });

  test("cannot be copied from the bus or the table into another job", async () => {
    const { plane, client, sent } = await cluster();
    await client.submit({ ...job, env }, { id: "j" });
    const { sealedEnv } = sent.at(-1).detail;
    const stored = (await plane.store.specs.get({ tenant: "lab", jobId: "j" })).value.sealedEnv;
    const rivals = { jobId: "j", spec: { ...job, user: "rival" }, sealedEnv };
    await plane.request("Submit Job", rivals, "berth.tenant.rival");
    await plane.request("Submit Job", { jobId: "k", spec: job, sealedEnv });
    await plane.request("Submit Job", { jobId: "j", spec: job, sealedEnv: stored });
    expect(plane.rejections().map(({ field }) => field)).toEqual(["sealedEnv", "sealedEnv", "sealedEnv"]);
    expect(plane.started()).toEqual(["j"]);
  });

  test("make a repeat a different job only if they were given by name", async () => {
    const { plane, client } = await cluster();
    const submit = (variables) =>
      client.submit({ ...job, env: variables }, { id: "j", inherited: ["SSHPASS"] });
    await submit(env);
    expect(await submit({ ...env, SSHPASS: "another shell" })).toBe("j");
    await expect(submit({ ...env, MODE: "slow" })).rejects.toThrow("different job");
    await expect(submit({})).rejects.toThrow("different job");
    expect(plane.commands.filter(({ type }) => type === "run")).toHaveLength(1);
  });

  test("that are slow to be compared do not make the client repeat that the id is used", async () => {
    const { plane, client } = await cluster();
    await client.submit({ ...job, env }, { id: "j" });
    const { repeatedSubmits } = plane.store;
    const read = repeatedSubmits.get.bind(repeatedSubmits);
    let reads = 0;
    repeatedSubmits.get = async (ref) => (++reads < 3 ? undefined : read(ref));
    const told = [];
    await client.submit({ ...job, env }, { id: "j", onUsedId: ({ id }) => told.push(id) });
    expect([reads, told]).toEqual([3, ["j"]]);
  });

  test.each([
    ["a value with a NUL", { env: { A: "open-sesame\0" }, inherited: [] }, /valid variables/],
    [
      "more than a job may hold",
      { env: { A: "x".repeat(LIMITS.jobBytes) }, inherited: [] },
      /limit is 245760/,
    ],
    ["20 MB that compress well", "x".repeat(20e6), /too large/],
  ])("are refused if they open to %s", async (_, content, reason) => {
    const { plane, everything } = await cluster();
    const { publicKey } = new KeyPair(plane.clusterKeySeed);
    const sealedEnv = keys.b.seal(content, publicKey, sealedFor.request({ tenant: "lab", jobId: "j" }));
    await plane.request("Submit Job", { jobId: "j", spec: job, sealedEnv });
    expect(plane.rejections()).toMatchObject([{ reason: expect.stringMatching(reason) }]);
    expect(everything()).not.toContain("open-sesame");
  });

  test("are lost with the cluster's key: the job says so, and clients find the new key", async () => {
    const { plane, client } = await cluster();
    await client.submit({ ...job, env, hold: true }, { id: "j" });
    plane.clusterKeySeed = "another seed";
    plane.restart();
    await plane.request("Release Job", { jobId: "j" });
    expect(plane.latest("j").cannotStart).toMatch(/key has been replaced/);
    await expect(client.submit({ ...job, env }, { id: "k" })).rejects.toThrow("submit the job again");
    await client.submit({ ...job, env }, { id: "k" });
    expect(opened(plane.latest("k"))).toEqual(env);
  });
});

describe("a secret", () => {
  test("is fetched once for many tasks, and again for a job submitted later", async () => {
    const { plane } = await cluster({ a: agent("a", 200) });
    let reads = 0;
    plane.before = (service) => {
      reads += service === "readSecret";
    };
    await plane.submit("j", { secrets, array: { ranges: [{ first: 1, last: 200 }] } });
    expect([plane.started().length, reads]).toEqual([200, 1]);
    plane.secrets.set("lab/token", "changed");
    await plane.end(plane.latest("j_1"));
    await plane.submit("later", { secrets });
    expect(opened(plane.latest("later"))).toEqual({ TOKEN: "changed" });
  });

  test.each(["readSecret", "clusterKeySeed"])(
    "waits out a throttled %s, on its first attempt",
    async (call) => {
      const { plane } = await cluster();
      plane.before = (service) => {
        if (service === call) throw failing("ThrottlingException");
      };
      await plane.submit("j", { secrets });
      await plane.submit("plain");
      expect(plane.started()).toEqual(["plain"]);
      plane.before = () => {};
      await plane.pass(2);
      expect([plane.latest("j").ref.attempt, opened(plane.latest("j"))]).toEqual([
        1,
        { TOKEN: "correct-horse" },
      ]);
    },
  );

  test.each([
    [undefined, /cannot read the secret "lab\/token" in ssm: ResourceNotFoundException/],
    [failing("AccessDeniedException"), /AccessDeniedException: the store said no/],
    ["a\0b", /is binary/],
    ['{"berthClusterKey":"abc"}', /private key/],
    ["x".repeat(LIMITS.secretBytes), /more than 256/],
  ])("that cannot be given stops the start, with the cause (%#)", async (value, cause) => {
    const { plane } = await cluster();
    if (typeof value === "string") plane.secrets.set("lab/token", value);
    else plane.secrets.clear();
    plane.before = (service) => {
      if (service === "readSecret" && value instanceof Error) throw value;
    };
    await plane.submit("j", { secrets });
    expect(plane.latest("j").cannotStart).toMatch(cause);
    expect(plane.latest("j").sealedEnv).toBeUndefined();
  });

  test("that is deleted does not keep its running job from being suspended", async () => {
    const { plane } = await cluster();
    await plane.submit("j", { secrets });
    await plane.answer(plane.latest("j"));
    plane.secrets.clear();
    plane.restart();
    await plane.request("Suspend Job", { jobId: "j" });
    expect(plane.latest("j")).toMatchObject({ suspended: true, sealedEnv: "" });
    expect(plane.latest("j").cannotStart).toBeUndefined();
  });

  test("keeps its job off an agent that would fetch it itself", async () => {
    const { plane } = await cluster({ old: {} });
    await plane.submit("j", { secrets });
    expect(await plane.status("j")).toMatchObject({
      state: "PENDING",
      reason: expect.stringMatching(/secrets/),
    });
  });
});
