import { Command } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { COMMANDS } from "./registry.ts";
import { safe } from "./terminal.ts";

/** Every command is listed, but only the one that the arguments name is loaded. */
export async function buildProgram(args: readonly string[]): Promise<Command> {
  const program = new Command("berth")
    .description("A batch scheduler with no server to run.")
    .version(manifest.version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      outputError: (text, write) =>
        write(
          text
            .replace(/^error:/, "berth:")
            .split("\n")
            .map(safe)
            .join("\n"),
        ),
    })
    .addHelpText("after", "\nStart with: berth run -- echo hello\nA command's flags: berth COMMAND --help");
  const wanted = args[0] === "help" ? args[1] : args[0];
  for (const [name, { group, summary, load }] of Object.entries(COMMANDS)) {
    const command = program.command(name).summary(summary).description(summary).helpGroup(`${group}:`);
    if (name === wanted) (await load()).define(command);
  }
  return program;
}
