import { compareHosts } from "../shared/host-list.ts";
import { InputError } from "../shared/input-error.ts";
import { overlaps, type Window } from "../shared/scheduler/calendar/window.ts";
import { plural, quoted } from "../shared/text.ts";
import { asPart, hasHost } from "../store/pool-parts.ts";
import { readWindows } from "../store/reservations.ts";
import { type HostStatus, listHosts } from "./hosts.ts";
import type { Link } from "./link.ts";

/** Each of these narrows the hosts of the one before. With no `hosts`, the choice begins from every host. */
export interface HostChoice {
  hosts?: readonly string[] | undefined;
  pool?: string | undefined;
  /** Berth chooses so many, among those that are in service and not set aside at that time. */
  count?: number | undefined;
}

type Period = Pick<Window, "name" | "startsAt" | "endsAt">;

async function inPool({ store }: Link, hosts: HostStatus[], pool: string): Promise<HostStatus[]> {
  const record = (await store.pools.get(pool))?.value;
  if (!record) throw new InputError(`there is no pool ${quoted(pool)}; "berth pools" lists them`);
  return hosts.filter((host) => hasHost(asPart(record), host.pool, host.profile?.offer.labels));
}

/** The hosts that will be empty soonest once the period starts. It keeps those that the reservation has already. */
async function best({ store }: Link, hosts: HostStatus[], count: number, period: Period): Promise<string[]> {
  const windows = await readWindows(store, Date.now());
  const own = windows.find(({ name }) => name === period.name);
  const others = windows.filter((it) => it !== own && overlaps(it, period.startsAt, period.endsAt));
  const open = hosts
    .filter(({ host, state }) => state === "READY" && !others.some((window) => window.hosts.has(host)))
    .map(({ host }) => host);
  if (open.length < count)
    throw new InputError(
      `it needs ${plural(count, "host")}, and ${open.length} of the ${hosts.length} to choose from are in service and not set aside at that time`,
    );
  const ledgers = await store.ledgers.getMany(open);
  return open
    .map((host, at) => {
      const ends = (ledgers[at]?.value.entries ?? []).map(({ endsAt }) => endsAt ?? Number.MAX_VALUE);
      return { host, isNew: Number(!own?.hosts.has(host)), emptyAt: Math.max(period.startsAt, ...ends) };
    })
    .sort((a, b) => a.isNew - b.isNew || a.emptyAt - b.emptyAt || compareHosts(a.host, b.host))
    .slice(0, count)
    .map(({ host }) => host);
}

/** The hosts for a reservation. They are chosen once, so a host that fails later is not replaced. */
export async function chooseHosts(link: Link, choice: HostChoice, period: Period): Promise<string[]> {
  const { hosts: names, pool, count } = choice;
  if (count !== undefined && !(Number.isInteger(count) && count > 0))
    throw new InputError("a reservation's count of hosts must be a whole number above 0");
  const named = await listHosts(link, { names });
  const hosts = pool === undefined ? named : await inPool(link, named, pool);
  if (hosts.length === 0)
    throw new InputError(
      `a reservation needs a host, and ${pool ? `pool ${pool} has none of those` : "there is none"}`,
    );
  return count === undefined ? hosts.map(({ host }) => host) : best(link, hosts, count, period);
}
