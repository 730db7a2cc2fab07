import type { ReservationStatus } from "../../../client/reservations.ts";
import { formatHostList } from "../../../shared/host-list.ts";
import { sum } from "../../../shared/lists.ts";
import { isMaintenance } from "../../../shared/scheduler/calendar/window.ts";
import type { View } from "./cluster.ts";
import type { HostRow } from "./host-row.ts";
import { longDuration } from "./times.ts";

const stateOf = ({ startsAt }: ReservationStatus, { now }: View) => (startsAt <= now ? "ACTIVE" : "INACTIVE");
const durationOf = ({ startsAt, endsAt }: ReservationStatus) => longDuration(endsAt - startsAt);

/** The lines of `sinfo -T`. */
export function reservationTable(
  reservations: readonly ReservationStatus[],
  view: View,
  heading: boolean,
): string[] {
  if (reservations.length === 0) return ["No reservations in the system"];
  const nameWidth = Math.max("RESV_NAME".length, ...reservations.map(({ name }) => name.length));
  const line = (name: string, state: string, start: string, end: string, duration: string, hosts: string) =>
    [
      name.padEnd(nameWidth),
      state.padStart(8),
      start.padStart(19),
      end.padStart(19),
      duration.padStart(11),
      hosts,
    ].join("  ");
  return [
    ...(heading ? [line("RESV_NAME", "STATE", "START_TIME", "END_TIME", "DURATION", "NODELIST")] : []),
    ...reservations.map((it) =>
      line(
        it.name,
        stateOf(it, view),
        view.time(it.startsAt, ""),
        view.time(it.endsAt, ""),
        durationOf(it),
        formatHostList(it.hosts),
      ),
    ),
  ];
}

/** The lines of `scontrol show reservation`. */
export function reservationLines(
  reservation: ReservationStatus,
  all: readonly HostRow[],
  view: View,
): string[] {
  const { name, hosts, startsAt, endsAt, users, accounts } = reservation;
  const names = new Set(hosts);
  const rows = all.filter(({ host }) => names.has(host.host));
  const cores = sum(rows, ({ sockets, coresPerSocket }) => sockets * coresPerSocket);
  return [
    `ReservationName=${name} StartTime=${view.time(startsAt, "")} EndTime=${view.time(endsAt, "")} Duration=${durationOf(reservation)}`,
    `Nodes=${formatHostList(hosts)} NodeCnt=${hosts.length} CoreCnt=${cores} Features=(null) PartitionName=(null) Flags=${isMaintenance(reservation) ? "MAINT," : ""}IGNORE_JOBS,SPEC_NODES`,
    `TRES=cpu=${sum(rows, ({ cpus }) => cpus)}`,
    `Users=${users.join(",") || "(null)"} Groups=(null) Accounts=${accounts.join(",") || "(null)"} Licenses=(null) State=${stateOf(reservation, view)} BurstBuffer=(null) Watts=n/a`,
    "MaxStartDelay=(null)",
  ];
}
