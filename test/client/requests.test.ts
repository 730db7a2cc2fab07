import { BerthClient, NoAnswer, RequestRejected } from "../../client/index.ts";
import { JobSpec } from "../../events/job-spec.ts";

const job = { user: "ana", command: ["true"] };

/** A cluster with faults that a real one shows too seldom to test. `answer` is given each event's detail. */
function clientOf({ answer = () => {}, operator = false, ...store }) {
  const rows = { jobs: undefined, specs: undefined, rejections: undefined };
  const sent = [];
  const kinds = Object.keys(rows).map((kind) => [
    kind,
    { get: async () => rows[kind] && { value: rows[kind] } },
  ]);
  const client = new BerthClient({
    config: { tenant: "lab", operator, bus: "berth" },
    store: { ...Object.fromEntries(kinds), ...store },
    refresh() {},
    async put(events) {
      sent.push(...events.map(({ detail }) => detail));
      Object.assign(rows, answer(sent.at(-1)));
    },
  });
  return { client, sent };
}

test("a bus that takes an event and drops it has not accepted the job", async () => {
  const error = await clientOf({})
    .client.submit(job, { id: "mine", timeoutMs: 30 })
    .catch((thrown) => thrown);
  expect(error).toBeInstanceOf(NoAnswer);
  expect(error.message).toMatch(/Submit again with id mine/);
});

test("a rejection is thrown with its field", async () => {
  const { client } = clientOf({
    answer: () => ({ rejections: { field: "spec.user", reason: "is not allowed" } }),
  });
  await expect(client.submit(job)).rejects.toMatchObject({ name: "RequestRejected", field: "spec.user" });
});

test("an id that is taken is accepted only for the same job", async () => {
  const { client } = clientOf({
    answer: () => ({ jobs: { submitId: "earlier" }, specs: { spec: JobSpec.parse(job) } }),
  });
  expect(await client.submit(job, { id: "a" })).toBe("a");
  await expect(client.submit({ ...job, hold: true }, { id: "a" })).rejects.toThrow(RequestRejected);
});

test("a job that is not valid is never sent", async () => {
  const { client, sent } = clientOf({});
  await expect(client.submit({ ...job, resources: { cpus: -1 } })).rejects.toThrow(/resources.cpus/);
  expect(sent).toEqual([]);
});

test("only an operator names the tenant", async () => {
  const tenantSent = async (operator) => {
    const { client, sent } = clientOf({
      operator,
      answer: ({ requestId }) => ({ jobs: { submitId: requestId } }),
    });
    await client.submit(job);
    return sent[0].tenant;
  };
  expect([await tenantSent(false), await tenantSent(true)]).toEqual([undefined, "lab"]);
});

test("hosts are listed without their holds where ledgers may not be read", async () => {
  const record = { host: "h", pool: "p", agent: {}, drain: null, silence: null, removedAt: null };
  const { client } = clientOf({
    hosts: { within: async () => [{ value: record }] },
    profiles: { getMany: async () => [] },
    heartbeats: { getMany: async () => [{ value: { at: 5, jobs: 3 } }] },
    ledgers: {
      getMany: () => Promise.reject(Object.assign(new Error("no"), { name: "AccessDeniedException" })),
    },
  });
  expect(await client.hosts()).toMatchObject([{ host: "h", state: "READY", holds: null, jobs: 3 }]);
});
