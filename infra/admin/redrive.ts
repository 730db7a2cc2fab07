import { InvokeCommand, LambdaClient } from "@aws-sdk/client-lambda";
import type { Message, SQSClient } from "@aws-sdk/client-sqs";
import * as z from "zod";
import { clientConfig } from "../../events/connection.ts";
import { sendMessages } from "../../events/send-messages.ts";
import { messageOf } from "../../shared/input-error.ts";
import { newId } from "../../shared/system/new-id.ts";
import { openSqs, processQueue } from "./dead-letters.ts";
import type { ClusterAddress } from "./deployment.ts";
import type { DeadLetterKind, Deployment } from "./deployment-record.ts";

export interface RedriveOptions {
  kinds: readonly DeadLetterKind[];
  action: "list" | "replay" | "discard";
  /** The most messages to take of each kind. */
  limit: number;
}

export interface DeadLetter {
  kind: DeadLetterKind;
  id: string;
  sentAt: number;
  body: string;
  outcome: "listed" | "replayed" | "discarded" | "kept";
  /** Why it was kept, or why it was discarded instead of replayed. */
  reason: string | null;
}

/**
 * Lambda wraps an event that failed inside the function. An event that EventBridge could not deliver is not
 * wrapped.
 */
const FailedInvocation = z.object({ requestPayload: z.looseObject({}) });
const BatchAnswer = z.object({ batchItemFailures: z.array(z.unknown()).min(1) });

function originalEvent(body: string): unknown {
  const value: unknown = JSON.parse(body);
  return FailedInvocation.safeParse(value).data?.requestPayload ?? value;
}

/**
 * Requests and reports go straight to their functions. Sent through the bus or the queue again they would come
 * from the operator, and a tenant's request would gain an operator's rights.
 */
class Replayer {
  constructor(
    private readonly lambda: LambdaClient,
    private readonly sqs: SQSClient,
    private readonly deployment: Deployment,
  ) {}

  async replay(kind: DeadLetterKind, message: Message): Promise<Pick<DeadLetter, "outcome" | "reason">> {
    const { Body: body = "", Attributes: attributes = {}, MessageId: messageId } = message;
    const { functions, factsQueueUrl } = this.deployment;
    switch (kind) {
      case "requests":
        await this.invoke(functions.intake, originalEvent(body));
        break;
      case "reports":
        await this.invoke(functions.reports, {
          Records: [{ messageId, body, attributes, eventSource: "aws:sqs" }],
        });
        break;
      case "facts": {
        const fifo = { group: attributes.MessageGroupId ?? "", deduplicationId: newId() };
        await sendMessages(this.sqs, factsQueueUrl, [{ body, fifo }]);
        break;
      }
      case "commands":
        return { outcome: "discarded", reason: "the tick sends each host its current commands again" };
      case "subscribers":
        return { outcome: "kept", reason: "replay the bus's archive to that rule, then use --discard" };
    }
    return { outcome: "replayed", reason: null };
  }

  private async invoke(FunctionName: string, event: unknown): Promise<void> {
    const answer = await this.lambda.send(
      new InvokeCommand({ FunctionName, Payload: JSON.stringify(event) }),
    );
    const text = answer.Payload?.transformToString() || "null";
    if (answer.FunctionError) throw new Error(`${FunctionName} failed again: ${text}`);
    if (BatchAnswer.safeParse(JSON.parse(text)).success)
      throw new Error(`${FunctionName} failed again; see its log`);
  }
}

/** A message is deleted only once its replay has succeeded. */
export async function redrive(
  where: ClusterAddress,
  deployment: Deployment,
  { kinds, action, limit }: RedriveOptions,
): Promise<DeadLetter[]> {
  const sqs = openSqs(where);
  const replayer = new Replayer(new LambdaClient(clientConfig(where)), sqs, deployment);
  const handle = async (
    kind: DeadLetterKind,
    message: Message,
  ): Promise<Pick<DeadLetter, "outcome" | "reason">> => {
    if (action !== "replay") return { outcome: action === "list" ? "listed" : "discarded", reason: null };
    return replayer
      .replay(kind, message)
      .catch((error: unknown) => ({ outcome: "kept", reason: messageOf(error) }));
  };
  const letters: DeadLetter[] = [];
  for (const kind of kinds) {
    await processQueue(sqs, { QueueUrl: deployment.deadLetters[kind], limit }, async (message) => {
      const result = await handle(kind, message);
      const sentAt = Number(message.Attributes?.SentTimestamp ?? 0);
      letters.push({ kind, id: message.MessageId ?? "", sentAt, body: message.Body ?? "", ...result });
      return result.outcome === "replayed" || result.outcome === "discarded";
    });
  }
  return letters;
}
