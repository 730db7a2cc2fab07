import * as z from "zod";
import { VERSION } from "../../events/names.ts";
import type { HostProfile } from "../../events/reports.ts";
import type { Journal } from "./journal.ts";
import { asReason } from "./member-state.ts";
import type { Outbox } from "./outbox.ts";
import type { Clock, HostDescription } from "./ports.ts";

const ENTRY = "revision";

/** What the host says of itself, and the revision that orders it. */
export class Registration {
  private profile: HostProfile | null = null;
  private said = "";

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
    const said = JSON.stringify(description);
    if (said === this.said) return;
    this.said = said;
    // The clock keeps revisions rising when the journal cannot, as when the news is that its disk is full.
    const revision = Math.max(z.int().catch(0).parse(this.journal.get(ENTRY)) + 1, this.clock.now());
    this.journal.put(ENTRY, revision);
    const profile = { ...description, incarnation: this.journal.incarnation, revision };
    void this.journal.flush().then(() => {
      this.profile = profile;
      this.hello();
    });
  }

  hello(): void {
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
