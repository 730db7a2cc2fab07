import { requireUtf8Arguments } from "../../client/job-input/raw-process.ts";
import { connecting } from "../connecting.ts";
import { endQuietlyOnClosedPipes } from "../terminal.ts";
import { ExactError } from "./command.ts";
import { COMPATIBLE_COMMANDS } from "./commands.ts";
import { describeFailure } from "./failure.ts";

/** Runs one of Slurm's or PBS's commands, and sets this process's exit status. */
export async function runCompatibleCommand(name: string, args: string[]): Promise<void> {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  connecting.throughAgent = true;
  endQuietlyOnClosedPipes();
  try {
    requireUtf8Arguments();
    const load = Object.hasOwn(COMPATIBLE_COMMANDS, name) && COMPATIBLE_COMMANDS[name];
    if (!load) throw new ExactError(`there is no command ${name}`);
    process.exitCode = await (await load()).run(args);
  } catch (error) {
    const { text, exitCode } = describeFailure(name, error);
    process.stderr.write(text);
    if (process.env.BERTH_DEBUG) console.error(error);
    process.exitCode = exitCode;
  }
}
