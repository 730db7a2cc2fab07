import { Duration, Validations } from "aws-cdk-lib";
import type { IAutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import { Rule } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import type { Role } from "aws-cdk-lib/aws-iam";
import type { Function as Lambda } from "aws-cdk-lib/aws-lambda";
import type { Construct } from "constructs";
import { PROVIDERS, providerPattern, providerSource } from "../../events/routing.ts";
import { instancesPartition } from "../../store/store.ts";
import { allow, allowPutEvents, allValuesMatch } from "./access.ts";
import type { ClusterParts } from "./cluster-parts.ts";
import { createHandler } from "./handlers.ts";

/** IAM's pattern for an EC2 instance's id, which is its host's name. */
export const ANY_INSTANCE = `i-${"?".repeat(17)}`;

interface ProviderProps {
  pool: string;
  groups: IAutoScalingGroup[];
  instanceRole: Role;
}

/** The function that sizes one pool's groups. */
export function createProvider(scope: Construct, cluster: ClusterParts, props: ProviderProps): Lambda {
  const { pool, groups, instanceRole } = props;
  const { arns, connection } = cluster;
  const sizing = [
    "SetDesiredCapacity",
    "SetInstanceProtection",
    "SuspendProcesses",
    "TerminateInstanceInAutoScalingGroup",
    "UpdateAutoScalingGroup",
  ];
  const handler = createHandler(scope, "provider", {
    environment: {
      BERTH_BUS: connection.bus,
      BERTH_TABLE: connection.table,
      BERTH_HOST_QUEUE_URL_PREFIX: connection.hostQueueUrlPrefix,
      BERTH_DEAD_COMMANDS_ARN: cluster.queues.deadLetters.commands.queueArn,
      BERTH_INSTANCE_ROLE_ARN: instanceRole.roleArn,
      BERTH_INSTANCE_ROLE_ID: instanceRole.roleId,
    },
    statements: [
      allow(
        ["dynamodb:GetItem"],
        [arns.table],
        allValuesMatch("dynamodb:LeadingKeys", [instancesPartition(pool)]),
      ),
      allowPutEvents(arns, providerSource(pool)),
      allow(["sqs:CreateQueue", "sqs:DeleteQueue"], [`${arns.hostQueuePrefix}${ANY_INSTANCE}`]),
      allow(["autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeScalingActivities"], ["*"]),
      allow(
        sizing.map((action) => `autoscaling:${action}`),
        groups.map(({ autoScalingGroupArn }) => autoScalingGroupArn),
      ),
    ],
  });
  if (handler.role) {
    Validations.of(handler.role).acknowledge({
      id: "AwsSolutions-IAM5",
      reason:
        "Auto Scaling's Describe calls take no resource, and a group's ARN holds an id that only AWS knows.",
    });
  }
  cluster.monitoring.watchErrors(`ProviderErrors-${pool}`, { [`provider of ${pool}`]: handler });
  // Each tick sends the desired state again, so a failed event is neither retried nor kept.
  const maxEventAge = Duration.minutes(2);
  handler.configureAsyncInvoke({ retryAttempts: 0, maxEventAge });
  new Rule(scope, "CapacityWanted", {
    eventBus: cluster.bus,
    eventPattern: providerPattern(PROVIDERS.autoScaling, pool),
    targets: [new LambdaFunction(handler, { maxEventAge })],
  });
  return handler;
}
