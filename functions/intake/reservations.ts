import type { Request } from "../../events/requests.ts";
import type { Reservation } from "../../events/reservation.ts";
import type { Sender } from "../../events/routing.ts";
import { InputError } from "../../shared/input-error.ts";
import { LIMITS } from "../../shared/limits.ts";
import { jsonBytes } from "../../shared/plain-data.ts";
import { describeWindow, overlaps, type Window } from "../../shared/scheduler/calendar/window.ts";
import { isoSeconds } from "../../shared/text.ts";
import { DAY_MS, formatSize } from "../../shared/units.ts";
import { shardsOf } from "../../store/layout.ts";
import { type ReservationsRecord, windowOf } from "../../store/reservations.ts";
import type { Control } from "../control.ts";
import { tellPools } from "../pass/tell-pools.ts";
import { operatorsOnly, Refusal } from "./refusal.ts";

/** No copy of a request arrives later than this, even from a dead-letter queue. */
const REMEMBER_REQUESTS_MS = 14 * DAY_MS;

type Change = (
  before: Reservation | undefined,
  others: readonly Reservation[],
) => Promise<Reservation | undefined>;

async function changeReservation(
  control: Control,
  sender: Sender,
  { name, requestId, requestedAt }: Request<"Remove Reservation">,
  change: Change,
): Promise<void> {
  operatorsOnly(sender, "set or remove a reservation");
  const { store } = control;
  const now = control.now();
  await store.reservations.update(null, async (stored) => {
    const times = new Map(stored?.requestedAt.filter(([, at]) => at > now - REMEMBER_REQUESTS_MS));
    const latest = times.get(name) ?? -1;
    if (latest === requestedAt) return undefined;
    if (latest > requestedAt)
      throw new Refusal(
        "name",
        `a change to ${name} dated ${isoSeconds(latest)} stands; if that is not in the past, check the clocks`,
      );
    const live = stored?.reservations.filter(({ startsAt, durationMs }) => startsAt + durationMs > now) ?? [];
    const others = live.filter((each) => each.name !== name);
    const after = await change(
      live.find((each) => each.name === name),
      others,
    );
    const record: ReservationsRecord = {
      reservations: after ? [...others, after] : others,
      requestedAt: [...times.set(name, requestedAt)]
        .sort((a, b) => b[1] - a[1])
        .slice(0, 2 * LIMITS.reservations),
    };
    if (
      record.reservations.length > LIMITS.reservations ||
      jsonBytes(record.reservations) > LIMITS.reservationBytes
    )
      throw new Refusal(
        "",
        `a cluster can have ${LIMITS.reservations} reservations, of ${formatSize(LIMITS.reservationBytes)} in all; remove one first`,
      );
    return record;
  });
  await tellPools(control);
  await store.operatorAnswers.put({ tenant: null, requestId }, { at: now });
}

function checkedWindow(reservation: Reservation): Window {
  try {
    return windowOf(reservation);
  } catch (error) {
    throw error instanceof InputError ? new Refusal("hostList", error.message) : error;
  }
}

async function requireHosts({ store }: Control, { hosts }: Window): Promise<void> {
  const records = await store.hosts.within(shardsOf("hosts"));
  const known = new Set(records.flatMap(({ value }) => (value.removedAt === null ? value.host : [])));
  const unknown = [...hosts].find((host) => !known.has(host));
  if (unknown) throw new Refusal("hostList", `there is no host ${unknown}; berth hosts lists them`);
  if (hosts.size === 0) throw new Refusal("hostList", "it names no host");
}

/** Two groups of users cannot both have a host. Maintenance may overlap anything, and goes first. */
function refuseClash(window: Window, others: readonly Reservation[]): void {
  for (const other of window.kind === "reservation" ? others.map(windowOf) : []) {
    if (other.kind !== "reservation" || !overlaps(other, window.startsAt, window.endsAt)) continue;
    const shared = [...other.hosts].filter((host) => window.hosts.has(host));
    if (shared.length > 0)
      throw new Refusal(
        "",
        `it overlaps ${describeWindow(other, shared)}; choose other hosts or another time`,
      );
  }
}

export function setReservation(control: Control, sender: Sender, request: Request<"Set Reservation">) {
  return changeReservation(control, sender, request, async (before, others) => {
    const { name, hostList, startsAt, durationMs, users = [], accounts } = { ...before, ...request };
    if (hostList === undefined || startsAt === undefined || durationMs === undefined)
      throw new Refusal("", `${name} is a new reservation, so give its hosts, its start and its duration`);
    const after = { ...before, name, hostList, startsAt, durationMs, users, accounts };
    const window = checkedWindow(after);
    if (window.endsAt <= control.now())
      throw new Refusal("", `it would have ended already, at ${isoSeconds(window.endsAt)}`);
    if (request.hostList !== undefined) await requireHosts(control, window);
    refuseClash(window, others);
    return after;
  });
}

export function removeReservation(control: Control, sender: Sender, request: Request<"Remove Reservation">) {
  return changeReservation(control, sender, request, async (before) => {
    if (before) return undefined;
    throw new Refusal("name", `there is no reservation ${request.name}; berth reservations lists them`);
  });
}
