import * as z from "zod";
import { JOB_COMMANDS } from "./job-commands.ts";
import { runProgram } from "./program.ts";

// These commands parse a few values each, so compiling a parser would cost more than it saves.
z.config({ jitless: true });
void runProgram(JOB_COMMANDS).then(async () => {
  // Left to end by itself, Node would first collect garbage and take its heap apart.
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((flushed) => stream.write("", flushed))),
  );
  process.exit();
});
