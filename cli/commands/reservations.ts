import type { Command } from "commander";
import { parsePositive, within } from "../../client/job-input/values.ts";
import { parseWhen } from "../../client/job-input/when.ts";
import type { ReservationStatus } from "../../client/reservations.ts";
import { formatHostList } from "../../shared/host-list.ts";
import { describeGuests } from "../../shared/scheduler/calendar/window.ts";
import { parseDuration } from "../../shared/units.ts";
import { withClient } from "../connect.ts";
import { asOperator, commaList } from "../operator.ts";
import { describeJobsInTheWay, reservedHosts } from "../reservations.ts";
import { columns, note, printJson, printLines } from "../terminal.ts";
import { formatTime } from "../views/status.ts";

interface SetFlags {
  hosts?: string;
  pool?: string;
  count?: number;
  start?: number;
  for?: number;
  users?: string[] | false;
  accounts?: string[] | false;
  json?: boolean;
}

const WHAT = "set or remove a reservation";

function print(reservations: ReservationStatus[]): void {
  const rows = reservations.map(({ name, hosts, startsAt, endsAt, ...guests }) => [
    name,
    startsAt <= Date.now() ? "ACTIVE" : "FUTURE",
    formatTime(startsAt),
    formatTime(endsAt),
    formatHostList(hosts),
    describeGuests(guests, String) || "(maintenance)",
  ]);
  printLines(columns([["NAME", "STATE", "START", "END", "HOSTS", "FOR"], ...rows]));
}

export function define(command: Command): void {
  command
    .command("list", { isDefault: true })
    .description("List the reservations that have not ended")
    .option("--json", "print JSON")
    .action(async ({ json }: { json?: boolean }) =>
      (json ? printJson : print)(await withClient((client) => client.reservations())),
    );

  command
    .command("set")
    .description("Set hosts aside for a time, or change the settings that are given. It stops no job")
    .argument("<name>")
    .option("--hosts <LIST>", "names or ranges, such as gpu-[01-04], or ALL")
    .option("--pool <NAME>", "only this pool's hosts, or all of them if there is no --hosts")
    .option("--count <N>", "only so many hosts: those that will be free soonest", (text) =>
      within("--count", () => parsePositive(text)),
    )
    .option("--start <WHEN>", "such as now, now+2h or 2030-01-31T08:00", (text) =>
      within("--start", () => parseWhen(text, Date.now())),
    )
    .option("--for <DURATION>", "how long it lasts, such as 4h", (text) =>
      within("--for", () => parseDuration(text)),
    )
    .option(
      "--users <LIST>",
      "who may submit to it; with no users and no accounts, it is maintenance",
      commaList,
    )
    .option("--no-users", "empty that list")
    .option("--accounts <LIST>", "the accounts whose jobs may run in it", commaList)
    .option("--no-accounts", "empty that list")
    .option("--json", "print JSON")
    .action((name: string, flags: SetFlags) =>
      asOperator(WHAT, async (client) => {
        const inTheWay = await client.setReservation(name, {
          hosts: flags.hosts === undefined ? undefined : await reservedHosts(client, flags.hosts),
          pool: flags.pool,
          count: flags.count,
          startsAt: flags.start,
          durationMs: flags.for,
          users: flags.users === false ? [] : flags.users,
          accounts: flags.accounts === false ? [] : flags.accounts,
        });
        const own = (await client.reservations()).filter((each) => each.name === name);
        if (flags.json) return printJson({ ...own[0], inTheWay });
        print(own);
        for (const line of describeJobsInTheWay(inTheWay)) note(line);
      }),
    );

  command
    .command("remove")
    .description("End a reservation, or call it off. Jobs that run in it go on")
    .argument("<name>")
    .action((name: string) => asOperator(WHAT, (client) => client.removeReservation(name)));
}
