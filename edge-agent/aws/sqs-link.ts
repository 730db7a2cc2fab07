import { setTimeout as sleep } from "node:timers/promises";
import {
  DeleteMessageBatchCommand,
  ReceiveMessageCommand,
  SendMessageCommand,
  SQSClient,
} from "@aws-sdk/client-sqs";
import { type Connection, clientConfig, hostQueueUrl, sqsBody } from "../../events/connection.ts";
import { batches, mapLimited } from "../../shared/batches.ts";
import { SECOND_MS } from "../../shared/units.ts";
import type { QueueLink } from "../core/ports.ts";
import { withinTime } from "./within-time.ts";

const LONG_POLL_SECONDS = 20;
const CALL_MS = 10 * SECOND_MS;
/** The next read waits this long, so that making it does not delay a command that has just come. */
const NEXT_READ_AFTER_MS = 3;

/** The SDK's own retries are turned off, because the agent's core retries. */
export function sqsLink(connection: Connection, host: string): QueueLink {
  const client = new SQSClient({
    ...clientConfig(connection),
    useQueueUrlAsEndpoint: false,
    maxAttempts: 1,
    cacheMiddleware: true,
  });
  const QueueUrl = hostQueueUrl(connection, host);
  let pause: Promise<void> | undefined;
  return {
    async receive() {
      await pause;
      const poll = new ReceiveMessageCommand({
        QueueUrl,
        MaxNumberOfMessages: 10,
        WaitTimeSeconds: LONG_POLL_SECONDS,
      });
      const { Messages = [] } = await withinTime(LONG_POLL_SECONDS * SECOND_MS + CALL_MS, (limit) =>
        client.send(poll, limit),
      );
      if (Messages.length > 0) pause = sleep(NEXT_READ_AFTER_MS);
      return Messages.map(({ Body = "", ReceiptHandle = "" }) => ({ body: Body, handle: ReceiptHandle }));
    },
    async remove(handles) {
      const removeBatch = (batch: string[]) => {
        const Entries = batch.map((ReceiptHandle, index) => ({ Id: String(index), ReceiptHandle }));
        return withinTime(CALL_MS, (limit) =>
          client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }), limit),
        );
      };
      await mapLimited(batches(handles, { count: 10 }), removeBatch, 4);
    },
    async send(json) {
      const MessageBody = sqsBody(json);
      const message = new SendMessageCommand({ QueueUrl: connection.reportsQueueUrl, MessageBody });
      await withinTime(CALL_MS, (limit) => client.send(message, limit));
    },
  };
}
