import { constants } from "node:os";
import type { Command } from "commander";
import { Signal } from "../../events/names.ts";
import { InputError } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";
import { controlJobs } from "../each-job.ts";

function findSignal(text: string | undefined): Signal | undefined {
  const name = text?.toUpperCase().replace(/^SIG/, "");
  return Signal.options.find(
    (signal) => signal === name || String(constants.signals[`SIG${signal}`]) === name,
  );
}

export function define(command: Command): void {
  command
    .description("Send a signal to running jobs.")
    .usage("[flags] ID... SIGNAL")
    .argument("<words...>", `job ids, then one of ${Signal.options.join(", ")}`)
    .option("-s, --signal <NAME>", "the signal, in place of the last word")
    .option("--json", "print each outcome as JSON")
    .action((words: string[], flags: { signal?: string; json?: boolean }) => {
      const ids = [...words];
      // kill(1) takes the signal first, so that order is understood too.
      const written =
        flags.signal ?? (!findSignal(ids.at(-1)) && findSignal(ids[0]) ? ids.shift() : ids.pop());
      const signal = findSignal(written);
      if (ids.length === 0) throw new InputError("give a job id and a signal, as in: berth signal ID USR1");
      if (!signal)
        throw new InputError(`${quoted(written ?? "")} is not one of ${Signal.options.join(", ")}`);
      return controlJobs(ids, flags, (client, id) => client.signal(id, signal));
    });
}
