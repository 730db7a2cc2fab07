#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import manifest from "../package.json" with { type: "json" };
import { InputError } from "../shared/input-error.ts";

// Each action imports its own code, so that a running agent holds none of the others'.
const program = new Command("berth-agent")
  .description("Runs Berth's jobs on this host.")
  .version(manifest.version)
  .showHelpAfterError("(add --help for usage)")
  .exitOverride();

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : 2);
  if (!(error instanceof InputError)) throw error;
  process.stderr.write(`berth-agent: ${error.message}\n`);
  process.exit(2);
}
