import type { SQSClient } from "@aws-sdk/client-sqs";
import { type OutgoingMessage, sendMessages } from "../../events/send-messages.ts";
import type { Queues } from "../ports.ts";

export class SqsQueues implements Queues {
  constructor(private readonly client: SQSClient) {}

  send(queueUrl: string, messages: readonly OutgoingMessage[]): Promise<void> {
    return sendMessages(this.client, queueUrl, messages);
  }
}
