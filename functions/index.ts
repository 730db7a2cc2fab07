// The entry point for a process that runs the handlers itself, as the local cluster does. Lambda's entry
// points are lambda.ts and provider-lambda.ts.

import type { Log } from "../shared/log.ts";
import type { SecretClients } from "./aws/secret-stores.ts";
import { type AwsClients, type AwsSettings, awsServices } from "./aws/services.ts";
import { createHandlers, type Handlers } from "./handlers.ts";

export { type Provided, serveCapacity } from "./burst/provider.ts";
export type HandlerClients = AwsClients & SecretClients;

/** The four handlers, which reach the table, the queues, the bus and the secret stores through these clients. */
export function startHandlers(settings: AwsSettings, log: Log, clients: HandlerClients): Handlers {
  return createHandlers(awsServices(settings, log, clients));
}
