import { createHash } from "node:crypto";
import * as z from "zod";
import { SECOND_MS } from "../../../shared/units.ts";
import { HOST_QUEUE_PREFIX, QUEUES, queueArn, queueUrl } from "../names.ts";
import { readJson, writePrivateJson } from "../private-files.ts";
import { ApiError } from "./api.ts";
import * as fauxqs from "./fauxqs.ts";

type Attributes = Record<string, string>;
const Definitions = z.object({
  version: z.literal(1),
  queues: z.record(z.string(), z.record(z.string(), z.string())),
});

export interface Outgoing {
  Id: string;
  MessageBody: string;
  MessageGroupId?: string;
  MessageDeduplicationId?: string;
}

/**
 * A local agent applies a command in milliseconds, so a message whose receiver died can be delivered again
 * soon.
 */
const HOST_QUEUE: Attributes = { VisibilityTimeout: "5" };

const md5 = (text: string) => createHash("md5").update(text).digest("hex");

/**
 * fauxqs does not record a sender, and refuses the characters above U+FFFF that SQS accepts. So both are
 * encoded in the body.
 */
function wrap(sender: string, body: string): string {
  return `${sender}\n${body.replace(/[\ud800-\ue000]/g, (unit) => `\ue000${unit.charCodeAt(0).toString(16)}`)}`;
}

function unwrap(wrapped: string): { sender: string; body: string } {
  const end = wrapped.indexOf("\n");
  const body = wrapped
    .slice(end + 1)
    .replace(/\ue000(.{4})/g, (_, hex) => String.fromCharCode(parseInt(hex, 16)));
  return { sender: wrapped.slice(0, end), body };
}

/** The cluster's queues. Their definitions outlive a restart; their messages do not. */
export class Queues {
  readonly store = new fauxqs.SqsStore();
  private readonly defined: Map<string, Attributes>;
  private readonly waiters = new Map<string, Set<() => void>>();

  constructor(
    private readonly port: number,
    private readonly file: string,
  ) {
    this.defined = new Map(Object.entries(readJson(file, Definitions)?.queues ?? {}));
    for (const [name, attributes] of this.defined) this.add(name, attributes);
    for (const name of Object.values(QUEUES)) this.add(name, {});
  }

  /** A host's queue is made when it is first named. */
  urlOf(name: string): string {
    if (!this.store.getQueueByName(name) && name.startsWith(HOST_QUEUE_PREFIX)) this.add(name, HOST_QUEUE);
    return queueUrl(this.port, name);
  }

  create(name: string, attributes: Attributes): string {
    if (!this.store.getQueueByName(name) && !name.startsWith(HOST_QUEUE_PREFIX)) {
      this.defined.set(name, attributes);
      this.save();
      this.add(name, attributes);
    }
    return this.urlOf(name);
  }

  delete(name: string): void {
    if (Object.values<string>(QUEUES).includes(name))
      throw new ApiError("InvalidParameterValue", `the cluster cannot work without ${name}`);
    this.store.deleteQueue(this.urlOf(name));
    if (this.defined.delete(name)) this.save();
  }

  send(name: string, sender: string, entries: readonly Outgoing[]) {
    const Entries = entries.map((entry) => ({ ...entry, MessageBody: wrap(sender, entry.MessageBody) }));
    const { Successful = [], Failed = [] } = fauxqs.sendMessageBatch(
      { QueueUrl: this.urlOf(name), Entries },
      this.store,
    );
    for (const sent of Successful)
      sent.MD5OfMessageBody = md5(entries.find(({ Id }) => Id === sent.Id)?.MessageBody ?? "");
    this.wake(name);
    return { Successful, Failed };
  }

  /** The wait is done here, because fauxqs would hand a message to a poll whose client has disconnected. */
  async receive(name: string, options: object, waitMs: number, signal?: AbortSignal) {
    const input = { ...options, QueueUrl: this.urlOf(name), AttributeNames: ["All"], WaitTimeSeconds: 0 };
    const deadline = performance.now() + waitMs;
    while (!signal?.aborted) {
      // The wait is set up before the receive, so that a message sent in between is not missed.
      const change = this.nextChange(name, Math.min(SECOND_MS, deadline - performance.now()), signal);
      const { Messages = [] } = await fauxqs.receiveMessage(input, this.store);
      if (Messages.length === 0 && performance.now() < deadline) {
        await change.happened;
        continue;
      }
      change.forget();
      return Messages.map((message) => {
        const { sender, body } = unwrap(message.Body ?? "");
        const Attributes: Attributes & { SenderId: string } = { ...message.Attributes, SenderId: sender };
        return { ...message, Body: body, MD5OfBody: md5(body), Attributes };
      });
    }
    return [];
  }

  acknowledge(name: string, receiptHandle: string): void {
    this.store.getQueueByName(name)?.deleteMessage(receiptHandle);
  }

  /** Makes the polls that wait on a queue check it again. */
  wake(name: string): void {
    for (const wake of this.waiters.get(name) ?? []) wake();
  }

  private nextChange(name: string, withinMs: number, signal?: AbortSignal) {
    const waiters = this.waiters.get(name) ?? new Set();
    this.waiters.set(name, waiters);
    let forget = () => {};
    const happened = new Promise<void>((resolve) => {
      const timer = setTimeout(() => forget(), Math.max(1, withinMs));
      forget = () => {
        clearTimeout(timer);
        waiters.delete(forget);
        signal?.removeEventListener("abort", forget);
        resolve();
      };
      waiters.add(forget);
      signal?.addEventListener("abort", forget);
    });
    return { happened, forget };
  }

  private add(name: string, attributes: Attributes): void {
    const all = name.endsWith(".fifo") ? { ...attributes, FifoQueue: "true" } : attributes;
    this.store.createQueue(name, queueUrl(this.port, name), queueArn(name), all);
  }

  private save(): void {
    writePrivateJson(this.file, { version: 1, queues: Object.fromEntries(this.defined) });
  }
}
