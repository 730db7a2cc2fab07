#!/usr/bin/env node
import { CommanderError } from "commander";
import { codeOf, InputError, messageOf } from "../../shared/input-error.ts";
import { buildProgram } from "./program.ts";
import { note } from "./terminal.ts";

const USAGE_ERROR = 2;

// The SDK's notice about Node 20 would land in the stderr of every `berth run`.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    // A command that must clean up first, as `run` must, listens too and ends by itself.
    if (stream.listenerCount("error") > 1) return;
    if (codeOf(error) === "EPIPE") process.exit(0);
    if (stream === process.stdout) note(`cannot write the output: ${error.message}`);
    process.exit(1);
  });
}

function report(error: unknown): number {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : USAGE_ERROR;
  for (const line of messageOf(error).split("\n")) note(line);
  if (process.env.BERTH_DEBUG) console.error(error);
  return error instanceof InputError ? USAGE_ERROR : 1;
}

try {
  const args = process.argv.slice(2);
  await (await buildProgram(args)).parseAsync(args, { from: "user" });
} catch (error) {
  process.exitCode = report(error);
}
