import { randomUUID } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Context, SQSBatchResponse, SQSRecord } from "aws-lambda";
import { type HandlerName, ROUTES, type Route } from "../../../events/routing.ts";
import type { Log } from "../../../shared/log.ts";
import { MINUTE_MS, SECOND_MS } from "../../../shared/units.ts";
import { QUEUES, queueArn, REGION } from "../names.ts";
import type { BusEvent } from "../services/bus.ts";
import { matches } from "../services/event-pattern.ts";
import type { Queues } from "../services/queues.ts";
import { Dispatcher, type DispatchRules } from "./dispatcher.ts";
import type { EventSpool, SpooledEvent } from "./event-spool.ts";

/** Each handler checks the event that it is given. */
export type Handlers = Record<HandlerName, (event: never, context: Context) => Promise<unknown>>;

export interface HandlerRunnerOptions {
  handlers: Handlers;
  queues: Queues;
  spool: EventSpool;
  /** Resolves once what the handlers have written to the table is on the disk. */
  durable(patienceMs: number): Promise<void>;
  deadLetterFile: string;
  tickMs: number;
  /**
   * This replaces `tickMs` once the bus has been quiet for a while, so that an idle cluster uses little CPU.
   */
  quietTickMs: number;
  /** When a tick is next worth its cost even on a quiet cluster, by the wall clock. */
  nextWakeAt?(after: number): Promise<number>;
  retryAfterMs?: readonly number[];
  log: Log;
}

type From<Source> = Extract<Route, { from: Source }>;
type Request = SpooledEvent & { onHandled(): void };
type Message = Awaited<ReturnType<Queues["receive"]>>[number];

const RETRY_AFTER_MS = [50, 250, SECOND_MS, 5 * SECOND_MS];
/** A request often leads to a command within this time. A sync before that would only hold up the command's own. */
const SHARE_SYNC_WITHIN_MS = 8;
const SPOOL_AFTER_MS = 100;
const EVENTS_AT_ONCE = 16;
const BATCHES_AT_ONCE = 2;
const QUIET_AFTER_TICKS = 10;
const TIME_LIMIT_MS = MINUTE_MS;

export function lambdaContext(functionName: string): Context {
  const endsAt = Date.now() + TIME_LIMIT_MS;
  const context = {
    functionName,
    awsRequestId: randomUUID(),
    getRemainingTimeInMillis: () => endsAt - Date.now(),
  };
  return context as Context;
}

function recordOf(queue: string, message: Message, tries: number): SQSRecord {
  return {
    messageId: message.MessageId ?? "",
    receiptHandle: message.ReceiptHandle ?? "",
    body: message.Body,
    md5OfBody: message.MD5OfBody,
    attributes: {
      SentTimestamp: "",
      ApproximateFirstReceiveTimestamp: "",
      ...message.Attributes,
      ApproximateReceiveCount: String(tries),
    },
    messageAttributes: {},
    eventSource: "aws:sqs",
    eventSourceARN: queueArn(queue),
    awsRegion: REGION,
  };
}

/** Invokes the handlers as the routing table says, which on AWS is the work of EventBridge and Lambda. */
export class HandlerRunner {
  private readonly busRoutes: { route: From<"bus">; dispatcher: Dispatcher<Request> }[] = [];
  private readonly dispatchers: { idle: boolean }[] = [];
  private lastEventAt = performance.now();
  private readonly stopped = new AbortController();

  constructor(private readonly options: HandlerRunnerOptions) {}

  start(): void {
    for (const route of ROUTES) {
      if (route.from === "bus") this.takeEvents(route);
      else if (route.from === "queue") void this.poll(route);
      else void this.schedule(route);
    }
    for (const spooled of this.options.spool.leftOver()) {
      for (const dispatcher of this.dispatchersOf(spooled.event))
        dispatcher.add({ ...spooled, onHandled() {} });
    }
  }

  /**
   * Resolves once the event would survive a power cut. Most are handled at once, and the table's sync then
   * covers them. Only one that takes longer is written to the spool.
   */
  async route(event: BusEvent): Promise<void> {
    const { spool } = this.options;
    this.lastEventAt = performance.now();
    const keep = (dispatcher: Dispatcher<Request>) =>
      new Promise<void>((resolve) => {
        const timer = setTimeout(() => resolve(spool.keep(request)), SPOOL_AFTER_MS);
        const onHandled = () => {
          clearTimeout(timer);
          resolve();
        };
        const request = { event, onHandled };
        dispatcher.add(request);
      });
    await Promise.all(this.dispatchersOf(event).map(keep));
  }

