import type { AutoScalingClient } from "@aws-sdk/client-auto-scaling";
import { CapacityWanted } from "../../events/capacity.ts";
import type { ProviderEnvironment } from "../../events/function-environment.ts";
import { putEvents } from "../../events/put-events.ts";
import { providerSource } from "../../events/routing.ts";
import { mapLimited } from "../../shared/batches.ts";
import { newId } from "../../shared/system/new-id.ts";
import { DynamoTable } from "../../store/dynamo-table.ts";
import { openStore } from "../../store/store.ts";
import { AutoScalingGroups } from "../aws/auto-scaling.ts";
import { InstanceQueues } from "../aws/instance-queues.ts";
import type { AwsClients } from "../aws/services.ts";
import { type Provide, serveCapacity } from "./provider.ts";

/** The handler of a pool's `Capacity Wanted`. */
export function createAutoScalingProvider(
  env: ProviderEnvironment,
  clients: AwsClients & { scaling: AutoScalingClient },
): (event: { detail: unknown }) => Promise<void> {
  const store = openStore(new DynamoTable(clients.dynamo, env.BERTH_TABLE), newId);
  const groups = new AutoScalingGroups(clients.scaling);
  const queues = new InstanceQueues(clients.sqs, {
    hostQueueUrlPrefix: env.BERTH_HOST_QUEUE_URL_PREFIX,
    deadLettersArn: env.BERTH_DEAD_COMMANDS_ARN,
    roleArn: env.BERTH_INSTANCE_ROLE_ARN,
    roleId: env.BERTH_INSTANCE_ROLE_ID,
  });
  // Queues are seen to before the answer, which is what makes the pool enrol an instance or forget it.
  const provide: Provide = async (wanted, known) => {
    const provided = await groups.provide(wanted);
    const fresh = provided.instances.filter((name) => !known.includes(name));
    const gone = known.filter((name) => !provided.instances.includes(name));
    await mapLimited(fresh, (name) => queues.create(name));
    await mapLimited(gone, (name) => queues.delete(name));
    return provided;
  };
  return async ({ detail }) => {
    const notice = CapacityWanted.parse(detail);
    const answer = await serveCapacity(store, notice, provide);
    if (answer)
      await putEvents(clients.events, { bus: env.BERTH_BUS, source: providerSource(notice.pool) }, [answer]);
  };
}
