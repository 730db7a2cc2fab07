import * as z from "zod";
import { JOB_COMMANDS } from "./job-commands.ts";
import { runProgram } from "./program.ts";

// These commands parse a few values each, so compiling a parser would cost more than it saves.
z.config({ jitless: true });
void runProgram(JOB_COMMANDS).then(async () => {
  // Left to end by itself, Node would first collect garbage and take its heap apart.
  for (const stream of [process.stdout, process.stderr])
    if (stream.writableLength > 0) await new Promise((flushed) => stream.write("", flushed));
  // A write that failed is heard of only now.
  await new Promise(setImmediate);
  process.exit();
});
