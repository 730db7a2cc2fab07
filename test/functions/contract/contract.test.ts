import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CreateTableCommand, waitUntilTableExists } from "@aws-sdk/client-dynamodb";
import { awsClients } from "../../../functions/aws/services.ts";
import { credentialsOf } from "../../../infra/local/keys.ts";
import { randomPort } from "../../../infra/local/listen.ts";
import { connectionAt } from "../../../infra/local/names.ts";
import { directClients } from "../../../infra/local/runtime/direct-clients.ts";
import { startServices } from "../../../infra/local/services/embedded.ts";
import { DynamoTable, tableDefinition } from "../../../store/dynamo-table.ts";
import { MemoryTable } from "../../support/memory-table.ts";
import { motoMissing, startMoto } from "../../support/moto.ts";
import { describeUnless } from "../../support/requires.ts";
import { queueContract } from "./queues.ts";
import { tableContract } from "./table.ts";

async function startLocal() {
  const home = mkdtempSync(join(tmpdir(), "berth-contract-"));
  const secret = "s".repeat(64);
  const log = { info() {}, warn() {}, error: console.error };
  const services = await startServices({ home, secret, port: randomPort(), log, async route() {} });
  return {
    connection: connectionAt(services.port, credentialsOf(secret, { role: "operator" })),
    service: services.service,
    async stop() {
      await services.close();
      rmSync(home, { recursive: true });
    },
  };
}

function contractsOver(start, connect = ({ connection }) => awsClients(connection)) {
  let services, clients;
  beforeAll(async () => {
    services = await start();
    clients = connect(services);
    await clients.dynamo.send(new CreateTableCommand(tableDefinition("contract")));
    await waitUntilTableExists(
      { client: clients.dynamo, maxWaitTime: 30, minDelay: 1 },
      { TableName: "contract" },
    );
  });
  afterAll(async () => {
    for (const client of Object.values(clients)) client.destroy();
    await services.stop();
  });
  tableContract(() => new DynamoTable(clients.dynamo, "contract"));
  queueContract(() => clients.sqs);
}

describe("the local cluster's services", () => contractsOver(startLocal));
describe("the same, called from their own process", () =>
  contractsOver(startLocal, ({ service }) => directClients(service)));
describeUnless(motoMissing)("moto", () => contractsOver(startMoto));
describe("the table in memory", () => {
  const table = new MemoryTable();
  tableContract(() => table);
});
