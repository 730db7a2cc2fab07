import type { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import type { Notice } from "../../events/notices.ts";
import { putEvents } from "../../events/put-events.ts";
import { SCHEDULER_SOURCE } from "../../events/routing.ts";
import type { Bus } from "../ports.ts";

export class EventBus implements Bus {
  constructor(
    private readonly client: EventBridgeClient,
    private readonly name: string,
  ) {}

  publish(notices: readonly Notice[]): Promise<void> {
    return putEvents(this.client, { bus: this.name, source: SCHEDULER_SOURCE }, notices);
  }
}
