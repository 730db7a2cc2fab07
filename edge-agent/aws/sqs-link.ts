import {
  DeleteMessageBatchCommand,
  ReceiveMessageCommand,
  SendMessageCommand,
  SQSClient,
} from "@aws-sdk/client-sqs";
import { type Connection, clientConfig, hostQueueUrl } from "../../events/connection.ts";
import { batches, mapLimited } from "../../shared/batches.ts";
import type { Link } from "../core/ports.ts";

export function sqsLink(connection: Connection, host: string): Link {
  const client = new SQSClient({ ...clientConfig(connection), useQueueUrlAsEndpoint: false, maxAttempts: 1 });
  const QueueUrl = hostQueueUrl(connection, host);
  const within = (ms: number) => ({ abortSignal: AbortSignal.timeout(ms) });
  return {
    async receive() {
      const { Messages = [] } = await client.send(
        new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds: 20 }),
        within(30000),
      );
      return Messages.map(({ Body = "", ReceiptHandle = "" }) => ({ body: Body, handle: ReceiptHandle }));
    },
    async remove(handles) {
      await mapLimited(
        batches(handles, { count: 10 }),
        (batch) =>
          client.send(
            new DeleteMessageBatchCommand({
              QueueUrl,
              Entries: batch.map((ReceiptHandle, index) => ({ Id: String(index), ReceiptHandle })),
            }),
            within(15000),
          ),
        4,
      );
    },
    async send(MessageBody) {
      await client.send(
        new SendMessageCommand({ QueueUrl: connection.reportsQueueUrl, MessageBody }),
        within(15000),
      );
    },
  };
}
