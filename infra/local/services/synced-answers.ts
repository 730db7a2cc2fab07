import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf } from "../../../shared/input-error.ts";
import { ApiError, actionOf, type Service } from "./api.ts";

/** On a slower disk than this, the handlers go on during a sync. */
const GIVE_WAY_MS = 3;

/**
 * Holds back each answer that tells another process what the table says, until the table is on the disk. Those
 * are its own answers, and the messages in queues, among which are the agents' commands.
 */
export class SyncedAnswers {
  private urgent: Promise<unknown> | undefined;

  constructor(private readonly durable: () => Promise<void>) {}

  forOtherProcesses(service: Service): Service {
    return async (request) => {
      const answer = await service(request);
      const isMessage = actionOf(request) === "ReceiveMessage" && answer.body !== "{}";
      if (!isMessage && !request.headers["x-amz-target"]?.startsWith("DynamoDB")) return answer;
      const synced = this.durable();
      if (isMessage) this.giveWayTo(synced);
      await synced.catch((error: unknown) => {
        throw new ApiError("InternalFailure", messageOf(error), 500);
      });
      return answer;
    };
  }

  /** A handler that ran during a message's sync would keep this process from hearing that the disk is done. */
  forHandlers(service: Service): Service {
    return (request) => this.urgent?.then(() => service(request)) ?? service(request);
  }

  private giveWayTo(synced: Promise<void>): void {
    this.urgent ??= new Promise((resolve) => {
      const timer = setTimeout(resolve, GIVE_WAY_MS);
      // The answer is written before the next turn.
      void Promise.allSettled([synced])
        .then(() => nextTurn(clearTimeout(timer)))
        .then(resolve);
    }).finally(() => {
      this.urgent = undefined;
    });
  }
}
