import { PolicyStatement } from "aws-cdk-lib/aws-iam";
import type { IFunction, Function as Lambda } from "aws-cdk-lib/aws-lambda";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import { Construct } from "constructs";
import type { FunctionEnvironment } from "../../events/function-environment.ts";
import { ROUTES } from "../../events/routing.ts";
import { busyQueuePrefix } from "../admin/names.ts";
import type { Arns } from "./access.ts";
import { createFunction } from "./handlers.ts";
import type { Queues } from "./queues.ts";

export interface BusyPool {
  pool: string;
  queue: IQueue;
  pass: IFunction;
}

/** The parts of a cluster that a busy pool is added to. */
interface BusyPoolScope extends Construct {
  readonly clusterName: string;
  readonly arns: Arns;
  readonly queues: Queues;
  readonly handlers: { pass: Lambda };
}

/**
 * Gives each busy pool a function of its own. Lambda sends a batch to any idle instance, so pools that share
 * a function keep landing on an instance whose cache of them is stale. A function with one pool has only one
 * instance.
 */
export function addBusyPools(
  cluster: BusyPoolScope,
  pools: readonly string[],
  environment: FunctionEnvironment,
): BusyPool[] {
  if (pools.length === 0) return [];
  // A busy pool reuses the shared pass's role and log, so it adds only four of the 500 resources that a stack
  // may have.
  const { pass } = cluster.handlers;
  pass.addToRolePolicy(
    new PolicyStatement({
      actions: [
        "sqs:ReceiveMessage",
        "sqs:DeleteMessage",
        "sqs:ChangeMessageVisibility",
        "sqs:GetQueueAttributes",
      ],
      resources: cluster.arns.busyFacts,
    }),
  );
  const route = ROUTES.filter((each) => each.from === "queue").find(({ queue }) => queue === "facts");
  return pools.map((pool) => {
    const id = `Busy-${pool}`;
    const queue = cluster.queues.factsQueue(id, `${busyQueuePrefix(cluster.clusterName)}${pool}.fifo`);
    const own = { environment, role: pass.role, logGroup: pass.logGroup };
    const handler = createFunction(new Construct(cluster, id), "pass", own);
    handler.addEventSourceMapping("Facts", {
      eventSourceArn: queue.queueArn,
      batchSize: route?.batchSize,
      reportBatchItemFailures: true,
    });
    return { pool, queue, pass: handler };
  });
}
