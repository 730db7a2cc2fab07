import {
  SendMessageBatchCommand,
  type SendMessageBatchRequestEntry,
  type SQSClient,
} from "@aws-sdk/client-sqs";
import { batches, mapLimited } from "../shared/batches.ts";
import { untilProcessed } from "../shared/system/until-processed.ts";
import { KiB } from "../shared/units.ts";
import { sqsBody } from "./connection.ts";

export interface OutgoingMessage {
  body: string;
  /** For a FIFO queue. */
  fifo?: { group: string; deduplicationId: string };
}

/** Sends messages in batches, and sends again each one that SQS failed to take. */
export async function sendMessages(
  client: SQSClient,
  QueueUrl: string,
  messages: readonly OutgoingMessage[],
): Promise<void> {
  const entries = messages.map(({ body, fifo }, index) => ({
    Id: String(index),
    MessageBody: sqsBody(body),
    MessageGroupId: fifo?.group,
    MessageDeduplicationId: fifo?.deduplicationId,
  }));
  const send = async (Entries: SendMessageBatchRequestEntry[]) => {
    const { Failed = [] } = await client.send(new SendMessageBatchCommand({ QueueUrl, Entries }));
    const refused = Failed.find((failure) => failure.SenderFault);
    if (refused)
      throw new Error(`SQS refused a message for ${QueueUrl}: ${refused.Code}: ${refused.Message}`);
    return Entries.filter(({ Id }) => Failed.some((failure) => failure.Id === Id));
  };
  const groups = batches(entries, {
    count: 10,
    bytes: 256 * KiB,
    bytesOf: (entry) => Buffer.byteLength(entry.MessageBody),
  });
  await mapLimited(groups, (group) => untilProcessed("SendMessageBatch", group, send));
}
