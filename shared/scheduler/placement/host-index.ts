import { LRUCache } from "lru-cache";
import TinyQueue from "tinyqueue";
import { cached, compareText, firstPassing, rememberingLast } from "../../lists.ts";
import { fits } from "./fit.ts";
import { type FreeResources, stateKey } from "./free-resources.ts";
import { costIn, type Policy } from "./policy.ts";
import type { MemberRequest } from "./request.ts";

/** Hosts in the same state. Once a group has no hosts it is never used again, so its costs cannot go stale. */
export interface IndexedGroup {
  key: string;
  /** Groups are numbered as they appear. */
  serial: number;
  free: FreeResources;
  /** In order of name. */
  hosts: string[];
}

export interface CostedHost {
  host: string;
  cost: number;
}

interface CostedGroup {
  group: IndexedGroup;
  cost: number;
}

/** Ties go by the groups' states and never by their age, so that every index of one pool ranks them alike. */
function cheapestFirst(a: CostedGroup, b: CostedGroup): number {
  return a.cost - b.cost || compareText(a.group.key, b.group.key);
}

/** Bounded by `maxSize`, because with `max` the memory for every entry is set aside at once. */
function lruCache<Value extends object | number>(maxEntries: number): LRUCache<string, Value> {
  return new LRUCache({ maxSize: maxEntries, sizeCalculation: () => 1 });
}

function positionOf(host: string, sorted: readonly string[]): number {
  return firstPassing(sorted.length, (position) => (sorted[position] ?? host) >= host);
}

/** The groups whose cost is known for one member request under one policy. */
interface Ranking {
  policy: Policy;
  costed: TinyQueue<CostedGroup>;
  /** Ranges of serials whose cost is not known yet, oldest first. Each includes `from` and not `to`. */
  unseen: { from: number; to: number }[];
  /** Groups from this serial on are newer than the ranking, so they are in neither list. */
  nextUnlisted: number;
}

/** Requests come and go, so what is remembered about them is bounded. */
const MAX_RANKINGS = 2048;
const MAX_POLICIES_PER_REQUEST = 3;
const MAX_REMEMBERED_REQUESTS = 200_000;
/** Finding that a group does not fit takes about this fraction of the time that working out a cost does. */
const EFFORT_OF_A_MISS = 1 / 8;

/**
 * What is free on each host, with hosts in the same state grouped. Costs are remembered for each request, so
 * a choice looks only at the states that are new since that request's last, and its time does not grow with
 * the number of hosts.
 */
export class HostIndex {
  /** Rises with every change. */
  version = 0;
  private readonly byHost = new Map<string, { free: FreeResources; group: IndexedGroup }>();
  private readonly byKey = new Map<string, IndexedGroup>();
  /** Oldest first. Groups that have emptied are cleared out only now and then. */
  private byAge: IndexedGroup[] = [];
  private nextSerial = 0;
  private readonly rankings = lruCache<Ranking[]>(MAX_RANKINGS);
  /** For each request, the serial below which no group fits it. */
  private readonly firstFitting = lruCache<number>(MAX_REMEMBERED_REQUESTS);
  private readonly keyOf = rememberingLast(stateKey);

  freeOf(host: string): FreeResources | undefined {
    return this.byHost.get(host)?.free;
  }

  groups(): Iterable<IndexedGroup> {
    return this.byKey.values();
  }

  /** Null takes the host out. */
  set(host: string, free: FreeResources | null): void {
    const old = this.byHost.get(host);
    if ((old?.free ?? null) === free) return;
    this.version++;
    const group = free && this.groupFor(free);
    if (free && group) {
      if (group !== old?.group) group.hosts.splice(positionOf(host, group.hosts), 0, host);
      this.byHost.set(host, { free, group });
    } else this.byHost.delete(host);
    if (!old || old.group === group) return;
    old.group.hosts.splice(positionOf(host, old.group.hosts), 1);
    if (old.group.hosts.length === 0) this.byKey.delete(old.group.key);
    if (this.byAge.length > 1.25 * this.byKey.size + 16) this.byAge = [...this.byKey.values()];
  }

