import { queueContract } from "../functions/contract/queues.ts";
import { SimulatedQueue } from "./queue.ts";

const clock = {
  now: Date.now,
  after(ms, callback) {
    const timer = setTimeout(callback, ms).unref();
    return () => clearTimeout(timer);
  },
};
const queues = new Map();

/** The simulated queues behind the SDK's calls, so that they face the same tests as the real ones. */
const calls = {
  CreateQueueCommand({ QueueName }) {
    queues.set(QueueName, new SimulatedQueue(clock, 30_000));
    return { QueueUrl: QueueName };
  },
  SendMessageBatchCommand({ Entries }, queue) {
    for (const {
      MessageBody: body,
      MessageGroupId: group,
      MessageDeduplicationId: deduplicationId,
    } of Entries) {
      queue.put({ body, fifo: group && { group, deduplicationId } }, "sender");
    }
    return {};
  },
  async ReceiveMessageCommand({ WaitTimeSeconds = 0, VisibilityTimeout = 30 }, queue) {
    const messages = await queue.receive(WaitTimeSeconds * 1000, { visibilityMs: VisibilityTimeout * 1000 });
    const attributesOf = ({ senderId, sentAt }) => ({ SenderId: senderId, SentTimestamp: String(sentAt) });
    return {
      Messages: messages.map((message) => ({
        Body: message.body,
        ReceiptHandle: message.id,
        Attributes: attributesOf(message),
      })),
    };
  },
  DeleteMessageCommand: ({ ReceiptHandle }, queue) => queue.remove(ReceiptHandle),
};

queueContract(() => ({
  async send(command) {
    const { QueueUrl } = command.input;
    if (QueueUrl && !queues.has(QueueUrl)) throw new Error("The specified queue does not exist.");
    return calls[command.constructor.name](command.input, queues.get(QueueUrl));
  },
}));
