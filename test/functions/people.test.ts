import { BerthClient, NotYourJob } from "../../client/index.ts";
import { scriptBytes, withScriptText } from "../../events/job-spec.ts";
import { REQUESTS } from "../../events/requests.ts";
import { OPERATOR_SOURCE, senderOf, tenantSource } from "../../events/routing.ts";
import { KeyPair } from "../../events/sealing.ts";
import { TenantRecord } from "../../store/pool-records.ts";
import { ControlPlane } from "../support/control-plane.ts";

async function lab() {
  const plane = await ControlPlane.with();
  const grants = { users: ["*"], pools: ["*"], secretPrefixes: ["users/{user}/"] };
  for (const tenant of ["lab", "rival"])
    await plane.store.tenants.put(tenant, TenantRecord.parse({ tenant, ...grants }));
  const client = ({ tenant = "lab", user, operator = false }) => {
    const source = operator ? OPERATOR_SOURCE : tenantSource(tenant, user);
    const put = async (events) => {
      for (const { type, detail } of events)
        await plane.handlers.intake({ source, "detail-type": type, detail }, {});
      await plane.drain();
    };
    const config = { tenant, user, operator, endpoint: "in this process" };
    return new BerthClient({ config, store: plane.store, put, refresh() {}, close() {} });
  };
  return { plane, client, ada: client({ user: "ada" }), bob: client({ user: "bob" }) };
}

const job = (user, more) => ({ user, command: ["true"], ...more });

test("a source names a tenant, and perhaps one of its users", () => {
  expect(senderOf("berth.tenant.lab")).toEqual({ role: "tenant", tenant: "lab" });
  expect(senderOf("berth.tenant.lab.a.b@c")).toEqual({ role: "tenant", tenant: "lab", user: "a.b@c" });
  for (const source of [
    "berth.tenant.lab.",
    "berth.tenant..ada",
    "berth.tenant.lab.*",
    "berth.tenant.lab.a b",
  ])
    expect(senderOf(source)).toBeNull();
});

describe("a user", () => {
  test("submits only as themselves, and names only their own secrets", async () => {
    const { plane, ada } = await lab();
    const secret = (name) => ({ hold: true, secrets: { KEY: { store: "ssm", name } } });
    await expect(ada.submit(job("bob"), { id: "x" })).rejects.toThrow(NotYourJob);
    await expect(ada.submit(job("ada", secret("users/bob/key")))).rejects.toThrow("may not read the secret");
    await ada.submit(job("ada", secret("users/ada/key")), { id: "y" });
    expect([await plane.state("x"), await plane.state("y")]).toEqual([undefined, "HELD"]);
  });

  test("is refused every kind of request about a colleague's job or task", async () => {
    const { plane, ada } = await lab();
    await ada.submit(job("ada", { array: { ranges: [{ first: 0, last: 5, step: 1 }] } }), { id: "hers" });
    await plane.answer(plane.latest("hers_0"));
    const bodies = {
      "Cancel Job": { requestId: "c" },
      "Signal Job": { signal: "KILL" },
      "Change Job": { change: { name: "mine" } },
      "Call Hosts": { attempt: 1, members: [0], sealed: "", requestedAt: undefined },
      "Await Output": { attempt: 1, members: [{ member: 0, stdout: 0 }], requestedAt: undefined },
      "Read Script": { publicKey: new KeyPair().publicKey },
      "Signal Step": { attempt: 1, step: 0, signal: "KILL", requestedAt: undefined },
    };
    const types = Object.keys(REQUESTS).filter((type) => type !== "Submit Job" && REQUESTS[type].shape.jobId);
    const jobs = () => JSON.stringify(plane.table.rows().filter(({ pk }) => pk.includes("#job#")));
    const [before, commands] = [jobs(), plane.commands.length];
    for (const jobId of ["hers", "hers_0", "hers_5"]) {
      for (const type of types) {
        const detail = JSON.parse(
          JSON.stringify({
            version: 1,
            requestId: "r",
            jobId,
            ...(REQUESTS[type].shape.requestedAt && { requestedAt: 1 }),
            ...bodies[type],
          }),
        );
        await plane.handlers.intake({ source: "berth.tenant.lab.bob", "detail-type": type, detail }, {});
      }
      const operation = { kind: "commit-container", container: { jobId }, image: "copy:1" };
      await plane.request("Run Operation", { host: "a", operation }, "berth.tenant.lab.bob");
    }
    const reasons = plane.rejections().map(({ reason, denied }) => denied && reason.replace(/_\d/, ""));
    expect(reasons).toEqual(
      Array(3 * (types.length + 1)).fill("Access/permission denied: job hers belongs to ada, not bob"),
    );
    expect([jobs(), plane.commands.length]).toEqual([before, commands]);
  });

  test("cannot block an id that is still free, or cancel in another's name", async () => {
    const { plane, ada, bob } = await lab();
    await expect(bob.cancel("nightly")).rejects.toThrow("there is no job nightly");
    await ada.submit(job("ada", { hold: true }), { id: "nightly" });
    expect((await ada.cancel("nightly", { by: "bob" })).reason).toBe("cancelled by ada");
    await ada.requeue("nightly");
    expect(plane.latest("nightly").outputReader).toBe("ada");
  });
});

