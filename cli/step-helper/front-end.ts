// The helper's side of shared/system/step-front-end.ts.
import type { Socket } from "node:net";
import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import * as z from "zod";
import { runningJobOf } from "../../client/steps/reserve.ts";
import type { HelperSetup } from "../../events/step-helper.ts";
import { WindowSize } from "../../events/step-plan.ts";
import { Channel } from "../../shared/system/channel.ts";
import { readLimits } from "../../shared/system/process-limits.ts";
import { CAUGHT_SIGNALS } from "../../shared/system/step-front-end.ts";
import { KiB } from "../../shared/units.ts";
import { type CaughtSignal, type CommandContext, NEEDS_OWN_PROCESS } from "../slurm/context.ts";
import { describeFailure } from "../slurm/failure.ts";
import { fromLatin1, variablesOf } from "../slurm/raw-text.ts";
import { TASK_COMMANDS } from "./commands.ts";
import type { JobHosts } from "./host-access.ts";

const RawText = z.string().transform(fromLatin1);

export const CommandRequest = z.object({
  type: z.literal("command"),
  name: z.string(),
  args: z.array(RawText),
  /** Each is NAME=VALUE. */
  env: z.array(RawText),
  cwd: RawText,
  pid: z.int(),
  umask: z.string(),
  size: WindowSize.nullable(),
});
type CommandRequest = z.infer<typeof CommandRequest>;

const Signalled = z.object({ signal: z.enum(CAUGHT_SIGNALS), size: WindowSize.nullable() });
type Order = { type: "catch-signals" | "raw-terminal" | "own-process" } | { type: "exit"; status: number };

const WINDOW_BYTES = 256 * KiB;

const flushed = (stream: Writable) => finished(stream.end()).catch(() => {});

/** Runs the command that a front end asks for. If the front end dies, the command's steps are killed. */
export async function runCommand(
  socket: Socket,
  request: CommandRequest,
  setup: HelperSetup,
  hosts: JobHosts,
) {
  socket.write("accepted\n");
  const channel = new Channel<z.infer<typeof Signalled>, Order>(socket, (message) =>
    Signalled.parse(message),
  );
  const gone = new AbortController();
  void channel.closed.then(() => gone.abort());
  const listeners: ((signal: CaughtSignal) => void)[] = [];
  let { size } = request;
  channel.onMessage = (message) => {
    size = message.size;
    for (const listener of listeners) listener(message.signal);
  };
  const env = variablesOf(request.env);
  const context: CommandContext = {
    ...request,
    env,
    limits: readLimits(request.pid),
    stdin: channel.open(0, "in", WINDOW_BYTES),
    stdout: channel.open(1, "out", WINDOW_BYTES),
    stderr: channel.open(2, "out", WINDOW_BYTES),
    windowSize: () => size,
    makeTerminalRaw: () => channel.send({ type: "raw-terminal" }),
    onSignal(listener) {
      if (listeners.push(listener) === 1) channel.send({ type: "catch-signals" });
    },
    inside: {
      job: runningJobOf(setup.allocation, hosts.accessFor(env, gone.signal)),
      member: setup.ref.member,
    },
  };
  const command = Object.hasOwn(TASK_COMMANDS, request.name) ? TASK_COMMANDS[request.name] : undefined;
  const status = await command?.(context).catch((error) => {
    const { text, exitCode } = describeFailure(request.name, error);
    context.stderr.write(text);
    return exitCode;
  });
  gone.abort();
  await Promise.all([flushed(context.stdout), flushed(context.stderr)]);
  channel.send(
    status === undefined || status === NEEDS_OWN_PROCESS ? { type: "own-process" } : { type: "exit", status },
  );
}
