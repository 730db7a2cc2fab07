import type { RunCommand } from "../../events/commands.ts";
import { memberKey } from "../../events/names.ts";
import type { Health } from "./health.ts";
import type { Holdings } from "./holdings.ts";
import type { Journal } from "./journal.ts";
import { commandEntry, type MemberState, reportOf, stateEntry } from "./member-state.ts";
import type { Outbox } from "./outbox.ts";
import type { Ports, Settings } from "./ports.ts";

/** What the members of one agent have in common. */
export interface Host extends Pick<Ports, "clock" | "machine" | "log"> {
  settings: Settings;
  journal: Journal;
  outbox: Outbox;
  holdings: Holdings;
  health: Health;
}

/** A member's state and latest command, kept in step with the journal and the host's holdings. */
export class MemberRecord {
  readonly key: string;
  /** The highest `seq` that is safely on disk. No more than this is acted on, save a stop, or acknowledged. */
  durableSeq = 0;
  /** Its cgroup may have the limits of a change that a crash cut short. */
  inDoubt = false;

  constructor(
    readonly host: Host,
    public state: MemberState,
    public command: RunCommand | null,
  ) {
    this.key = memberKey(state.ref);
    this.hold();
  }

  update(change: Partial<MemberState>): void {
    this.state = { ...this.state, ...change };
    this.host.journal.put(stateEntry(this.state.ref), this.state);
    if ("allocation" in change || "suspendedAt" in change) this.hold();
  }

  setCommand(command: RunCommand | null): void {
    this.command = command;
    if (command) this.host.journal.put(commandEntry(this.state.ref), command);
    else this.host.journal.drop(commandEntry(this.state.ref));
  }

  hold(): void {
    this.host.holdings.set(this.key, this.state.allocation, this.state.suspendedAt !== null);
  }

  report(pace: "send" | "sendSoon" = "send"): void {
    const { outbox, settings, clock } = this.host;
    const ack = this.state.result ? this.state.ack : Math.min(this.state.ack, this.durableSeq);
    outbox[pace](this.key, reportOf({ ...this.state, ack }, settings.host, clock.now()));
  }
}
