import { CreateQueueCommand, DeleteQueueCommand, type SQSClient } from "@aws-sdk/client-sqs";
import { hostQueueSuffix, hostQueueUrl } from "../../events/connection.ts";
import { InputError } from "../../shared/input-error.ts";
import { isError, unlessError } from "./aws-errors.ts";
import type { Deployment } from "./deployment-record.ts";
import { hostQueuePrefix } from "./names.ts";

type Cluster = Pick<Deployment, "name" | "commandDeadLettersArn">;

/** It is safe to repeat. */
export async function createHostQueue(sqs: SQSClient, cluster: Cluster, host: string): Promise<void> {
  const command = new CreateQueueCommand({
    QueueName: `${hostQueuePrefix(cluster.name)}${hostQueueSuffix(host)}`,
    Attributes: {
      SqsManagedSseEnabled: "true",
      VisibilityTimeout: "30",
      RedrivePolicy: JSON.stringify({
        deadLetterTargetArn: cluster.commandDeadLettersArn,
        maxReceiveCount: 20,
      }),
    },
  });
  await unlessError("QueueNameExists", sqs.send(command)).catch((error: unknown) => {
    if (!isError(error, "QueueDeletedRecently")) throw error;
    throw new InputError(
      `${host} was just removed, and SQS holds its queue's name for 60 seconds; try again then`,
    );
  });
}

/** Returns false if there was no queue. */
export async function deleteHostQueue(
  sqs: SQSClient,
  connection: { hostQueueUrlPrefix: string },
  host: string,
): Promise<boolean> {
  const command = new DeleteQueueCommand({ QueueUrl: hostQueueUrl(connection, host) });
  return (await unlessError("QueueDoesNotExist", sqs.send(command))) !== undefined;
}
