// What AWS does and emulators do not: partial batches and empty pages.

import { putEvents } from "../../../events/put-events.ts";
import { SqsQueues } from "../../../functions/aws/sqs-queues.ts";
import { DynamoTable } from "../../../store/dynamo-table.ts";

function scripted(answer) {
  const calls = [];
  return { calls, send: async ({ input }) => answer(input, calls.push(input)) };
}
const item = (sk) => ({
  pk: { S: "p" },
  sk: { S: sk },
  format: { N: "1" },
  rev: { N: "1" },
  data: { S: "{}" },
});
const keys = ["a", "b", "c"].map((sk) => ({ pk: "p", sk }));

test("unprocessed keys are read again", async () => {
  const client = scripted(({ RequestItems: { t } }) => ({
    Responses: { t: [item(t.Keys[0].sk.S)] },
    UnprocessedKeys: { t: { Keys: t.Keys.slice(1) } },
  }));
  expect((await new DynamoTable(client, "t").getMany(keys)).map(({ sk }) => sk)).toEqual(["a", "b", "c"]);
  expect(client.calls.every(({ RequestItems }) => RequestItems.t.ConsistentRead)).toBe(true);
});

test("unprocessed writes are sent again, and endless throttling is an error", async () => {
  const client = scripted(({ RequestItems: { t } }) => ({ UnprocessedItems: { t: t.slice(1) } }));
  await new DynamoTable(client, "t").write([], keys);
  expect(client.calls.map(({ RequestItems }) => RequestItems.t[0].DeleteRequest.Key.sk.S)).toEqual([
    "a",
    "b",
    "c",
  ]);
  const stuck = scripted(({ RequestItems }) => ({ UnprocessedItems: RequestItems }));
  await expect(new DynamoTable(stuck, "t").write([], keys)).rejects.toThrow("left 3 of 3 unprocessed");
});

test("an empty page does not end a query", async () => {
  const client = scripted((_, call) =>
    call < 3 ? { Items: [], LastEvaluatedKey: item("a") } : { Items: [item("b")] },
  );
  expect(await new DynamoTable(client, "t").query("p")).toMatchObject([{ sk: "b" }]);
});

test("only the events that failed are put again", async () => {
  const client = scripted(({ Entries }, call) => ({
    Entries: Entries.map(({ Detail }) =>
      call === 1 && Detail === "4" ? { ErrorCode: "ThrottlingException" } : { EventId: "e" },
    ),
  }));
  await putEvents(
    client,
    { bus: "b", source: "s" },
    Array.from({ length: 12 }, (_, detail) => ({ type: "t", detail })),
  );
  expect(client.calls.map(({ Entries }) => Entries.length)).toEqual([10, 2, 1]);
  expect(client.calls[2].Entries[0].Detail).toBe("4");
});

test("only the messages that failed are sent again, unless the fault is ours", async () => {
  const messages = [{ body: "a" }, { body: "b" }];
  const client = scripted((_, call) => ({ Failed: call === 1 ? [{ Id: "1", SenderFault: false }] : [] }));
  await new SqsQueues(client).send("q", messages);
  expect(client.calls[1].Entries.map(({ MessageBody }) => MessageBody)).toEqual(["b"]);
  const refusing = scripted(() => ({
    Failed: [{ Id: "0", SenderFault: true, Code: "InvalidMessageContents" }],
  }));
  await expect(new SqsQueues(refusing).send("q", messages)).rejects.toThrow("InvalidMessageContents");
});

test("a message holds only characters that SQS takes, and still says the same", async () => {
  const text = "\0\x1b\ud800 \ufffe\\\uffff é😀";
  const client = scripted(() => ({}));
  await new SqsQueues(client).send("q", [{ body: JSON.stringify(text) }]);
  const { MessageBody } = client.calls[0].Entries[0];
  expect(MessageBody).toMatch(/^[ -\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]+$/u);
  expect(JSON.parse(MessageBody)).toBe(text);
});
