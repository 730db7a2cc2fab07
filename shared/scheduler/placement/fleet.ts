import TinyQueue from "tinyqueue";
import { cached, compareText, firstPassing } from "../../lists.ts";
import { fits } from "./fit.ts";
import type { Need } from "./need.ts";
import { costIn, type Policy } from "./policy.ts";
import { type Room, roomKey } from "./room.ts";

/** Hosts in one state. A group that has emptied is never used again. */
export interface Group {
  key: string;
  serial: number;
  room: Room;
  /** In order of name. */
  hosts: string[];
}

export interface Candidate {
  host: string;
  cost: number;
}

interface CostedGroup {
  group: Group;
  cost: number;
}

/** Ties go by what the groups hold and never by their age, so that every index of one pool ranks them alike. */
function cheapestFirst(a: CostedGroup, b: CostedGroup): number {
  return a.cost - b.cost || compareText(a.group.key, b.group.key);
}

function positionOf(host: string, sorted: readonly string[]): number {
  return firstPassing(sorted.length, (at) => (sorted[at] ?? host) >= host);
}

/** The groups costed so far for one need under one policy. */
interface Ranking {
  policy: Policy;
  costed: TinyQueue<CostedGroup>;
  /** Spans of serials not yet costed, oldest first; each includes `from` and not `to`. */
  unseen: { from: number; to: number }[];
  /** Groups from this serial on are in neither. */
  horizon: number;
}

/** Bounds on what is remembered of needs, which come and go. */
const MAX_RANKINGS = 2048;
const MAX_MISSES = 200_000;
/** Passing over a group that does not fit takes about this part of the time it takes to cost one. */
const EFFORT_OF_A_MISS = 1 / 8;

/**
 * Rooms by host, grouped by state. Each need remembers what it has costed, so a choice looks only at the
 * states that have appeared since its last one, and its time does not grow with the number of hosts.
 */
export class Fleet {
  /** Rises with every change. */
  version = 0;
  private readonly members = new Map<string, { room: Room; group: Group }>();
  private readonly byKey = new Map<string, Group>();
  /** By serial, with some that have emptied. */
  private log: Group[] = [];
  private nextSerial = 0;
  private readonly rankings = new Map<string, Ranking[]>();
  /** By need: no group below this serial fits it. */
  private readonly misses = new Map<string, number>();

  get size(): number {
    return this.members.size;
  }

  roomOf(host: string): Room | undefined {
    return this.members.get(host)?.room;
  }

  groups(): Iterable<Group> {
    return this.byKey.values();
  }

  /** Null takes the host out. */
  set(host: string, room: Room | null): void {
    const old = this.members.get(host);
    if ((old?.room ?? null) === room) return;
    this.version++;
    const group = room && this.groupFor(room);
    if (room && group) {
      if (group !== old?.group) group.hosts.splice(positionOf(host, group.hosts), 0, host);
      this.members.set(host, { room, group });
    } else this.members.delete(host);
    if (!old || old.group === group) return;
    old.group.hosts.splice(positionOf(host, old.group.hosts), 1);
    if (old.group.hosts.length === 0) this.byKey.delete(old.group.key);
    if (this.log.length > 1.25 * this.byKey.size + 16) this.log = [...this.byKey.values()];
  }

  private groupFor(room: Room): Group {
    const key = roomKey(room);
    return cached(this.byKey, key, () => {
      const group: Group = { key, serial: this.nextSerial++, room, hosts: [] };
      this.log.push(group);
      return group;
    });
  }

  private placeOf(serial: number): number {
    return firstPassing(this.log.length, (at) => (this.log[at]?.serial ?? serial) >= serial);
  }

  /** Whether any host fits the need. */
  holds(need: Need): boolean {
    if (this.misses.size > MAX_MISSES) this.misses.clear();
    for (let at = this.placeOf(this.misses.get(need.key) ?? 0); at < this.log.length; at++) {
      const group = this.log[at];
      if (!group || group.hosts.length === 0 || !fits(group.room, need)) continue;
      this.misses.set(need.key, group.serial);
      return true;
    }
    this.misses.set(need.key, this.nextSerial);
    return false;
  }

  private rankingOf(need: Need, policy: Policy): Ranking {
    if (this.rankings.size >= MAX_RANKINGS && !this.rankings.has(need.key)) this.rankings.clear();
    const known = cached(this.rankings, need.key, () => []);
    let ranking = known.find((it) => it.policy === policy);
    if (!ranking) {
      const costed = new TinyQueue([], cheapestFirst);
      ranking = { policy, costed, unseen: [], horizon: this.misses.get(need.key) ?? 0 };
      known.unshift(ranking);
      known.splice(3);
    }
    const last = ranking.unseen.at(-1);
    if (last?.to === ranking.horizon) last.to = this.nextSerial;
    else if (ranking.horizon < this.nextSerial)
      ranking.unseen.push({ from: ranking.horizon, to: this.nextSerial });
    ranking.horizon = this.nextSerial;
    if (ranking.costed.length > 2 * this.byKey.size + 16)
      ranking.costed = new TinyQueue(
        ranking.costed.data.filter(({ group }) => group.hosts.length > 0),
        cheapestFirst,
      );
    return ranking;
  }

  /** Costs unseen groups, from the newest or from the oldest, until the effort is spent. */
  private survey({ policy, costed, unseen }: Ranking, need: Need, newest: boolean): void {
    let effort = policy.effort / 2;
    while (effort > 0) {
      const span = newest ? unseen.at(-1) : unseen[0];
      if (!span) return;
      let at = newest ? this.placeOf(span.to) - 1 : this.placeOf(span.from);
      for (; effort > 0; at += newest ? -1 : 1) {
        const group = at >= 0 ? this.log[at] : undefined;
        if (!group || group.serial < span.from || group.serial >= span.to) break;
        if (newest) span.to = group.serial;
        else span.from = group.serial + 1;
        if (group.hosts.length === 0) continue;
        const cost = costIn(group.room, need, policy);
        if (cost < Number.POSITIVE_INFINITY) costed.push({ group, cost });
        effort -= cost < Number.POSITIVE_INFINITY ? 1 : EFFORT_OF_A_MISS;
      }
      if (effort > 0) unseen.splice(newest ? -1 : 0, 1);
    }
  }

  /** Every host that fits, cheapest first as far as the policy's effort goes. Close it before any change. */
  *ranked(need: Need, policy: Policy): Generator<Candidate, undefined> {
    const ranking = this.rankingOf(need, policy);
    const { costed, unseen } = ranking;
    const passed = [];
    try {
      do {
        this.survey(ranking, need, true);
        this.survey(ranking, need, false);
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