describe("a job's script", () => {
  const text = "#!/bin/sh\nlogin --password hunter2\n";
  const scripted = (more, script = { text }) => ({
    user: "ada",
    script: { ...script, args: ["a"] },
    ...more,
  });
  const bytes = { text: Buffer.from([0x23, 0x21, 0xff, 0x0a]).toString("base64"), encoding: "base64" };

  test.each([
    ["text", { text }],
    ["bytes", bytes],
  ])("of %s is in no item in plain, and reaches its user, their tenant and operators", async (_, script) => {
    const { plane, client, ada, bob } = await lab();
    await ada.submit(scripted({ hold: true }, script), { id: "j" });
    const status = await ada.status("j");
    for (const reader of [ada, client({}), client({ operator: true, tenant: "rival" })])
      expect((await reader.specsOf([status], { script: true }))[0].script).toEqual({
        ...script,
        args: ["a"],
      });
    expect((await ada.spec("j")).script.text).toBe(script.text);
    expect(scriptBytes((await bob.spec("j")).script).toString()).toMatch(/may read this script.*\nexit 1\n$/);
    const stored = plane.table.rows().map(({ data }) => data);
    expect(stored.filter((data) => data.includes(JSON.stringify(script.text)))).toEqual([]);
  });

  test("reaches the hosts of an array's tasks, and is read by a task's id", async () => {
    const { plane, ada } = await lab();
    await ada.submit(scripted({ array: { ranges: [{ first: 0, last: 1, step: 1 }] } }), { id: "j" });
    expect(plane.latest("j_0").spec.script).toEqual({ text, args: ["a"] });
    expect((await ada.spec("j_1")).script.text).toBe(text);
  });

  test("tells a repeated submit from a different job", async () => {
    const { ada } = await lab();
    await ada.submit(scripted(), { id: "j" });
    await ada.submit(scripted(), { id: "j" });
    await expect(ada.submit(scripted({}, { text: "#!/bin/sh\n" }), { id: "j" })).rejects.toThrow(
      "different job",
    );
  });

  test("still tells a user's batches apart", async () => {
    const { plane, ada } = await lab();
    const texts = ["train 1", "train 2", "align 1"];
    for (const text of texts)
      await ada.submit(scripted({ waitForHosts: true, resources: { cpus: 999 } }, { text }));
    const rows = plane.table.rows().filter(({ pk }) => pk.startsWith("pending#"));
    expect([rows.length, new Set(rows.map(({ data }) => JSON.parse(data).batch)).size]).toEqual([3, 2]);
  });

  test("in format 1 is in plain, and still runs and is read", async () => {
    const { plane, ada } = await lab();
    await ada.submit(scripted({ hold: true }), { id: "j" });
    const ref = { tenant: "lab", jobId: "j" };
    const { sealedScript: _, ...record } = (await plane.store.specs.get(ref)).value;
    const row = plane.store.specs.row(ref, { ...record, spec: withScriptText(record.spec, text) });
    await plane.table.write([{ ...row, format: 1 }], []);
    plane.restart();
    await ada.release("j");
    expect([plane.latest("j").spec.script.text, (await ada.spec("j")).script.text]).toEqual([text, text]);
  });

  test("that can no longer be opened fails the job's start", async () => {
    const { plane, ada } = await lab();
    await ada.submit(scripted({ hold: true }), { id: "j" });
    const other = new KeyPair();
    const sealedScript = other.seal(text, other.publicKey, "script lab.j");
    await plane.store.specs.update({ tenant: "lab", jobId: "j" }, (record) => ({ ...record, sealedScript }));
    plane.restart();
    await ada.release("j");
    expect(plane.latest("j").cannotStart).toContain("key has been replaced");
    await expect(ada.spec("j")).rejects.toThrow("key has been replaced");
  });

  test("is not sealed to a key that anyone could open", async () => {
    const { plane, ada } = await lab();
    await ada.submit(scripted(), { id: "j" });
    const detail = { version: 1, requestId: "r", jobId: "j", publicKey: "A".repeat(43) };
    await plane.handlers.intake({ source: "berth.tenant.lab.ada", "detail-type": "Read Script", detail }, {});
    expect(plane.rejections()).toMatchObject([{ field: "publicKey" }]);
  });
});

