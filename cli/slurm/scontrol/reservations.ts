// `scontrol create`, `update` and `delete`, for reservations.
import type { BerthClient } from "../../../client/client.ts";
import { parsePositive, within } from "../../../client/job-input/values.ts";
import { parseWhen } from "../../../client/job-input/when.ts";
import type { ReservationChange, ReservationStatus } from "../../../client/reservations.ts";
import { DEFAULT_POOL } from "../../../events/job-spec.ts";
import { InputError } from "../../../shared/input-error.ts";
import { isMaintenance } from "../../../shared/scheduler/calendar/window.ts";
import { DAY_MS } from "../../../shared/units.ts";
import { commaList } from "../../operator.ts";
import { describeJobsInTheWay, reservedHosts } from "../../reservations.ts";
import { printLines } from "../../terminal.ts";
import { ExactError } from "../command.ts";
import { withCluster } from "../view/cluster.ts";
import { parseMinutes } from "../view/minutes.ts";
import { complain } from "../view/output.ts";
import type { ScontrolFlags } from "./flags.ts";
import { keyword } from "./keyword.ts";
import { readSettings, type Setting, unsupported, withEntityJoined } from "./settings.ts";

export const RESERVATION_KEY = { "res|ervationname": "name" } as const;
const KEYS = {
  ...RESERVATION_KEY,
  "st|arttime": "start",
  "e|ndtime": "end",
  "d|uration": "duration",
  "nodes|": "hosts",
  "nodec|nt": "count",
  "nodeco|unt": "count",
  "p|artitionname": "pool",
  "u|sers": "users",
  "a|ccounts": "accounts",
  "fl|ags": "flags",
} as const;
type Given = Partial<Record<(typeof KEYS)[keyof typeof KEYS], string>>;

/** Slurm gives a reservation with no end this long. */
const UNLIMITED_MS = 365 * DAY_MS;

/** `signed` names the settings that may be added to or taken from, as in `Users+=ada`. */
function readGiven(settings: readonly Setting[], signed: readonly (keyof Given)[] = []): Given {
  const given: Given = {};
  for (const setting of settings) {
    const key = keyword(setting.key, KEYS);
    const isKnownFlag = (flag: string) => /^(maint(enance)?|ignore_jobs)$/i.test(flag);
    if (
      !key ||
      (/^[+-]/.test(setting.value) && !signed.includes(key)) ||
      (key === "flags" && !commaList(setting.value).every(isKnownFlag))
    )
      throw unsupported(setting);
    given[key] = setting.value;
  }
  return given;
}

/** Does an operator's work, and words a refusal as Slurm would. */
function asOperator(lead: string, flags: ScontrolFlags, work: (client: BerthClient) => Promise<void>) {
  return withCluster(lead, flags.clusters, async (client) => {
    try {
      await work(client);
      return 0;
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      const text = client.config.operator ? "Requested reservation is invalid" : "Invalid user id";
      throw new ExactError(`${lead}: ${text}\nberth: ${error.message}`);
    }
  });
}

/** As in Slurm, a name with no sign of its own has that of the name before it. */
function namesFrom(list: string | undefined, before: readonly string[] = []): readonly string[] {
  if (list === undefined) return before;
  if (!/^[+-]/.test(list)) return commaList(list);
  const names = new Set(before);
  let adds = true;
  for (const word of commaList(list)) {
    if (/^[+-]/.test(word)) adds = word.startsWith("+");
    names[adds ? "add" : "delete"](word.replace(/^[+-]/, ""));
  }
  return [...names];
}

function guestsFrom(given: Given, before?: ReservationStatus): Pick<ReservationChange, "users" | "accounts"> {
  // Slurm wants a user even for maintenance, where sites write root.
  if (/maint/i.test(given.flags ?? "")) return { users: [], accounts: [] };
  if (given.users === undefined && given.accounts === undefined) return {};
  const after = {
    users: namesFrom(given.users, before?.users),
    accounts: namesFrom(given.accounts, before?.accounts),
  };
  if (before && !isMaintenance(before) && isMaintenance(after))
    throw new InputError(
      "that would leave it with no users or accounts; delete it, or give Flags=MAINT for maintenance",
    );
  return after;
}

