import { messageOf } from "../../shared/input-error.ts";
import type { Cancel, Ports } from "./ports.ts";

/** Why the host should take no new jobs. It drains at the first trouble, and heals once clean for a while. */
export class Health {
  drainReason: string | null = null;
  private readonly troubles = new Map<string, string>();
  private readonly cleaning = new Set<string>();
  /** Looked at again even if someone else removes their cgroups, so that the trouble clears. */
  private readonly orphansInTrouble = new Set<string>();
  private cancelHealing: Cancel | null = null;

  constructor(
    private readonly ports: Pick<Ports, "machine" | "clock" | "log">,
    private readonly healAfterMs: number | null,
    private readonly changed: () => void,
  ) {}

  setTrouble(subject: string, reason: string | null): void {
    if (reason === (this.troubles.get(subject) ?? null)) return;
    if (reason === null) this.troubles.delete(subject);
    else this.troubles.set(subject, reason);
    this.cancelHealing?.();
    if (this.troubles.size > 0) this.drain([...this.troubles.values()].join("; "));
    else if (this.healAfterMs !== null)
      this.cancelHealing = this.ports.clock.after(this.healAfterMs, () => this.drain(null));
  }

  /** Kills and removes each cgroup that no live member accounts for. */
  async cleanOrphans(isLive: (key: string) => boolean): Promise<void> {
    const keys = new Set([...this.ports.machine.list(), ...this.orphansInTrouble]);
    const orphans = [...keys].filter((key) => !isLive(key) && !this.cleaning.has(key));
    await Promise.all(orphans.map((key) => this.clean(key)));
  }

  private async clean(key: string): Promise<void> {
    const { machine, log } = this.ports;
    this.cleaning.add(key);
    let trouble: string | null;
    try {
      trouble = await machine.kill(key);
      if (trouble === null) {
        await machine.remove(key);
        log.info({ member: key }, "removed an orphan cgroup");
      }
    } catch (error) {
      trouble = messageOf(error);
    }
    if (trouble === null) this.orphansInTrouble.delete(key);
    else this.orphansInTrouble.add(key);
    this.setTrouble(key, trouble && `the orphan cgroup ${key} cannot be removed: ${trouble}`);
    this.cleaning.delete(key);
  }

  private drain(reason: string | null): void {
    this.drainReason = reason;
    if (reason === null) this.ports.log.info({}, "the host is clean again");
    else this.ports.log.warn({ reason }, "draining the host");
    this.changed();
  }
}
