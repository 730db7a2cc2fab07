import * as z from "zod";
import { VERSION } from "../../events/names.ts";
import type { HostProfile } from "../../events/reports.ts";
import { isSame } from "../../shared/plain-data.ts";
import type { Journal } from "./journal.ts";
import { asReason } from "./member-state.ts";
import type { Outbox } from "./outbox.ts";
import type { Clock, HostDescription } from "./ports.ts";

const ENTRY = "revision";
/** Clears any revisions that the last agent gave out and could not journal. */
const STEP_AT_START = 1000;

/** What the host says of itself, and the revision that orders it. */
export class Registration {
  private profile: HostProfile | null = null;
  private said: HostDescription | null = null;

  constructor(
    private readonly host: string,
    private readonly journal: Journal,
    private readonly outbox: Outbox,
    private readonly clock: Clock,
  ) {}

  /** Says hello if anything differs from the last time. */
  update(found: HostDescription, drainReason: string | null): void {
    const description = {
      ...found,
      warnings: found.warnings.slice(0, 100).map(asReason),
      drain: found.drain ?? (drainReason === null ? null : { reason: asReason(drainReason), evict: false }),
    };
    if (isSame(description, this.said)) return;
    this.announce(description, this.revision + (this.said ? 1 : STEP_AT_START));
  }

  /** Says hello again, with a revision above `onRecord` if that is ahead of its own. */
  describe(onRecord = 0): void {
    if (this.said && onRecord > this.revision) this.announce(this.said, onRecord + 1);
    else this.hello();
  }

  private get revision(): number {
    return z.int().catch(0).parse(this.journal.get(ENTRY));
  }

  private announce(description: HostDescription, least: number): void {
    this.said = description;
    // The clock keeps revisions rising when the journal cannot, as when the news is that its disk is full.
    const revision = Math.max(least, this.clock.now());
    this.journal.put(ENTRY, revision);
    const profile = { ...description, incarnation: this.journal.incarnation, revision };
    void this.journal.flush().then(() => {
      this.profile = profile;
      this.hello();
    });
  }

  private hello(): void {
    const { host, profile } = this;
    if (profile) this.outbox.send("hello", { version: VERSION, host, type: "hello", profile });
  }

  heartbeat(jobs: number): void {
    if (!this.profile) return;
    const { incarnation, revision } = this.profile;
    const { host } = this;
    this.outbox.send("heartbeat", { version: VERSION, host, type: "heartbeat", incarnation, revision, jobs });
  }
}
