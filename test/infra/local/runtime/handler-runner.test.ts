import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { QUEUES } from "../../../../infra/local/names.ts";
import { EventSpool } from "../../../../infra/local/runtime/event-spool.ts";
import { HandlerRunner } from "../../../../infra/local/runtime/handler-runner.ts";
import { Queues } from "../../../../infra/local/services/queues.ts";
import { eventually } from "../../../support/cluster.ts";

let folder;
let running = [];

function wire(handlers) {
  const nothing = async () => {};
  const queues = new Queues(1, join(folder, "queues.json"));
  const runner = new HandlerRunner({
    handlers: { intake: nothing, pass: nothing, reports: nothing, tick: nothing, ...handlers },
    queues,
    spool: new EventSpool(join(folder, "inbox")),
    durable: nothing,
    deadLetterFile: join(folder, "dead"),
    tickMs: 10,
    quietTickMs: 30,
    retryAfterMs: [1, 1],
    log: { info() {}, warn() {}, error() {} },
  });
  runner.start();
  running.push(runner);
  return { runner, queues };
}

function event(id, source = "berth.tenant.a") {
  return {
    version: "0",
    id,
    "detail-type": "Submit Job",
    source,
    account: "",
    time: "",
    region: "",
    resources: [],
    detail: {},
  };
}

function messages(bodies, group) {
  return bodies.map((body) => ({
    Id: body,
    MessageBody: body,
    MessageGroupId: group,
    MessageDeduplicationId: body,
  }));
}

const failing = (records) => ({
  batchItemFailures: records.map(({ messageId }) => ({ itemIdentifier: messageId })),
});
const deadLetters = () =>
  readFileSync(join(folder, "dead"), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), "berth-wiring-"));
});

afterEach(async () => {
  await Promise.all(running.map((runner) => runner.stop(0)));
  running = [];
  rmSync(folder, { recursive: true });
});

test("intake gets requests alone, again after a failure, and at last they are set aside", async () => {
  const seen = [];
  const { runner } = wire({
    async intake({ id }) {
      seen.push(id);
      if (id === "poison" || seen.filter((each) => each === id).length === 1) throw new Error("no");
    },
  });
  for (const each of [event("flaky"), event("poison"), event("notice", "berth.scheduler")])
    runner.route(each);
  await eventually("the dead letter", () => runner.idle);
  expect(seen.sort()).toEqual(["flaky", "flaky", "poison", "poison", "poison"]);
  expect(deadLetters()).toMatchObject([{ route: "Requests", message: { id: "poison" } }]);
  expect(readdirSync(join(folder, "inbox"))).toEqual([]);
});

test("an event that one process acknowledged and never handled reaches the next", async () => {
  await wire({ intake: () => new Promise(() => {}) }).runner.route(event("kept"));
  writeFileSync(join(folder, "inbox/cut-short.json"), '{"version":');
  const seen = [];
  const { runner } = wire({ intake: async ({ id }) => seen.push(id) });
  await eventually("the event", () => runner.idle);
  expect(seen).toEqual(["kept"]);
});

test("a slow event is on the disk when it is acknowledged, and is removed once it is handled", async () => {
  let finish;
  const { runner } = wire({ intake: () => new Promise((resolve) => (finish = resolve)) });
  await runner.route(event("slow"));
  expect(readdirSync(join(folder, "inbox"))).toEqual([expect.stringContaining("slow")]);
  finish();
  await eventually("its end", () => runner.idle);
  expect(readdirSync(join(folder, "inbox"))).toEqual([]);
});

test("of a batch of reports, only those that failed come again, with their sender", async () => {
  const batches = [];
  const { queues, runner } = wire({
    async reports({ Records }) {
      batches.push(
        Records.map(
          ({ body, attributes }) => `${body} ${attributes.SenderId} ${attributes.ApproximateReceiveCount}`,
        ),
      );
      return failing(batches.length === 1 ? [Records[1]] : []);
    },
  });
  queues.send(QUEUES.reports, "host.a", messages(["x", "y", "z"]));
  await eventually("the retry", () => batches.length > 1 && runner.idle);
  expect(batches).toEqual([["x host.a 1", "y host.a 1", "z host.a 1"], ["y host.a 2"]]);
  expect(existsSync(join(folder, "dead"))).toBe(false);
});

test("facts come in order, one batch at a time for a pool, and poison takes none with it", async () => {
  const handled = [];
  const busy = new Set();
  const overlaps = [];
  const { queues } = wire({
    async pass({ Records }) {
      const pool = Records[0].attributes.MessageGroupId;
      if (busy.has(pool)) overlaps.push(pool);
      busy.add(pool);
      await new Promise((resolve) => setTimeout(resolve, 5));
      busy.delete(pool);
      const poison = Records.findIndex(({ body }) => body === "poison");
      const done = poison < 0 ? Records : Records.slice(0, poison);
      handled.push(...done.map(({ body }) => body));
      return failing(Records.slice(done.length));
    },
  });
  const many = Array.from({ length: 10 }, (_, index) => `a${index}`);
  queues.send(QUEUES.facts, "operator", messages(["first", "poison"], "a"));
  queues.send(QUEUES.facts, "operator", messages(many, "a"));
  queues.send(QUEUES.facts, "operator", messages(["b"], "b"));
  await eventually("every fact", () => handled.length === 12);
  expect(handled.filter((body) => body !== "b")).toEqual(["first", ...many]);
  expect(overlaps).toEqual([]);
  expect(deadLetters()).toMatchObject([{ route: "Facts", message: { Body: "poison" } }]);
});

test("the tick goes on after it fails", async () => {
  let ticks = 0;
  wire({ tick: () => Promise.reject(new Error(`tick ${++ticks}`)) });
  await eventually("three ticks", () => ticks >= 3);
  expect(existsSync(join(folder, "dead"))).toBe(false);
});
