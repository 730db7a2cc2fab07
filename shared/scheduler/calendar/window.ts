import { compareHosts, formatHostList } from "../../host-list.ts";
import { isoSeconds, printable, shorten } from "../../text.ts";
import type { Owner } from "../types.ts";

/** A time for which some hosts are set aside. */
export interface Window {
  kind: "reservation" | "maintenance" | "drain";
  /** For a drain, its reason. */
  name: string;
  hosts: ReadonlySet<string>;
  /** Whose jobs may ask to run in it. A job must be on each of the two lists that has a name. */
  users: readonly string[];
  accounts: readonly string[];
  startsAt: number;
  /** Infinite for a drain. */
  endsAt: number;
}

/** How a reason names such a window. */
export const MAINTENANCE = "maintenance reservation";
const MAX_HOSTS_LENGTH = 200;

type Guests = Pick<Window, "users" | "accounts">;

export function isMaintenance({ users, accounts }: Guests): boolean {
  return users.length + accounts.length === 0;
}

/** As in Slurm's commands, a job that names no account has its tenant's name for one. */
export function isOpenTo(window: Guests, { tenant, user, account }: Owner): boolean {
  const admits = (list: readonly string[], name: string) => list.length === 0 || list.includes(name);
  return !isMaintenance(window) && admits(window.users, user) && admits(window.accounts, account || tenant);
}

/** Such as `ada, marie`, `account physics` or `ada in account physics`. */
export function describeGuests(
  { users, accounts }: Guests,
  list: (names: readonly string[]) => string,
): string {
  const noun = accounts.length > 1 ? "accounts" : "account";
  return [list(users), accounts.length > 0 && `${noun} ${list(accounts)}`].filter(Boolean).join(" in ");
}

export function overlaps(window: Pick<Window, "startsAt" | "endsAt">, from: number, to: number): boolean {
  return window.startsAt < to && from < window.endsAt;
}

/** The next time at which a window lets any job in, by ending or by opening to its users. */
export function nextOpening(windows: readonly Window[], after: number): number {
  const times = windows.flatMap(({ kind, startsAt, endsAt }) =>
    kind === "reservation" ? [startsAt, endsAt] : endsAt,
  );
  return Math.min(...times.filter((time) => time > after));
}

/** Names the window with its times, and those of its hosts that are given. */
export function describeWindow({ kind, name, startsAt, endsAt }: Window, hosts: Iterable<string>): string {
  const list = shorten(formatHostList([...hosts].sort(compareHosts)), MAX_HOSTS_LENGTH);
  if (kind === "drain")
    return `${list} (drained: ${printable(name)}; its deadline is ${isoSeconds(startsAt)})`;
  return `${list} (${kind === "maintenance" ? MAINTENANCE : kind} ${name}, from ${isoSeconds(startsAt)} to ${isoSeconds(endsAt)})`;
}
