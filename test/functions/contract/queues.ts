import { CreateQueueCommand, DeleteMessageCommand, ReceiveMessageCommand } from "@aws-sdk/client-sqs";
import { SqsQueues } from "../../../functions/aws/sqs-queues.ts";

/** What Berth needs of SQS. `open` gives an SDK client. */
export function queueContract(open) {
  const create = async (QueueName, Attributes) =>
    (await open().send(new CreateQueueCommand({ QueueName, Attributes }))).QueueUrl;
  const receive = async (QueueUrl, options = {}) =>
    (await open().send(new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10, ...options })))
      .Messages ?? [];
  const remove = (QueueUrl, { ReceiptHandle }) =>
    open().send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
  const send = (url, messages) => new SqsQueues(open()).send(url, messages);

  test("any number and size of messages arrive as sent", async () => {
    const url = await create("contract-plain");
    const bodies = Array.from(
      { length: 23 },
      (_, index) => `${index} é😀 ${index < 3 ? "x".repeat(200_000) : ""}`,
    );
    await send(
      url,
      bodies.map((body) => ({ body })),
    );
    const got = [];
    for (let batch = await receive(url); batch.length > 0; batch = await receive(url)) got.push(...batch);
    expect(got.map(({ Body }) => Body).sort()).toEqual(bodies.toSorted());
  });

  test("a message comes back until it is deleted, and names its sender and time", async () => {
    const url = await create("contract-again");
    await send(url, [{ body: "one" }]);
    await receive(url, { VisibilityTimeout: 1 });
    const [again] = await receive(url, { WaitTimeSeconds: 20, MessageSystemAttributeNames: ["All"] });
    expect(again).toMatchObject({
      Body: "one",
      Attributes: { SenderId: expect.any(String), SentTimestamp: expect.any(String) },
    });
    await remove(url, again);
    expect(await receive(url)).toEqual([]);
  });

  test("a FIFO group is handed out one batch at a time, and a repeated id once", async () => {
    const url = await create("contract.fifo", { FifoQueue: "true" });
    const fact = (body, group, deduplicationId = body) =>
      send(url, [{ body, fifo: { group, deduplicationId } }]);
    await fact("a1", "a");
    await fact("copy", "a", "a1");
    const first = await receive(url);
    expect(first.map(({ Body }) => Body)).toEqual(["a1"]);
    await fact("a2", "a");
    await fact("b1", "b");
    expect((await receive(url)).map(({ Body }) => Body)).toEqual(["b1"]);
    await remove(url, first[0]);
    expect((await receive(url)).map(({ Body }) => Body)).toEqual(["a2"]);
  });

  test("sending to a queue that is gone fails", async () => {
    await expect(send(`${await create("contract-near")}-not`, [{ body: "one" }])).rejects.toThrow(/exist/i);
  });
}
