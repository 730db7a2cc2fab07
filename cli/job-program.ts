import * as z from "zod";
import { JOB_COMMANDS } from "./job-commands.ts";
import { runProgram } from "./program.ts";

// These commands parse only a few values, so compiling zod's parsers would cost more than it saves.
z.config({ jitless: true });
void runProgram(JOB_COMMANDS).then(async () => {
  // Exiting at once saves the time that Node would spend tearing down its heap, but the output must be
  // flushed first.
  for (const stream of [process.stdout, process.stderr])
    if (stream.writableLength > 0) await new Promise((flushed) => stream.write("", flushed));
  // This gives a failed write the chance to raise its error.
  await new Promise(setImmediate);
  process.exit();
});
