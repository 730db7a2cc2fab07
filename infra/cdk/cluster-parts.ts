import type { IEventBus } from "aws-cdk-lib/aws-events";
import type { Connection } from "../../events/connection.ts";
import type { Arns } from "./access.ts";
import type { Monitoring } from "./monitoring.ts";
import type { Queues } from "./queues.ts";

/** The parts of a `BerthCluster` that a burst pool connects to. */
export interface ClusterParts {
  readonly clusterName: string;
  readonly connection: Connection;
  readonly arns: Arns;
  readonly bus: IEventBus;
  readonly queues: Queues;
  readonly monitoring: Monitoring;
}
