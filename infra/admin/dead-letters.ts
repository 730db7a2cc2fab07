import {
  ChangeMessageVisibilityCommand,
  DeleteMessageCommand,
  GetQueueAttributesCommand,
  type Message,
  ReceiveMessageCommand,
  SQSClient,
} from "@aws-sdk/client-sqs";
import { clientConfig } from "../../events/connection.ts";
import { mapLimited } from "../../shared/batches.ts";
import type { ClusterAddress } from "./deployment.ts";
import { DeadLetterKind, type Deployment } from "./deployment-record.ts";

/**
 * A message is hidden for this long once read, so that one that is kept does not come up again in the same
 * run.
 */
const HIDE_SECONDS = 900;

export function openSqs(where: ClusterAddress): SQSClient {
  return new SQSClient({ ...clientConfig(where), useQueueUrlAsEndpoint: false });
}

/** SQS's counts are approximate, and lag by up to a minute. */
export async function countDeadLetters(
  where: ClusterAddress,
  deployment: Deployment,
): Promise<{ kind: DeadLetterKind; count: number }[]> {
  const sqs = openSqs(where);
  return mapLimited(DeadLetterKind.options, async (kind) => {
    const { Attributes = {} } = await sqs.send(
      new GetQueueAttributesCommand({
        QueueUrl: deployment.deadLetters[kind],
        AttributeNames: ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"],
      }),
    );
    return { kind, count: Object.values(Attributes).reduce((sum, count) => sum + Number(count), 0) };
  });
}

/** Passes up to `limit` messages to `settle`, once each, and deletes those for which it returns true. */
export async function processQueue(
  sqs: SQSClient,
  { QueueUrl, limit }: { QueueUrl: string; limit: number },
  settle: (message: Message) => Promise<boolean>,
): Promise<void> {
  const seen = new Set<string | undefined>();
  const hidden = new Map<string | undefined, Message>();
  try {
    while (seen.size < limit) {
      const { Messages = [] } = await sqs.send(
        new ReceiveMessageCommand({
          QueueUrl,
          MaxNumberOfMessages: Math.min(10, limit - seen.size),
          VisibilityTimeout: HIDE_SECONDS,
          // A short poll asks only some of SQS's servers, and may miss messages.
          WaitTimeSeconds: 1,
          MessageSystemAttributeNames: ["All"],
        }),
      );
      for (const message of Messages) hidden.set(message.MessageId, message);
      const fresh = Messages.filter(({ MessageId }) => !seen.has(MessageId));
      if (fresh.length === 0) return;
      for (const message of fresh) {
        seen.add(message.MessageId);
        if (!(await settle(message))) continue;
        await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle: message.ReceiptHandle }));
        hidden.delete(message.MessageId);
      }
    }
  } finally {
    await mapLimited(hidden.values(), ({ ReceiptHandle }) =>
      sqs.send(new ChangeMessageVisibilityCommand({ QueueUrl, ReceiptHandle, VisibilityTimeout: 0 })),
    );
  }
}
