import * as z from "zod";
import { ReservationName, Time } from "../events/names.ts";
import { Reservation } from "../events/reservation.ts";
import { parseLongHostList } from "../shared/host-list.ts";
import { isMaintenance, type Window } from "../shared/scheduler/calendar/window.ts";

/** All of a cluster's reservations are one item, so that one write checks a new one against the others. */
export const ReservationsRecord = z.object({
  reservations: z.array(Reservation),
  /** When each name was last set or removed, by the sender's clock. A request from before then changes nothing. */
  requestedAt: z.array(z.tuple([ReservationName, Time])),
});
export type ReservationsRecord = z.infer<typeof ReservationsRecord>;

export function windowOf({
  name,
  hostList,
  startsAt,
  durationMs,
  users,
  accounts = [],
}: Reservation): Window {
  const kind = isMaintenance({ users, accounts }) ? "maintenance" : "reservation";
  const hosts = new Set(parseLongHostList(hostList));
  return { kind, name, hosts, users, accounts, startsAt, endsAt: startsAt + durationMs };
}

interface HasReservations {
  reservations: { get(id: null): Promise<{ value: ReservationsRecord } | undefined> };
}

/** The reservations that have not ended, earliest first. */
export async function readWindows(store: HasReservations, now: number): Promise<Window[]> {
  const { reservations = [] } = (await store.reservations.get(null))?.value ?? {};
  return reservations
    .map(windowOf)
    .filter(({ endsAt }) => endsAt > now)
    .sort((a, b) => a.startsAt - b.startsAt);
}
