import { EventBridgeClient, type EventBridgeClientConfig } from "@aws-sdk/client-eventbridge";
import { putEvents } from "../events/put-events.ts";

export interface OutgoingEvent {
  type: string;
  detail: unknown;
}

export function openBus(settings: EventBridgeClientConfig, bus: string, source: string) {
  const client = new EventBridgeClient(settings);
  return {
    put: (events: readonly OutgoingEvent[]) => putEvents(client, { bus, source }, events),
    destroy: () => client.destroy(),
  };
}