function durationFrom(text: string, before?: ReservationStatus): number {
  const givenMs = parseMinutes(text.replace(/^[+-]/, "")) ?? UNLIMITED_MS;
  if (!before || !/^[+-]/.test(text)) return givenMs;
  const durationMs = before.endsAt - before.startsAt + (text.startsWith("+") ? givenMs : -givenMs);
  if (durationMs <= 0) throw new InputError("its end must be after its start");
  return durationMs;
}

async function set(
  client: BerthClient,
  name: string,
  given: Given,
  before?: ReservationStatus,
): Promise<void> {
  const now = Date.now();
  const startsAt = given.start === undefined ? undefined : parseWhen(given.start, now);
  const untilEnd = given.end && parseWhen(given.end, now) - (startsAt ?? before?.startsAt ?? now);
  if (untilEnd !== undefined && !(untilEnd && untilEnd > 0))
    throw new InputError("its end must be after its start");
  const count =
    given.count === undefined ? undefined : within("NodeCnt", () => parsePositive(given.count ?? ""));
  const inTheWay = await client.setReservation(name, {
    hosts:
      given.hosts === undefined
        ? undefined
        : await reservedHosts(client, given.hosts.replace(/^all$/i, "ALL")),
    // Slurm counts hosts in the default partition unless it is told where.
    pool: given.pool ?? (count !== undefined && given.hosts === undefined ? DEFAULT_POOL : undefined),
    count,
    startsAt,
    durationMs: given.duration === undefined ? untilEnd : durationFrom(given.duration, before),
    ...guestsFrom(given, before),
  });
  for (const line of describeJobsInTheWay(inTheWay)) complain(`scontrol: warning: ${line}`);
}

function unusedName({ users = "", accounts = "" }: Given, known: readonly ReservationStatus[]): string {
  const owner = commaList(accounts || users)[0]?.replace(/[^\w.-]|^[_.-]/g, "") || "maintenance";
  let count = 1;
  while (known.some(({ name }) => name === `${owner}_${count}`)) count++;
  return `${owner}_${count}`;
}

function requireReservation(word: string, verb: string): void {
  if (!keyword(word.split("=")[0], RESERVATION_KEY))
    throw new InputError(
      `Berth's scontrol can ${verb} only a reservation; "berth pools" and "berth hosts" do the rest`,
    );
}

export function create(words: string[], flags: ScontrolFlags): Promise<number> {
  const entity = words.find((word) => keyword(word.split("=")[0], RESERVATION_KEY)) ?? "";
  requireReservation(entity, "create");
  const given = readGiven(readSettings(words.filter((word) => word !== entity || word.includes("="))));
  return asOperator("Error creating the reservation", flags, async (client) => {
    const known = await client.reservations();
    const name = given.name ?? unusedName(given, known);
    if (known.some((each) => each.name === name))
      throw new InputError(`there is a reservation ${name} already`);
    await set(client, name, given);
    printLines([`Reservation created: ${name}`]);
  });
}

export function updateReservation(settings: readonly Setting[], flags: ScontrolFlags): Promise<number> {
  const given = readGiven(settings, ["users", "accounts", "duration"]);
  return asOperator("Error updating the reservation", flags, async (client) => {
    const before = (await client.reservations()).find(({ name }) => name === given.name);
    if (!before) throw new InputError(`there is no reservation ${given.name}`);
    await set(client, before.name, given, before);
    printLines(["Reservation updated."]);
  });
}

export function remove(words: string[], flags: ScontrolFlags): Promise<number> {
  requireReservation(words[0] ?? "", "delete");
  const { name = "" } = readGiven(readSettings(withEntityJoined(words)));
  return asOperator(`delete_reservation ${name}`, flags, (client) => client.removeReservation(name));
}
