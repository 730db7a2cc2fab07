import { messageOf } from "../../shared/input-error.ts";
import type { Cancel, Ports } from "./ports.ts";

/**
 * Tracks why the host should take no new jobs. It drains the host at the first problem, and undrains it once
 * there has been none for a while.
 */
export class Health {
  drainReason: string | null = null;
  private readonly problems = new Map<string, string>();
  private readonly cleaning = new Set<string>();
  /** These are checked again even if someone else removes their cgroups, so that the problem is cleared. */
  private readonly stuckOrphans = new Set<string>();
  private cancelHealing: Cancel | null = null;

  constructor(
    private readonly ports: Pick<Ports, "machine" | "clock" | "log">,
    private readonly healAfterMs: number | null,
    private readonly changed: () => void,
  ) {}

  setProblem(subject: string, reason: string | null): void {
    if (reason === (this.problems.get(subject) ?? null)) return;
    if (reason === null) this.problems.delete(subject);
    else this.problems.set(subject, reason);
    this.cancelHealing?.();
    if (this.problems.size > 0) this.drain([...this.problems.values()].join("; "));
    else if (this.healAfterMs !== null)
      this.cancelHealing = this.ports.clock.after(this.healAfterMs, () => this.drain(null));
  }

  checkCgroups(): void {
    this.setProblem("cgroups", this.ports.machine.checkCgroups());
  }

  /** Kills and removes each cgroup that no live member accounts for. */
  async cleanOrphans(isLive: (key: string) => boolean): Promise<void> {
    const keys = new Set([...this.ports.machine.list(), ...this.stuckOrphans]);
    const orphans = [...keys].filter((key) => !isLive(key) && !this.cleaning.has(key));
    await Promise.all(orphans.map((key) => this.clean(key)));
  }

  private async clean(key: string): Promise<void> {
    const { machine, log } = this.ports;
    this.cleaning.add(key);
    let problem: string | null;
    try {
      problem = await machine.kill(key);
      if (problem === null) {
        await machine.remove(key);
        log.info({ member: key }, "removed an orphan cgroup");
      }
    } catch (error) {
      problem = messageOf(error);
    }
    if (problem === null) this.stuckOrphans.delete(key);
    else this.stuckOrphans.add(key);
    this.setProblem(key, problem && `the orphan cgroup ${key} cannot be removed: ${problem}`);
    this.cleaning.delete(key);
  }

  private drain(reason: string | null): void {
    this.drainReason = reason;
    if (reason === null) this.ports.log.info({}, "the host is clean again");
    else this.ports.log.warn({ reason }, "draining the host");
    this.changed();
  }
}
