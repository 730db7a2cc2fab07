import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import { SQSClient } from "@aws-sdk/client-sqs";
import type { AwsClients } from "../../../functions/aws/services.ts";
import { REGION } from "../names.ts";
import type { Service } from "../services/api.ts";

interface SdkRequest {
  method: string;
  path: string;
  headers: Record<string, string>;
  body?: string | Uint8Array;
}

/** These only add headers, which nothing in this process reads. */
const FOR_THE_WIRE = [
  "contentLengthMiddleware",
  "getUserAgentMiddleware",
  "hostHeaderMiddleware",
  "recursionDetectionMiddleware",
];

/** The SDK's own clients for the handlers. They share the services' process, so they need no socket or signature. */
export function directClients(service: Service, endpoint: string): AwsClients {
  const handle = async ({ method, path, headers, body = "" }: SdkRequest) => {
    const answer = await service({
      method,
      path,
      query: new URLSearchParams(),
      headers: { "x-amz-target": headers["x-amz-target"] ?? headers["X-Amz-Target"] },
      body: typeof body === "string" ? Buffer.from(body) : Buffer.copyBytesFrom(body),
      caller: { role: "operator" },
    });
    return {
      response: { statusCode: answer.status, headers: answer.headers, body: Buffer.from(answer.body) },
    };
  };
  const config = {
    region: REGION,
    endpoint,
    credentials: { accessKeyId: "unsigned", secretAccessKey: "unsigned" },
    signer: { sign: async <T>(request: T) => request },
    requestHandler: { handle, updateHttpClientConfig() {}, httpHandlerConfigs: () => ({}) },
    cacheMiddleware: true,
    // Whatever the user's AWS profile says.
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
    defaultsMode: "standard" as const,
  };
  const clients = {
    dynamo: new DynamoDBClient(config),
    sqs: new SQSClient({ ...config, useQueueUrlAsEndpoint: false, md5: false }),
    events: new EventBridgeClient(config),
  };
  for (const { middlewareStack } of Object.values(clients)) {
    for (const name of FOR_THE_WIRE) middlewareStack.remove(name);
  }
  return clients;
}
