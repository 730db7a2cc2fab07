import {
  type EventBridgeClient,
  PutEventsCommand,
  type PutEventsRequestEntry,
} from "@aws-sdk/client-eventbridge";
import { batches, mapLimited } from "../shared/batches.ts";
import { untilProcessed } from "../shared/system/until-processed.ts";
import { KiB } from "../shared/units.ts";

/** Puts events in batches, and puts again each one that the bus failed to take. */
export async function putEvents(
  client: EventBridgeClient,
  where: { bus: string; source: string },
  events: readonly { type: string; detail: unknown }[],
): Promise<void> {
  const entries = events.map(({ type, detail }) => ({
    EventBusName: where.bus,
    Source: where.source,
    DetailType: type,
    Detail: JSON.stringify(detail),
  }));
  const send = async (Entries: PutEventsRequestEntry[]) => {
    const answer = await client.send(new PutEventsCommand({ Entries }));
    const denied = answer.Entries?.find(({ ErrorCode }) =>
      /AccessDenied|NotAuthorized|Malformed|InvalidArgument/.test(ErrorCode ?? ""),
    );
    if (denied)
      throw new Error(
        `the bus refused an event from ${where.source}: ${denied.ErrorCode}: ${denied.ErrorMessage}`,
      );
    return Entries.filter((_, index) => answer.Entries?.[index]?.ErrorCode);
  };
  const groups = batches(entries, {
    count: 10,
    bytes: 250 * KiB,
    bytesOf: (entry) => Buffer.byteLength(entry.Detail),
  });
  await mapLimited(groups, (group) => untilProcessed("PutEvents", group, send));
}
