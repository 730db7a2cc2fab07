import { gunzipSync } from "node:zlib";
import * as z from "zod";
import { PUBLIC_PREFIXES, tenantPrefix } from "../../../store/layout.ts";
import { specSeenBy } from "../../../store/private-parts.ts";
import { SPEC_SORT_KEY } from "../../../store/store.ts";
import {
  type ApiRequest,
  actionOf,
  denied,
  inputOf,
  json,
  jsonText,
  type Service,
  unsupported,
} from "./api.ts";
import type { Dynalite } from "./dynalite/operations.ts";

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
  // The users of one machine see each other's processes anyway, and want to know which GPUs are free.
  const readable = [tenantPrefix(caller.name), ...PUBLIC_PREFIXES, ...(caller.user ? ["ledger#"] : [])];
  if (!partitionsRead(request)?.every((pk) => readable.some((prefix) => pk.startsWith(prefix))))
    throw denied(caller, "write to the table, or read records other than its own");
}

/** A filter or a projection would let a user learn what `withoutPrivateParts` hides. */
const PlainRead = z.union([
  z.strictObject({ TableName: z.string(), Key: z.unknown(), ConsistentRead: z.boolean().optional() }),
  z.strictObject({
    RequestItems: z.record(
      z.string(),
      z.strictObject({ Keys: z.unknown(), ConsistentRead: z.boolean().optional() }),
    ),
  }),
  z.partialRecord(
    z.enum([
      "TableName",
      "IndexName",
      "KeyConditionExpression",
      "ExpressionAttributeValues",
      "ConsistentRead",
      "ScanIndexForward",
      "Limit",
      "ExclusiveStartKey",
    ]),
    z.unknown(),
  ),
]);

function withoutPrivateParts(user: string, answer: string): string {
  if (!answer.includes(`"${SPEC_SORT_KEY}"`)) return answer;
  const hide = (_key: string, item: { sk?: { S?: string }; data?: { S?: string; B?: string } } | null) => {
    if (item?.sk?.S !== SPEC_SORT_KEY || !item.data) return item;
    const data = item.data.S ?? gunzipSync(Buffer.from(item.data.B ?? "", "base64")).toString();
    return { ...item, data: { S: specSeenBy(user, data) } };
  };
  return JSON.stringify(JSON.parse(answer, hide));
}

const Refusal = z.object({ statusCode: z.int(), body: z.unknown() });
const AnyObject = z.custom((input) => typeof input === "object" && input !== null);

/** Stands in for DynamoDB. A tenant's key may only read, and only its own records and the public ones. */
export function tableService(dynalite: Dynalite): Service {
  const serve = anyCall(dynalite);
  return async (request) => {
    authorize(request);
    const user = request.caller.role === "tenant" && request.caller.user;
    if (!user) return serve(request);
    if (!PlainRead.safeParse(inputOf(request, AnyObject)).success)
      throw denied(request.caller, "filter or project what they read");
    const response = await serve(request);
    return { ...response, body: withoutPrivateParts(user, response.body.toString()) };
  };
}

function anyCall({ operations, plainCalls }: Dynalite): Service {
  return async (request) => {
    const operation = operations.get(actionOf(request));
    if (!operation) throw unsupported(`DynamoDB's ${actionOf(request)}`);
    const input = inputOf(request, AnyObject);
    const answer = await plainCalls.get(actionOf(request))?.(input);
    if (answer) return jsonText(answer);
    try {
      return json((await operation(input)) ?? {});
    } catch (error) {
      const refusal = Refusal.safeParse(error).data;
      if (!refusal) throw error;
      return json(refusal.body, refusal.statusCode);
    }
  };
}
