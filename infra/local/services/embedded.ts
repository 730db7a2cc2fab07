import type { Log } from "../../../shared/log.ts";
import type { Store } from "../../../store/store.ts";
import { listen } from "../listen.ts";
import { bootstrap } from "../runtime/bootstrap.ts";
import { directClients } from "../runtime/direct-clients.ts";
import { pathsIn } from "../state.ts";
import type { Service } from "./api.ts";
import { type BusOptions, busService } from "./bus.ts";
import { type Dynalite, openDynalite } from "./dynalite/operations.ts";
import { combineServices, createEndpoint } from "./endpoint.ts";
import { ObjectFiles } from "./objects.ts";
import { Queues } from "./queues.ts";
import { recording } from "./recording.ts";
import { Rules } from "./rules.ts";
import { s3Service } from "./s3.ts";
import { secretsService } from "./secrets.ts";
import { sqsService } from "./sqs.ts";
import { SyncedAnswers } from "./synced-answers.ts";
import { tableService } from "./table.ts";
import { listenForUsers } from "./user-socket.ts";

export interface ServiceSettings {
  home: string;
  secret: string;
  /** The port to use if it is free. */
  port: number;
  /** For a cluster that the machine shares: the Unix socket to listen at as well. */
  socket?: string;
  log: Log;
  route: BusOptions["route"];
  /** A file that gets a line for each call. */
  recordTo?: string;
}

export interface EmbeddedServices {
  port: number;
  /** All the services together, for callers in this process. */
  service: Service;
  queues: Queues;
  store: Store;
  /** Resolves once the table, as it is now, would outlive a power cut. */
  durable: Dynalite["durable"];
  /** The table stays open until the process ends. */
  close(): void;
}

/** The AWS services that Berth uses, in this process, behind one endpoint. */
export async function startServices(settings: ServiceSettings): Promise<EmbeddedServices> {
  const { log, route } = settings;
  const paths = pathsIn(settings.home);
  const dynalite = await openDynalite(paths.table);
  const { durable } = dynalite;
  const answers = new SyncedAnswers(durable);
  const table = tableService(dynalite);
  const store = await bootstrap(directClients(table).dynamo, { isShared: !!settings.socket });

  // Queue URLs contain the port, so listening comes first. Nothing below awaits, so no request arrives before
  // `service` is set.
  const endpoint = createEndpoint(
    settings.secret,
    recording(
      answers.forOtherProcesses((request) => service(request)),
      settings.recordTo,
    ),
  );
  const port = await listen(endpoint, settings.port);
  const queues = new Queues(port, paths.queues);
  const secrets = secretsService(paths.secrets);
  const byTarget = {
    DynamoDB_20120810: table,
    AmazonSQS: sqsService(queues),
    AWSEvents: busService({ rules: new Rules(paths.rules), queues, log, route }),
    secretsmanager: secrets,
    AmazonSSM: secrets,
  };
  const service: Service = combineServices(byTarget, s3Service(new ObjectFiles(paths.logs), store), log);

  const servers = [endpoint];
  if (settings.socket) servers.push(await listenForUsers(settings.socket, settings.secret, endpoint));

  const close = () => {
    for (const server of servers) server.close().closeAllConnections();
  };
  return { port, service: answers.forHandlers(service), queues, store, durable, close };
}
