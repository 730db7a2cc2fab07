import { EventEmitter } from "node:events";
import dynalite from "dynalite";
import * as z from "zod";
import { PUBLIC_PREFIXES, tenantPrefix } from "../../../functions/store/layout.ts";
import { type ApiRequest, actionOf, denied, inputOf, type Service } from "./api.ts";

const Text = z.object({ S: z.string() });
const Key = z.object({ pk: Text });
const GetItem = z.object({ Key });
const BatchGetItem = z.object({ RequestItems: z.record(z.string(), z.object({ Keys: z.array(Key) })) });
const Query = z.object({
  KeyConditionExpression: z.string().regex(/^(pk|listPk) = :pk( AND (sk|listSk) < :before)?$/),
  ExpressionAttributeValues: z.object({ ":pk": Text }),
});

/** The partitions that a call reads; null for a call that does anything else. */
function partitionsRead(request: ApiRequest): string[] | null {
  switch (actionOf(request)) {
    case "GetItem":
      return [inputOf(request, GetItem).Key.pk.S];
    case "BatchGetItem":
      return Object.values(inputOf(request, BatchGetItem).RequestItems).flatMap(({ Keys }) =>
        Keys.map(({ pk }) => pk.S),
      );
    case "Query":
      return [inputOf(request, Query).ExpressionAttributeValues[":pk"].S];
    default:
      return null;
  }
}

function authorize(request: ApiRequest): void {
  const { caller } = request;
  if (caller.role === "operator") return;
  if (caller.role === "host") throw denied(caller, "use the table");
  const readable = [tenantPrefix(caller.name), ...PUBLIC_PREFIXES];
  if (!partitionsRead(request)?.every((pk) => readable.some((prefix) => pk.startsWith(prefix))))
    throw denied(caller, "write to the table, or read records other than its own");
}

/** DynamoDB: dynalite on disk. Its server never listens; each call is handed to its request handler. */
export function openTable(directory: string): Service {
  const server = dynalite({ path: directory, createTableMs: 0 });
  return async (request) => {
    authorize(request);
    return new Promise((resolve) => {
      const incoming = Object.assign(new EventEmitter(), {
        method: "POST",
        url: "/",
        headers: {
          "content-type": "application/x-amz-json-1.0",
          "x-amz-target": request.headers["x-amz-target"],
          // dynalite wants the shape of a signature, and checks none.
          authorization: "AWS4-HMAC-SHA256 Credential=-, SignedHeaders=-, Signature=-",
          date: "-",
        },
      });
      const outgoing = {
        statusCode: 200,
        setHeader: () => {},
        end: (body = "") =>
          resolve({
            status: outgoing.statusCode,
            headers: { "content-type": "application/x-amz-json-1.0" },
            body,
          }),
      };
      server.emit("request", incoming, outgoing);
      incoming.emit("data", request.body);
      incoming.emit("end");
    });
  };
}
