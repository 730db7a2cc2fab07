import { HostName, parseJobKey, ReservationName } from "../events/names.ts";
import { groupBy } from "../shared/batches.ts";
import { compareHosts, formatHostList } from "../shared/host-list.ts";
import { InputError } from "../shared/input-error.ts";
import { readWindows } from "../store/reservations.ts";
import type { Link } from "./link.ts";
import { ask, checked, type Prepared, prepare, type RequestOptions } from "./requests.ts";
import { chooseHosts, type HostChoice } from "./reserved-hosts.ts";

export interface ReservationStatus {
  name: string;
  hosts: string[];
  /** In milliseconds since the epoch. */
  startsAt: number;
  endsAt: number;
  /** With no users and no accounts, it is maintenance. */
  users: string[];
  accounts: string[];
}

/** What is left out stays as it is. A new reservation needs its hosts, its start and its duration. */
export interface ReservationChange extends HostChoice {
  startsAt?: number;
  durationMs?: number;
  users?: readonly string[];
  accounts?: readonly string[];
}

/** A job that runs on reserved hosts, and whose time limit does not end before the reservation starts. */
export interface JobInTheWay {
  tenant: string;
  jobId: string;
  hosts: string[];
  /** Null if it has no time limit, or is suspended. */
  endsAt: number | null;
}

/** Those that have not ended, earliest first. */
export async function listReservations({ store }: Pick<Link, "store">): Promise<ReservationStatus[]> {
  return (await readWindows(store, Date.now())).map(({ name, hosts, startsAt, endsAt, users, accounts }) => ({
    name,
    hosts: [...hosts],
    startsAt,
    endsAt,
    users: [...users],
    accounts: [...accounts],
  }));
}

async function jobsInTheWay({ store }: Link, { name, hosts, startsAt }: ReservationStatus) {
  const members = (await store.ledgers.getMany(hosts)).flatMap((ledger, at) =>
    (ledger?.value.entries ?? [])
      .filter(({ endsAt }) => (endsAt ?? Infinity) > startsAt)
      .map(({ id, endsAt }) => ({ ...parseJobKey(id), endsAt, host: hosts[at] ?? "" })),
  );
  const jobs = [...groupBy(members, ({ tenant, jobId }) => `${tenant} ${jobId}`).values()].flatMap(
    (own): JobInTheWay[] => {
      const [{ tenant = "", jobId = "", endsAt = null } = {}] = own;
      return [{ tenant, jobId, hosts: [...new Set(own.map(({ host }) => host))], endsAt }];
    },
  );
  const records = await store.jobs.getMany(jobs);
  return jobs.filter((_, at) => records[at]?.value.changed?.reservation !== name);
}

async function send(link: Link, request: Prepared, options: RequestOptions): Promise<void> {
  if (!link.config.operator) throw new InputError("only an operator may set or remove a reservation");
  await ask(link, request, () => link.store.operatorAnswers.get(request.ref), options);
}

async function hostsFor(link: Link, name: string, change: ReservationChange) {
  if (change.pool === undefined && change.count === undefined) return change.hosts;
  const before = (await listReservations(link)).find((each) => each.name === name);
  const startsAt = change.startsAt ?? before?.startsAt ?? Date.now();
  const durationMs = change.durationMs ?? (before ? before.endsAt - before.startsAt : 0);
  return chooseHosts(link, change, { name, startsAt, endsAt: startsAt + durationMs });
}

/** Makes or changes a reservation. It stops no job, and returns those that are in its way. */
export async function setReservation(
  link: Link,
  name: string,
  wanted: ReservationChange,
  options: RequestOptions,
): Promise<JobInTheWay[]> {
  const { startsAt, durationMs, users, accounts } = wanted;
  checked(ReservationName, name, "a reservation's name");
  if (durationMs === 0) throw new InputError("a reservation must last for some time; to end one, remove it");
  const hosts = await hostsFor(link, name, wanted);
  const names = hosts && [...new Set(hosts)].map((host) => checked(HostName, host, "a host's name"));
  const change = {
    ...(names && { hostList: formatHostList(names.sort(compareHosts)) }),
    ...{ name, startsAt, durationMs, users: users && [...new Set(users)] },
    accounts: accounts && [...new Set(accounts)],
  };
  await send(link, prepare(link, "Set Reservation", change, false), options);
  const reservation = (await listReservations(link)).find((each) => each.name === name);
  return reservation ? jobsInTheWay(link, reservation) : [];
}

export function removeReservation(link: Link, name: string, options: RequestOptions): Promise<void> {
  return send(link, prepare(link, "Remove Reservation", { name }, false), options);
}