test("a role that names only the tenant acts on all of its users' jobs", async () => {
  const { plane, client, ada } = await lab();
  await ada.submit(job("ada", { hold: true }), { id: "hers" });
  expect((await client({}).cancel("hers")).state).toBe("CANCELLED");
  await client({}).submit(job("bob"), { id: "his" });
  expect(plane.latest("his").outputReader).toBeUndefined();
});

describe("an operator", () => {
  async function twoTenants() {
    const { plane, client, ada } = await lab();
    const held = { hold: true };
    const ours = await ada.submitNumbered(job("ada", held), { id: "nightly" });
    plane.time += 1000;
    const rival = client({ tenant: "rival" });
    const theirs = await rival.submitNumbered(job("eve", held), { id: "nightly" });
    plane.time += 1000;
    await rival.submit(job("eve", held), { id: "only-theirs" });
    return { plane, client, ada, ours: `${ours.number}`, theirs: `${theirs.number}` };
  }
  const named = (jobs) => jobs.map(({ tenant, id }) => `${tenant} ${id}`);

  test("lists every tenant's jobs, the newest first, and nobody else does", async () => {
    const { client, ada, theirs } = await twoTenants();
    const operator = client({ operator: true });
    const all = await operator.jobs({ allTenants: true });
    expect(named(all)).toEqual(["rival only-theirs", "rival nightly", "lab nightly"]);
    expect((await operator.specsOf(all)).map(({ user }) => user)).toEqual(["eve", "eve", "ada"]);
    expect(named(await operator.jobs({ allTenants: true, limit: 1 }))).toEqual(["rival only-theirs"]);
    for (const other of [ada, operator.forTenant("lab")]) {
      expect(named(await other.jobs({ allTenants: true }))).toEqual(["lab nightly"]);
      await expect(other.status(theirs)).rejects.toThrow("has no job");
    }
    expect(() => ada.forTenant("rival")).toThrow("only an operator");
  });

  test("reaches the job that has a number, though another tenant's has the same id", async () => {
    const { plane, client, ours, theirs } = await twoTenants();
    const operator = client({ operator: true });
    expect(named(await operator.statuses([theirs, ours]))).toEqual(["rival nightly", "lab nightly"]);
    await operator.change(theirs, { name: "renamed" });
    expect(await operator.cancel(theirs)).toMatchObject({ name: "renamed", state: "CANCELLED" });
    expect(await plane.status("nightly")).toMatchObject({ name: "true", state: "HELD" });
  });

  test("locates an id in its own tenant first, and is told if two others have it", async () => {
    const { client } = await twoTenants();
    const found = await client({ operator: true }).locate(["nightly", "only-theirs", "nowhere"]);
    expect(found.map(({ config }) => config.tenant)).toEqual(["lab", "rival", "lab"]);
    await expect(client({ operator: true, tenant: "third" }).locate(["nightly"])).rejects.toThrow(
      "tenants lab, rival each have a job nightly",
    );
  });
});

test("only an operator releases an operator's hold, unless it was made as a user's", async () => {
  const { plane, client, ada } = await lab();
  const operator = client({ operator: true });
  await ada.submit(job("ada", { hold: true, beginAt: plane.time + 60_000 }), { id: "j" });
  await operator.hold("j");
  await ada.hold("j");
  await expect(ada.release("j")).rejects.toThrow("only an operator can release it");
  expect(await plane.status("j")).toMatchObject({ state: "HELD", reasonCode: "JobHeldAdmin" });
  await operator.release("j");
  await operator.hold("j", { userMayRelease: true });
  await ada.release("j");
  expect(await plane.state("j")).toBe("PENDING");
});
