import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sortableTime } from "../../../store/layout.ts";
import { makePrivateDirectory } from "../private-files.ts";
import { BusEvent } from "../services/bus.ts";

export interface KeptEvent {
  event: BusEvent;
  file: string;
}

/** Events that the bus has acknowledged and a handler has not yet taken in, one file each. */
export class Inbox {
  constructor(private readonly directory: string) {
    makePrivateDirectory(directory);
  }

  keep(event: BusEvent): KeptEvent {
    const file = join(this.directory, `${sortableTime(Date.now())}-${event.id}.json`);
    writeFileSync(file, JSON.stringify(event), { mode: 0o600 });
    return { event, file };
  }

  drop({ file }: Pick<KeptEvent, "file">): void {
    rmSync(file, { force: true });
  }

  /** What the last process left, oldest first. */
  leftOver(): KeptEvent[] {
    const files = readdirSync(this.directory)
      .sort()
      .map((name) => join(this.directory, name));
    return files.flatMap((file) => {
      const text = readFileSync(file, "utf8");
      try {
        return [{ event: BusEvent.parse(JSON.parse(text)), file }];
      } catch {
        // Cut short by a crash, and so never acknowledged.
        this.drop({ file });
        return [];
      }
    });
  }
}
