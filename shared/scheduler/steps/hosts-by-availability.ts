import { LRUCache } from "lru-cache";
import { cached, compareText } from "../../lists.ts";
import type { Host, PoolHosts } from "../placement/pool-hosts.ts";
import type { MemberRequest } from "../placement/request.ts";
import { type Availability, availabilityOf, soonestFirst } from "./availability.ts";

/** Each remembered request has an entry for every host, so only those of the latest gangs are kept. */
const MAX_REQUESTS = 32;

export interface AvailableHost extends Availability {
  host: Host;
}

export function soonestHostFirst(a: AvailableHost, b: AvailableHost): number {
  return soonestFirst(a, b) || compareText(a.host.name, b.host.name);
}

export function latestHostFirst(a: AvailableHost, b: AvailableHost): number {
  return soonestFirst(b, a) || compareText(a.host.name, b.host.name);
}

interface Entry extends AvailableHost {
  isStale: boolean;
}

/** The hosts in order for one request. Few hosts change between two passes, so only those are sorted again. */
class SortedHosts {
  private sorted: Entry[] = [];
  /** Both are in the pool's order. A host on which the member can never fit has no entry. */
  private readonly seen: Host[] = [];
  private readonly entries: (Entry | null)[] = [];

  constructor(private readonly member: MemberRequest) {}

  update(hosts: Iterable<Host>): readonly AvailableHost[] {
    const { seen, entries, member } = this;
    const added: Entry[] = [];
    let [count, hasStale] = [0, false];
    const drop = (entry: Entry | null | undefined) => {
      if (entry) hasStale = entry.isStale = true;
    };
    for (const host of hosts) {
      const position = count++;
      if (seen[position] === host) continue;
      drop(entries[position]);
      const found = availabilityOf(host, [member]);
      const entry = found && { at: found.at, waitsFor: found.waitsFor, host, isStale: false };
      seen[position] = host;
      entries[position] = entry;
      if (entry) added.push(entry);
    }
    seen.length = count;
    entries.splice(count).forEach(drop);
    if (hasStale || added.length > 0) this.merge(added.sort(soonestHostFirst));
    return this.sorted;
  }

  private merge(added: readonly Entry[]): void {
    const merged: Entry[] = [];
    let next = 0;
    for (const old of this.sorted) {
      if (old.isStale) continue;
      for (let entry = added[next]; entry && soonestHostFirst(entry, old) < 0; entry = added[++next])
        merged.push(entry);
      merged.push(old);
    }
    this.sorted = merged.concat(added.slice(next));
  }
}

const byPool = new WeakMap<PoolHosts, LRUCache<string, SortedHosts>>();

/** Every host that could take one such member, open or not, in the order of `soonestHostFirst`. */
export function hostsByAvailability(hosts: PoolHosts, member: MemberRequest): readonly AvailableHost[] {
  const byRequest = cached(byPool, hosts, () => new LRUCache<string, SortedHosts>({ max: MAX_REQUESTS }));
  return cached<string, SortedHosts>(byRequest, member.key, () => new SortedHosts(member)).update(
    hosts.all(),
  );
}

/** Those of such a list that have room by `at`, in the order of `latestHostFirst`. */
export function latestFirst(sorted: readonly AvailableHost[], at: number): AvailableHost[] {
  const reversed: AvailableHost[] = [];
  for (let end = sorted.length, last = sorted[end - 1]; last; last = sorted[end - 1]) {
    let start = end - 1;
    while (start > 0 && soonestFirst(sorted[start - 1] ?? last, last) === 0) start--;
    if (last.at <= at) for (let n = start; n < end; n++) reversed.push(sorted[n] ?? last);
    end = start;
  }
  return reversed;
}
