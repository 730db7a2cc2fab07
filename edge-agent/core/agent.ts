import { type Command, RunCommand, type Spawn, type StopCommand } from "../../events/commands.ts";
import { memberKey, VERSION } from "../../events/names.ts";
import { mapLimited } from "../../shared/batches.ts";
import { messageOf } from "../../shared/input-error.ts";
import { HOUR_MS, SECOND_MS } from "../../shared/units.ts";
import { Health } from "./health.ts";
import { Holdings } from "./holdings.ts";
import { Inbox, type Unreadable } from "./inbox.ts";
import { Journal } from "./journal.ts";
import { Member } from "./member.ts";
import { type Host, MemberRecord } from "./member-record.ts";
import {
  commandEntry,
  fromTombstone,
  MemberState,
  reportOf,
  STATE_PREFIX,
  stateEntry,
} from "./member-state.ts";
import { Operations } from "./operations.ts";
import { Outbox } from "./outbox.ts";
import { type HostDescription, type Ports, type Settings, sleep } from "./ports.ts";
import { Registration } from "./registration.ts";

const JOURNAL_CHECK_MS = 2 * SECOND_MS;

/** The agent's decisions, over ports: nothing in this folder touches a file, a process or the network. */
export class Agent {
  private readonly members = new Map<string, Member>();
  private readonly host: Host;
  private readonly registration: Registration;
  private readonly operations: Operations;
  /** Until every member has been looked for, none may act. */
  private resumed = false;
  private eviction: HostDescription["drain"] = null;
  private description: HostDescription | null = null;

  constructor(
    private readonly ports: Ports,
    settings: Settings,
  ) {
    const { clock, machine, log } = ports;
    const journal = new Journal(ports);
    const outbox = new Outbox(ports);
    const holdings = new Holdings((cpus) => machine.share(cpus));
    const health = new Health(ports, settings.healAfterMs, () => this.register());
    this.host = { clock, machine, log, settings, journal, outbox, holdings, health };
    this.registration = new Registration(settings.host, journal, outbox, clock);
    this.operations = new Operations(this.host);
  }

  /** Returns once journalled members are adopted and the queue is being read. The agent then runs for ever. */
  async start(): Promise<void> {
    const { machine, journal, health, settings } = this.host;
    machine.listen({
      exited: (key) => this.resumed && this.members.get(key)?.wake(),
      spawnAsked: (key, target, spawn) => this.forwardSpawn(key, target, spawn),
    });
    // No host may be known by an incarnation that a crash could take back.
    if (journal.isNew) await journal.durable();
    for (const value of journal.valuesUnder(STATE_PREFIX)) {
      const state = MemberState.parse(value);
      this.add(state, RunCommand.nullable().parse(journal.get(commandEntry(state.ref)) ?? null));
    }
    await this.discover();
    await mapLimited(this.members.values(), (member) => member.recover());
    this.resumed = true;
    for (const member of this.members.values()) void member.resume();
    this.operations.resume();

    const isLive = (key: string) => this.members.get(key)?.needsCgroup === true;
    // An orphan may be on any CPU, so no job starts until each has been killed or has drained the host.
    await health.cleanOrphans(isLive);
    this.register();
    void new Inbox(this.ports, (command) => this.handle(command)).run();
    void this.every(settings.heartbeatMs, () => this.registration.heartbeat(this.liveCount()));
    void this.every(settings.healthMs, () => health.cleanOrphans(isLive));
    void this.every(settings.discoveryMs, () => this.discover().then(() => this.register()));
    void this.every(JOURNAL_CHECK_MS, () =>
      health.setTrouble("journal", journal.fault && `the journal cannot be written: ${journal.fault}`),
    );
    void this.every(HOUR_MS, () => machine.sweep((key) => this.members.has(key)), SECOND_MS);
  }

  /** Writes out what was not urgent, before the process ends. Jobs run on. */
  async close(): Promise<void> {
    await this.host.journal.flush();
  }

  /** The host is about to be taken away. The control plane then moves the jobs that allow it. */
  evict(reason: string): void {
    this.eviction = { reason, evict: true };
    this.register();
  }

  private async handle(command: Command | Unreadable): Promise<void> {
    switch (command.type) {
      case "run":
      case "stop":
        return this.toMember(command);
      case "receipt": {
        const key = memberKey(command.ref);
        if (this.members.get(key)?.forget()) this.members.delete(key);
        return;
      }
      case "unreadable":
        return this.turnDown(command);
      case "describe":
        return this.registration.describe(command.revision);
      case "operate":
        return this.operations.receive(command);
    }
  }

  private async toMember(command: RunCommand | StopCommand): Promise<void> {
    const { journal, outbox, machine, settings, clock } = this.host;
    const { ref, seq } = command;
    const member = this.members.get(memberKey(ref));
    if (member) return member.receive(command);
    const tombstone = journal.tombstone(stateEntry(ref));
    if (tombstone === undefined) {
      return this.add(MemberState.parse({ ref, bootId: machine.bootId }), null).receive(command);
    }
    const state = fromTombstone(ref, tombstone);
    outbox.send(
      memberKey(ref),
      reportOf({ ...state, ack: Math.max(state.ack, seq) }, settings.host, clock.now()),
    );
  }

  /** Left unanswered, the job would wait here for ever, though another host may be able to run it. */
  private turnDown({ ref, seq, incarnation, fault }: Unreadable): void {
    const { journal, machine } = this.host;
    const isKnown = this.members.has(memberKey(ref)) || journal.tombstone(stateEntry(ref)) !== undefined;
    if (isKnown || incarnation !== journal.incarnation) return;
    const member = this.add(MemberState.parse({ ref, bootId: machine.bootId, ack: seq }), null);
    member.refuse(`this host's agent cannot read the job (${fault}); upgrade the agent`);
  }

  private add(state: MemberState, command: RunCommand | null): Member {
    const member = new Member(new MemberRecord(this.host, state, command));
    this.members.set(member.record.key, member);
    return member;
  }

  private forwardSpawn(key: string, target: number, spawn: Spawn): void {
    const ref = this.members.get(key)?.record.state.ref;
    const { outbox, settings } = this.host;
    if (!ref) return;
    outbox.send(`${key}/${spawn.id}`, {
      version: VERSION,
      host: settings.host,
      type: "spawn",
      ref,
      target,
      spawn,
    });
  }

  private liveCount(): number {
    return [...this.members.values()].filter(({ record }) => !record.state.result).length;
  }

  private async discover(): Promise<void> {
    this.description = await this.host.machine.describe();
    this.host.holdings.offer(this.description.offer.topology.cpus.map(({ id }) => id));
  }

  private register(): void {
    const { description, eviction, host } = this;
    if (description)
      this.registration.update(
        { ...description, drain: eviction ?? description.drain },
        host.health.drainReason,
      );
  }

  private async every(periodMs: number, task: () => unknown, firstMs = periodMs): Promise<never> {
    for (let waitMs = firstMs; ; waitMs = periodMs) {
      await sleep(this.host.clock, waitMs);
      try {
        await task();
      } catch (error) {
        this.host.log.warn({ error: messageOf(error) }, "a periodic task failed");
      }
    }
  }
}
