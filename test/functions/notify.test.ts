import { BerthClient } from "../../client/client.ts";
import { SCHEDULER_SOURCE } from "../../events/routing.ts";
import { sendJobMail } from "../../functions/notify/mail.ts";
import { LIMITS } from "../../shared/limits.ts";
import { FEED_KEEP_MS, FEED_LEASE_MS, feedPartition } from "../../store/feed-records.ts";
import { ControlPlane } from "../support/control-plane.ts";

let plane;
beforeEach(async () => {
  plane = await ControlPlane.with({ hosts: { a: { cpus: 4 } } });
  plane.notices = [];
});
afterEach(() => expect(plane.errors).toEqual([]));

describe("following the bus", () => {
  const follow = (source, more) => plane.send("Follow Events", { requestId: "r", ...more }, source);
  const rowsOf = (tenant) => plane.store.feedEvents.within([feedPartition(tenant)]);
  const seenBy = async (tenant) =>
    new Set((await rowsOf(tenant)).map(({ value: { detail } }) => detail.id ?? detail.host));

  /** Does what the bus's rule does. */
  async function deliver() {
    for (const { type, ...detail } of plane.notices.splice(0))
      if (plane.isFeeding)
        await plane.handlers.intake({ source: SCHEDULER_SOURCE, "detail-type": type, detail }, {});
  }

  async function bothSubmit(suffix) {
    await plane.submit(`ours${suffix}`);
    const theirs = { jobId: `theirs${suffix}`, spec: { user: "rival", command: ["true"] } };
    await plane.request("Submit Job", theirs, "berth.tenant.rival");
    await deliver();
  }

  test("a tenant gets its own events and the hosts', an operator all, and one who does not follow none", async () => {
    await follow();
    await follow("berth.operator");
    await plane.operate("Drain Host", { host: "a" });
    await bothSubmit("");
    expect(await seenBy("lab")).toEqual(new Set(["ours", "a"]));
    expect(await seenBy(null)).toEqual(new Set(["ours", "theirs", "a"]));
    expect(await seenBy("rival")).toEqual(new Set());
  });

  test("a change that is announced twice is yielded once", async () => {
    const put = async ([{ type, detail }]) => {
      await plane.request(type, detail);
      await plane.submit("j", { hold: true });
      await plane.request("Cancel Job", { jobId: "j" });
      plane.notices.unshift(plane.notices.find(({ state }) => state === "HELD"));
      await deliver();
    };
    const client = new BerthClient({ store: plane.store, config: { tenant: "lab", endpoint: "here" }, put });
    const events = client.events({ types: ["Job State Changed"] });
    const [first, second] = [await events.next(), await events.next()];
    expect([first, second].map(({ value }) => value.detail.state)).toEqual(["HELD", "CANCELLED"]);
  });

  test("a tenant cannot follow in another's name", async () => {
    await follow("berth.tenant.lab", { tenant: "rival" });
    expect(plane.rejections()).toMatchObject([{ reason: "tenant lab may not act for rival" }]);
    expect(plane.isFeeding).toBe(false);
    const client = new BerthClient({ store: plane.store, config: { tenant: "lab" } });
    await expect(client.events({ tenant: "rival" }).next()).rejects.toThrow(
      "only an operator may follow rival",
    );
  });

  test("old events go while a follower stays, and a follower that vanishes leaves nothing behind", async () => {
    await follow();
    await bothSubmit(1);
    plane.time += FEED_KEEP_MS + 1;
    await follow();
    await bothSubmit(2);
    expect(await seenBy("lab")).toEqual(new Set(["ours2"]));
    plane.time += FEED_LEASE_MS;
    await bothSubmit(3);
    expect([plane.isFeeding, await rowsOf("lab")]).toEqual([false, []]);
  });

  test("a follower that comes just as the rule is being switched off is still fed", async () => {
    await follow("berth.operator");
    plane.time += FEED_LEASE_MS;
    plane.before = async (call, isOn) => {
      if (call !== "switchRule" || isOn) return;
      plane.before = async () => {};
      await follow();
    };
    await bothSubmit(1);
    await bothSubmit(2);
    expect(await seenBy("lab")).toContain("ours2");
  });
});

