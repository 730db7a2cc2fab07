import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../../../shared/input-error.ts";
import { sortableTime } from "../../../store/layout.ts";
import { makePrivateDirectory, syncDirectory } from "../private-files.ts";
import { BusEvent } from "../services/bus.ts";

export interface SpooledEvent {
  event: BusEvent;
  /** It is absent until the event is kept. */
  file?: string;
}

/**
 * Events that the bus has acknowledged and no handler has finished yet. Each is a file, so that it survives a
 * crash.
 */
export class EventSpool {
  constructor(private readonly directory: string) {
    makePrivateDirectory(directory);
    syncDirectory(dirname(directory));
  }

  /** Resolves once the event would survive a power cut. */
  async keep(spooled: SpooledEvent): Promise<void> {
    const file = join(this.directory, `${sortableTime(Date.now())}-${spooled.event.id}.json`);
    spooled.file = file;
    writeFileSync(file, JSON.stringify(spooled.event), { mode: 0o600 });
    try {
      for (const path of [file, this.directory]) {
        const handle = await open(path, "r");
        await handle.sync().finally(() => handle.close());
      }
    } catch (error) {
      // It has been handled meanwhile.
      if (codeOf(error) !== "ENOENT") throw error;
    }
  }

  drop({ file }: Pick<SpooledEvent, "file">): void {
    if (file) rmSync(file, { force: true });
  }

  /** The events that the last process left unfinished, oldest first. */
  leftOver(): SpooledEvent[] {
    const files = readdirSync(this.directory)
      .sort()
      .map((name) => join(this.directory, name));
    return files.flatMap((file) => {
      const text = readFileSync(file, "utf8");
      try {
        return [{ event: BusEvent.parse(JSON.parse(text)), file }];
      } catch {
        // A crash cut this file short, so its event was never acknowledged.
        this.drop({ file });
        return [];
      }
    });
  }
}
