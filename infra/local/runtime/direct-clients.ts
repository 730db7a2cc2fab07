import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import { SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { SQSClient } from "@aws-sdk/client-sqs";
import { SSMClient } from "@aws-sdk/client-ssm";
import type { HandlerClients } from "../../../functions/index.ts";
import { REGION } from "../names.ts";
import type { Service } from "../services/api.ts";

/**
 * In these services' protocol, a call's body is its input as JSON, with DynamoDB's binary values in base64.
 */
function toWire(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // `value` has already been through a buffer's `toJSON`.
  const original = this[key];
  return original instanceof Uint8Array ? Buffer.from(original).toString("base64") : value;
}

/** A replacer makes JSON several times slower, so it is used only for the few calls that hold a binary value. */
function bodyOf(input: object): Buffer {
  const text = JSON.stringify(input);
  return Buffer.from(text.includes('"B":') ? JSON.stringify(input, toWire) : text);
}

function fromWire(key: string, value: unknown): unknown {
  return key === "B" && typeof value === "string" ? Buffer.from(value, "base64") : value;
}

/** A middleware that answers a command itself, so that none after it runs. */
function answerFrom(service: Service, target: string) {
  return (_next: unknown, { commandName = "" }: { commandName?: string }) =>
    async ({ input }: { input: object }) => {
      const answer = await service({
        method: "POST",
        path: "/",
        query: new URLSearchParams(),
        headers: { "x-amz-target": `${target}.${commandName.replace(/Command$/, "")}` },
        body: bodyOf(input),
        caller: { role: "operator" },
      });
      const text = answer.body.toString();
      const output = text.includes('"B":') ? JSON.parse(text, fromWire) : JSON.parse(text);
      if (answer.status === 200) return { output, response: answer };
      const name = String(output.__type).split("#").at(-1);
      throw Object.assign(new Error(output.message ?? output.Message), { name });
    };
}

/**
 * SDK clients for the handlers, which run in the same process as the services. They skip the SDK's
 * serialising, signing and HTTP, which take a sixth of the control plane's time. An error has the service's
 * name for it, but not the SDK's class.
 */
export function directClients(service: Service): HandlerClients {
  const config = { region: REGION, cacheMiddleware: true, defaultsMode: "standard" as const };
  const first = { step: "initialize", priority: "high" } as const;
  const clients = {
    dynamo: new DynamoDBClient(config),
    sqs: new SQSClient({ ...config, md5: false }),
    events: new EventBridgeClient(config),
    secretsManager: new SecretsManagerClient(config),
    ssm: new SSMClient(config),
  };
  clients.dynamo.middlewareStack.add(answerFrom(service, "DynamoDB_20120810"), first);
  clients.sqs.middlewareStack.add(answerFrom(service, "AmazonSQS"), first);
  clients.events.middlewareStack.add(answerFrom(service, "AWSEvents"), first);
  clients.secretsManager.middlewareStack.add(answerFrom(service, "secretsmanager"), first);
  clients.ssm.middlewareStack.add(answerFrom(service, "AmazonSSM"), first);
  return clients;
}
