import * as z from "zod";
import { hostQueueSuffix } from "../../../events/connection.ts";
import { SECOND_MS } from "../../../shared/units.ts";
import { keyIdOf } from "../keys.ts";
import { HOST_QUEUE_PREFIX, QUEUES } from "../names.ts";
import {
  ApiError,
  type ApiRequest,
  actionOf,
  type Caller,
  denied,
  inputOf,
  json,
  type Service,
  unsupported,
} from "./api.ts";
import * as fauxqs from "./fauxqs.ts";
import type { Queues } from "./queues.ts";

const QueueName = z.string().regex(/^([\w-]{1,80}|[\w-]{1,75}\.fifo)$/);
const Message = z.looseObject({ MessageBody: z.string().min(1) });
const Input = z.looseObject({
  QueueUrl: z.string().optional(),
  QueueName: QueueName.optional(),
  Attributes: z.record(z.string(), z.string()).optional(),
  WaitTimeSeconds: z.int().min(0).max(20).default(0),
});
const Batch = z.object({ Entries: z.array(Message.extend({ Id: z.string() })) });

/** The calls that are passed to fauxqs unchanged. */
const PLAIN = new Map<string, (input: Record<string, unknown>, store: fauxqs.SqsStore) => unknown>([
  ["ChangeMessageVisibility", fauxqs.changeMessageVisibility],
  ["ChangeMessageVisibilityBatch", fauxqs.changeMessageVisibilityBatch],
  ["DeleteMessage", fauxqs.deleteMessage],
  ["DeleteMessageBatch", fauxqs.deleteMessageBatch],
  ["GetQueueAttributes", fauxqs.getQueueAttributes],
  ["ListQueues", fauxqs.listQueues],
  ["PurgeQueue", fauxqs.purgeQueue],
  ["SetQueueAttributes", fauxqs.setQueueAttributes],
]);

function mayCall(caller: Caller, action: string, queue: string): boolean {
  if (caller.role !== "host") return caller.role === "operator";
  if (action.startsWith("SendMessage")) return queue === QUEUES.reports;
  const reads = /^(ReceiveMessage|DeleteMessage|ChangeMessageVisibility|GetQueueAttributes)/.test(action);
  return reads && queue === `${HOST_QUEUE_PREFIX}${hostQueueSuffix(caller.name)}`;
}

async function call(queues: Queues, request: ApiRequest): Promise<unknown> {
  const { caller } = request;
  const action = actionOf(request);
  const input = inputOf(request, Input);
  const name = input.QueueUrl?.split("/").at(-1) ?? input.QueueName ?? "";
  if (!mayCall(caller, action, name)) throw denied(caller, `call ${action} on queue ${name}`);

  switch (action) {
    case "SendMessageBatch":
      return queues.send(name, keyIdOf(caller), inputOf(request, Batch).Entries);
    case "SendMessage": {
      const { Successful, Failed } = queues.send(name, keyIdOf(caller), [
        { ...inputOf(request, Message), Id: "0" },
      ]);
      if (Failed[0]) throw new ApiError(Failed[0].Code ?? "InvalidParameterValue", Failed[0].Message ?? "");
      return Successful[0];
    }
    case "ReceiveMessage": {
      const Messages = await queues.receive(name, input, input.WaitTimeSeconds * SECOND_MS, request.signal);
      return Messages.length > 0 ? { Messages } : {};
    }
    case "CreateQueue":
      if (!input.QueueName) throw new ApiError("MissingParameter", "QueueName is required");
      return { QueueUrl: queues.create(input.QueueName, input.Attributes ?? {}) };
    case "GetQueueUrl": {
      const QueueUrl = queues.urlOf(name);
      if (!queues.store.getQueue(QueueUrl)) throw new fauxqs.QueueDoesNotExistError();
      return { QueueUrl };
    }
    case "DeleteQueue":
      return queues.delete(name);
  }
  const plain = PLAIN.get(action);
  if (!plain) throw unsupported(`SQS's ${action}`);
  const result = plain({ ...input, QueueUrl: queues.urlOf(name) }, queues.store);
  if (action.startsWith("ChangeMessageVisibility") || name.endsWith(".fifo")) queues.wake(name);
  return result;
}

/** Serves SQS's JSON protocol. A host may read only its own queue, and write only to the reports queue. */
export function sqsService(queues: Queues): Service {
  return async (request) => {
    try {
      return json((await call(queues, request)) ?? {});
    } catch (error) {
      if (!(error instanceof fauxqs.SqsError)) throw error;
      const response = json(error.toJSON(), error.statusCode);
      return { ...response, headers: { ...response.headers, "x-amzn-query-error": error.queryErrorHeader } };
    }
  };
}
