import { Command, RunCommand } from "../../events/commands.ts";
import { explain } from "../../events/explain.ts";
import { messageOf } from "../../shared/input-error.ts";
import { retryDelayMs } from "./outbox.ts";
import { type Delivery, type Ports, sleep } from "./ports.ts";
import { parseLine } from "./tombstones.ts";

/** Deletes wait this long, to share a call and to stay out of the way of the start they follow. */
const DELETE_AFTER_MS = 100;

const RunHead = RunCommand.pick({ type: true, ref: true, seq: true, incarnation: true });

/** A `run` that this agent cannot make sense of, as from a newer control plane. */
export interface Unreadable extends Pick<RunCommand, "ref" | "seq" | "incarnation"> {
  type: "unreadable";
  fault: string;
}

/** Reads the host's queue for ever. A message is deleted once `handle` has settled; none waits for another. */
export class Inbox {
  private handled: string[] = [];

  constructor(
    private readonly ports: Pick<Ports, "link" | "clock" | "log">,
    private readonly handle: (command: Command | Unreadable) => Promise<void>,
  ) {}

  async run(): Promise<never> {
    const { link, clock, log } = this.ports;
    for (let failures = 0; ; ) {
      try {
        for (const delivery of await link.receive()) void this.take(delivery);
        if (failures > 0) log.info({}, "the host's queue can be read again");
        failures = 0;
      } catch (error) {
        if (failures === 0)
          log.warn({ error: messageOf(error) }, "cannot read the host's queue; trying again");
        await sleep(clock, retryDelayMs(failures++));
      }
    }
  }

  private async take({ body, handle }: Delivery): Promise<void> {
    const { clock, log } = this.ports;
    const value = parseLine(body);
    const parsed = Command.safeParse(value);
    try {
      if (parsed.success) await this.handle(parsed.data);
      else {
        const fault = explain(parsed.error);
        log.warn({ fault }, "dropped a message that is not a command");
        const run = RunHead.safeParse(value).data;
        if (run) await this.handle({ ...run, type: "unreadable", fault });
      }
    } catch (error) {
      log.warn({ error: messageOf(error) }, "could not take a command; it will come again");
      return;
    }
    if (this.handled.push(handle) === 1) clock.after(DELETE_AFTER_MS, () => this.deleteHandled());
  }

  private deleteHandled(): void {
    const handles = this.handled;
    this.handled = [];
    // A message that stays comes again, and a repeat changes nothing.
    this.ports.link.remove(handles).catch(() => {});
  }
}
