import { CreateQueueCommand, DeleteQueueCommand, type SQSClient } from "@aws-sdk/client-sqs";
import { hostQueueUrl } from "../../events/connection.ts";

export interface InstanceQueueSettings {
  hostQueueUrlPrefix: string;
  deadLettersArn: string;
  /** The role that all of a pool's instances share. */
  roleArn: string;
  roleId: string;
}

/** The role has no right to any queue. EC2 names each session for its instance, and that one alone is let in. */
export function instanceQueuePolicy(settings: InstanceQueueSettings, name: string, instance: string) {
  const Statement = [
    {
      Effect: "Allow",
      Principal: { AWS: settings.roleArn },
      Action: [
        "sqs:ReceiveMessage",
        "sqs:DeleteMessage",
        "sqs:ChangeMessageVisibility",
        "sqs:GetQueueAttributes",
      ],
      Resource: settings.deadLettersArn.replace(/[^:]+$/, name),
      Condition: { StringEquals: { "aws:userid": `${settings.roleId}:${instance}` } },
    },
  ];
  return { Version: "2012-10-17", Statement };
}

function unless(name: string) {
  return (error: unknown) => {
    if (!(error instanceof Error && error.name === name)) throw error;
  };
}

/** Both calls are safe to repeat. */
export class InstanceQueues {
  constructor(
    private readonly client: SQSClient,
    private readonly settings: InstanceQueueSettings,
  ) {}

  async create(instance: string): Promise<void> {
    const { settings } = this;
    const QueueName = hostQueueUrl(settings, instance).replace(/^.*\//, "");
    const Attributes = {
      SqsManagedSseEnabled: "true",
      VisibilityTimeout: "30",
      RedrivePolicy: JSON.stringify({ deadLetterTargetArn: settings.deadLettersArn, maxReceiveCount: 20 }),
      Policy: JSON.stringify(instanceQueuePolicy(settings, QueueName, instance)),
    };
    await this.client
      .send(new CreateQueueCommand({ QueueName, Attributes }))
      .catch(unless("QueueNameExists"));
  }

  async delete(instance: string): Promise<void> {
    const command = new DeleteQueueCommand({ QueueUrl: hostQueueUrl(this.settings, instance) });
    await this.client.send(command).catch(unless("QueueDoesNotExist"));
  }
}