  get idle(): boolean {
    return this.dispatchers.every(({ idle }) => idle);
  }

  /** Gives the work in progress some time to finish. Whatever does not finish is repaired by a later tick. */
  async stop(withinMs: number): Promise<void> {
    const deadline = performance.now() + withinMs;
    do await sleep(10);
    while (!this.idle && performance.now() < deadline);
    this.stopped.abort();
  }

  private dispatchersOf(event: BusEvent): Dispatcher<Request>[] {
    return this.busRoutes.flatMap(({ route, dispatcher }) =>
      matches(route.pattern, event) ? dispatcher : [],
    );
  }

  private async invoke(route: Route, event: object): Promise<unknown> {
    try {
      return await this.options.handlers[route.handler](event as never, lambdaContext(route.handler));
    } catch (error) {
      this.options.log.error({ err: error, handler: route.handler }, "a handler failed");
      throw error;
    }
  }

  private dispatcher<T>(rules: Omit<DispatchRules<T>, "retryAfterMs">): Dispatcher<T> {
    const dispatcher = new Dispatcher({
      ...rules,
      retryAfterMs: this.options.retryAfterMs ?? RETRY_AFTER_MS,
    });
    this.dispatchers.push(dispatcher);
    return dispatcher;
  }

  private deadLetter(route: Route, message: unknown): void {
    const { deadLetterFile, log } = this.options;
    log.error({ route: route.name, file: deadLetterFile }, "gave up on a message");
    const letter = { version: 1, at: Date.now(), route: route.name, message };
    appendFileSync(deadLetterFile, `${JSON.stringify(letter)}\n`, { mode: 0o600, flush: true });
  }

  private takeEvents(route: From<"bus">): void {
    const finish = (request: Request) => {
      request.onHandled();
      this.options.spool.drop(request);
    };
    const dispatcher = this.dispatcher<Request>({
      batchSize: 1,
      atOnce: EVENTS_AT_ONCE,
      handle: async (batch) => {
        for (const { item } of batch) {
          await this.invoke(route, item.event);
          await this.options.durable(SHARE_SYNC_WITHIN_MS);
          finish(item);
        }
        return [];
      },
      giveUp: (request) => {
        this.deadLetter(route, request.event);
        finish(request);
      },
    });
    this.busRoutes.push({ route, dispatcher });
  }

  /**
   * fauxqs gives out only one message of a FIFO group at a time, so messages are taken from it at once and
   * batched here.
   */
  private async poll(route: From<"queue">): Promise<void> {
    const { queues } = this.options;
    const name = QUEUES[route.queue];
    const dispatcher = this.dispatcher<Message>({
      batchSize: route.batchSize,
      atOnce: name.endsWith(".fifo") ? 1 : BATCHES_AT_ONCE,
      handle: async (batch) => {
        const Records = batch.map(({ item, tries }) => recordOf(name, item, tries));
        const answer = (await this.invoke(route, { Records })) as SQSBatchResponse | undefined;
        const failed = new Set(answer?.batchItemFailures.map(({ itemIdentifier }) => itemIdentifier));
        return batch.map(({ item }) => item).filter(({ MessageId = "" }) => failed.has(MessageId));
      },
      giveUp: ({ Body, Attributes }) => this.deadLetter(route, { Body, Attributes }),
    });
    const { signal } = this.stopped;
    while (!signal.aborted) {
      for (const message of await queues.receive(name, { MaxNumberOfMessages: 10 }, MINUTE_MS, signal)) {
        queues.acknowledge(name, message.ReceiptHandle ?? "");
        dispatcher.add(message, message.Attributes.MessageGroupId);
      }
    }
  }

  private async schedule(route: From<"schedule">): Promise<void> {
    const { tickMs, quietTickMs, nextWakeAt } = this.options;
    const isQuiet = () => performance.now() - this.lastEventAt > QUIET_AFTER_TICKS * tickMs;
    while (!this.stopped.signal.aborted) {
      const event = { source: "aws.events", "detail-type": "Scheduled Event", detail: {} };
      const tickedAt = Date.now();
      // `invoke` has logged the failure, and the next tick is the retry.
      await this.invoke(route, event).catch(() => {});
      const wakeAt = (await nextWakeAt?.(tickedAt).catch(() => undefined)) ?? Infinity;
      const nextAt = performance.now() + Math.min(quietTickMs, wakeAt - Date.now());
      do await sleep(tickMs);
      while (isQuiet() && performance.now() < nextAt);
    }
  }
}
