import type { Journal } from "./journal.ts";
import type { Disk } from "./ports.ts";

const PREFIX = "variables-";

/**
 * Keeps each member's sealed variables in a file beside the journal, until the member ends. In the journal itself
 * they would stay until the next compaction, and the host's key could still open them.
 *
 * The files are not synced, because no member outlives a power cut.
 */
export class SealedEnvironments {
  private readonly kept: Set<string>;

  constructor(
    private readonly disk: Disk,
    private readonly journal: Journal,
  ) {
    const files = disk.list().filter((name) => name.startsWith(PREFIX));
    this.kept = new Set(files.map((name) => name.slice(PREFIX.length)));
  }

  /** The journal makes the write, so that a full disk drains the host and the write is tried again. */
  put(key: string, sealedEnv: string): void {
    this.journal.writeFirst(key, () => {
      // A full disk or a crash may have left the start of an earlier copy.
      this.removeFile(key);
      this.kept.add(key);
      this.disk.append(PREFIX + key, sealedEnv);
    });
  }

  /** A file that has gone reads as empty. That cannot be opened, so the member does not start without its variables. */
  get(key: string): string {
    return this.disk.read(PREFIX + key) ?? "";
  }

  remove(key: string): void {
    this.journal.writeFirst(key, null);
    this.removeFile(key);
  }

  private removeFile(key: string): void {
    if (!this.kept.has(key)) return;
    this.disk.remove(PREFIX + key);
    this.kept.delete(key);
  }

  /** Removes what a crash left behind. */
  keepOnly(isLive: (key: string) => boolean): void {
    for (const key of this.kept) if (!isLive(key)) this.remove(key);
  }
}
