import { existsSync, writeFileSync } from "node:fs";
import { removeFile } from "./job-directory.ts";
import type { MemberProcesses } from "./member-processes.ts";

/**
 * A member is frozen while it is suspended, and while its container is being committed. Either may begin or end
 * during the other. The mark is a file that exists while only a commit keeps the member frozen, so that a later
 * agent knows to thaw it.
 */
export class MemberFreezer {
  private pauses = 0;
  private turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly processes: Pick<MemberProcesses, "freeze" | "thaw" | "isFrozen">,
    private readonly mark: string,
  ) {}

  suspend(): Promise<void> {
    return this.inTurn(async () => {
      await this.processes.freeze();
      removeFile(this.mark);
    });
  }

  resume(): Promise<void> {
    return this.inTurn(() => (this.pauses > 0 ? writeFileSync(this.mark, "") : this.processes.thaw()));
  }

  isSuspended(): boolean {
    return this.processes.isFrozen() && !existsSync(this.mark);
  }

  /** A member that is being stopped gets its grace period, even during a commit. */
  endPause(): void {
    if (!existsSync(this.mark)) return;
    this.processes.thaw();
    removeFile(this.mark);
  }

  async whilePaused<T>(work: () => Promise<T>): Promise<T> {
    this.pauses++;
    try {
      await this.inTurn(async () => {
        if (this.processes.isFrozen()) return;
        writeFileSync(this.mark, "");
        await this.processes.freeze();
      });
      return await work();
    } finally {
      await this.inTurn(() => --this.pauses === 0 && this.endPause());
    }
  }

  /** Freezing takes time, during which the member would look as if it were running. */
  private async inTurn(step: () => unknown): Promise<void> {
    const done = this.turn.then(step);
    this.turn = done.catch(() => {});
    await done;
  }
}