  private groupFor(free: FreeResources): IndexedGroup {
    const key = this.keyOf(free);
    return cached(this.byKey, key, () => {
      const group: IndexedGroup = { key, serial: this.nextSerial++, free, hosts: [] };
      this.byAge.push(group);
      return group;
    });
  }

  private positionOfSerial(serial: number): number {
    return firstPassing(this.byAge.length, (position) => (this.byAge[position]?.serial ?? serial) >= serial);
  }

  /** Whether the member fits on any host. */
  anyFits(member: MemberRequest): boolean {
    const from = this.firstFitting.get(member.key) ?? 0;
    let found = this.nextSerial;
    for (let position = this.positionOfSerial(from); position < this.byAge.length; position++) {
      const group = this.byAge[position];
      if (!group || group.hosts.length === 0 || !fits(group.free, member)) continue;
      found = group.serial;
      break;
    }
    if (found !== from) this.firstFitting.set(member.key, found);
    return found < this.nextSerial;
  }

  private rankingOf(member: MemberRequest, policy: Policy): Ranking {
    const known = cached<string, Ranking[]>(this.rankings, member.key, () => []);
    let ranking = known.find((it) => it.policy === policy);
    if (!ranking) {
      const costed = new TinyQueue([], cheapestFirst);
      ranking = { policy, costed, unseen: [], nextUnlisted: this.firstFitting.get(member.key) ?? 0 };
      known.unshift(ranking);
      known.splice(MAX_POLICIES_PER_REQUEST);
    }
    const last = ranking.unseen.at(-1);
    if (last?.to === ranking.nextUnlisted) last.to = this.nextSerial;
    else if (ranking.nextUnlisted < this.nextSerial)
      ranking.unseen.push({ from: ranking.nextUnlisted, to: this.nextSerial });
    ranking.nextUnlisted = this.nextSerial;
    if (ranking.costed.length > 2 * this.byKey.size + 16)
      ranking.costed = new TinyQueue(
        ranking.costed.data.filter(({ group }) => group.hosts.length > 0),
        cheapestFirst,
      );
    return ranking;
  }

  /**
   * Works out the costs of groups, starting at the newest or at the oldest, until half the policy's effort is
   * spent.
   */
  private costUnseen({ policy, costed, unseen }: Ranking, member: MemberRequest, newest: boolean): void {
    let effort = policy.effort / 2;
    while (effort > 0) {
      const span = newest ? unseen.at(-1) : unseen[0];
      if (!span) return;
      let position = newest ? this.positionOfSerial(span.to) - 1 : this.positionOfSerial(span.from);
      for (; effort > 0; position += newest ? -1 : 1) {
        const group = position >= 0 ? this.byAge[position] : undefined;
        if (!group || group.serial < span.from || group.serial >= span.to) break;
        if (newest) span.to = group.serial;
        else span.from = group.serial + 1;
        if (group.hosts.length === 0) continue;
        const cost = costIn(group.free, member, policy);
        if (cost < Number.POSITIVE_INFINITY) costed.push({ group, cost });
        effort -= cost < Number.POSITIVE_INFINITY ? 1 : EFFORT_OF_A_MISS;
      }
      if (effort > 0) unseen.splice(newest ? -1 : 0, 1);
    }
  }

  /**
   * Yields every host that fits, cheapest first among those whose cost is known. Finish or close the
   * generator before changing the index.
   */
  *ranked(member: MemberRequest, policy: Policy): Generator<CostedHost, undefined> {
    const ranking = this.rankingOf(member, policy);
    const { costed, unseen } = ranking;
    const passed = [];
    try {
      do {
        this.costUnseen(ranking, member, true);
        this.costUnseen(ranking, member, false);
        for (let top = costed.peek(); top; top = costed.peek()) {
          for (const host of top.group.hosts) yield { host, cost: top.cost };
          costed.pop();
          if (top.group.hosts.length > 0) passed.push(top);
        }
      } while (unseen.length > 0);
    } finally {
      for (const item of passed) costed.push(item);
    }
  }
}