describe("mail and webhooks", () => {
  beforeEach(() => {
    const webhooks = [
      { name: "chat", tenants: ["lab"] },
      { name: "theirs", tenants: ["rival"] },
    ];
    plane.services.notify = { mailDomains: ["example.edu", "example.org"], webhooks };
    plane.restart();
  });

  const told = (channel) => [
    ...new Set(plane.notices.flatMap(({ id, state, notify }) => (notify?.[channel] ? `${id} ${state}` : []))),
  ];
  const notifyOf = async (jobId) => (await plane.store.jobs.get({ tenant: "lab", jobId })).value.notify;

  test.each([
    [["BEGIN"], ["j RUNNING"]],
    [["REQUEUE"], ["j PENDING"]],
    [["END"], ["j TIMEOUT"]],
    [["FAIL"], ["j TIMEOUT"]],
    [["TIME_LIMIT"], ["j TIMEOUT"]],
  ])("%j, in a job that is held, suspended, requeued and then times out", async (mailTypes, expected) => {
    await plane.submit("j", { mailTypes, hold: true });
    for (const type of ["Release Job", "Suspend Job", "Resume Job"]) {
      await plane.request(type, { jobId: "j" });
      await plane.answer(plane.latest("j"));
    }
    await plane.request("Requeue Job", { jobId: "j" });
    await plane.end(plane.latest("j"), { cause: "stopped", exitCode: 143 });
    await plane.end(plane.latest("j"), { cause: "timeout", exitCode: 143 });
    expect(told("mailTo")).toEqual(expected);
    const changes = new Set(plane.notices.flatMap(({ notify, sequence }) => (notify ? sequence : [])));
    expect(changes.size).toBe(mailTypes[0] === "BEGIN" ? 2 : 1);
  });

  test("an array is told of as a whole unless it asks for its tasks, and a success is no failure", async () => {
    const array = { ranges: [{ first: 1, last: 2, step: 1 }] };
    await plane.submit("whole", { array, mailTypes: ["END"], webhook: "chat" });
    await plane.submit("each", { array, mailTypes: ["FAIL", "ARRAY_TASKS"], webhook: "chat" });
    for (const id of ["whole_1", "whole_2", "each_1"]) await plane.end(plane.latest(id));
    await plane.end(plane.latest("each_2"), { exitCode: 1 });
    expect(told("mailTo")).toEqual(["whole COMPLETED", "each_2 FAILED", "each FAILED"]);
    expect(told("webhook")).toEqual(["whole COMPLETED", "each FAILED"]);
  });

  test.each([
    [undefined, ["lab@example.edu"], []],
    ["ada, bo@Example.ORG", ["ada@example.edu", "bo@example.org"], []],
    ["ada@example.com,bo", ["bo@example.edu"], [/"ada@example.com", since .* only addresses at example.edu/]],
    ["ada@example.edu.example.com", undefined, [/only addresses at/]],
    ["ada%example.com@example.edu", undefined, [/not an address/]],
    ["ada@example.com@example.edu", undefined, [/not an address/]],
    ["<address>", undefined, [/not an address/]],
    ["a,b,c,d,e,f", [..."abcde"].map((name) => `${name}@example.edu`), [/only to the first 5/]],
  ])("mail for %s goes to %j", async (mailUser, mailTo, warnings) => {
    await plane.submit("j", { mailTypes: ["END"], mailUser });
    expect(await plane.state("j")).toBe("STARTING");
    expect(await notifyOf("j")).toEqual({
      ...{ mailTypes: ["END"], mailTo },
      warnings: warnings.map((pattern) => expect.stringMatching(pattern)),
    });
  });

  test("a job can call neither another tenant's webhook nor a URL", async () => {
    await plane.submit("j", { webhook: "theirs" });
    await plane.end(plane.latest("j"));
    expect(told("webhook")).toEqual([]);
    expect((await notifyOf("j")).warnings).toEqual([expect.stringContaining("tenant lab has only chat")]);
    await plane.submit("k", { webhook: "https://example.org/" });
    expect(plane.rejections()).toMatchObject([{ field: "spec.webhook" }]);
  });

  test("a change is mailed once, again only after a failure, and within the hour's limit", async () => {
    await plane.submit("j", { name: "a\nBcc: b", mailTypes: ["FAIL"] });
    await plane.end(plane.latest("j"), { exitCode: 3 });
    const { type: _, ...detail } = plane.notices.find(({ notify }) => notify);
    const sent = [];
    const send = (more, deliver = async (mail) => sent.push(mail)) =>
      sendJobMail(
        { ...plane.services, store: plane.store, cluster: "berth", send: deliver },
        { detail: { ...detail, ...more } },
      );
    await expect(send({}, () => Promise.reject(new Error("throttled")))).rejects.toThrow("throttled");
    await Promise.all([send(), send()]);
    expect(sent).toEqual([
      {
        to: ["lab@example.edu"],
        subject: "[berth] Job 1 (a\\nBcc: b) ended FAILED, exit 3",
        text: expect.stringMatching(/^hosts +a$.*berth status j\n$/ms),
      },
    ]);
    for (let more = 0; more < LIMITS.mailsPerHour + 5; more++) await send({ id: `j${more}` });
    expect(sent).toHaveLength(LIMITS.mailsPerHour);
    expect(sent.at(-1).text).toContain("which is the limit");
    await send({ id: "colleague", user: "bo" });
    plane.time += 3_600_000;
    await send({ id: "later" });
    expect(sent).toHaveLength(LIMITS.mailsPerHour + 2);
  });
});
