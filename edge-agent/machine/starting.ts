import { setTimeout as sleep } from "node:timers/promises";
import { latestStart } from "../../events/batch-fields.ts";
import type { Spawn } from "../../events/commands.ts";
import { scriptBytes } from "../../events/job-spec.ts";
import { messageOf } from "../../shared/input-error.ts";
import { redact } from "../../shared/text.ts";
import { formatDuration, MINUTE_MS } from "../../shared/units.ts";
import { type Launch, StartFailure } from "../drivers/driver.ts";
import { withCommands } from "../launch/commands-path.ts";
import { interpreterOf, jobVariables, mergeVariables, nodeFiles } from "../launch/environment.ts";
import { launchFault } from "../launch/faults.ts";
import { runHook } from "../launch/hooks.ts";
import { asLimitedUser, type Launched, type LaunchPlan, launch } from "../launch/launcher.ts";
import { isRealShell, withLoginVariables } from "../launch/login-variables.ts";
import { inputOf, type Redirects, redirectsOf } from "../launch/output-pattern.ts";
import { exportLines, launchScript, type ScriptPlan } from "../launch/script.ts";
import { requireEnvironment, secretValuesOf } from "../launch/secrets.ts";
import { jobRlimits } from "../launch/shell-limits.ts";
import { runTool } from "../launch/tools.ts";
import { loginEnvironment } from "../launch/unix-users.ts";
import { finishedMark, killMember } from "./finishing.ts";
import { removeFile } from "./job-directory.ts";
import type { LinuxMember } from "./linux-member.ts";

/**
 * The time allowed from starting the launcher to starting the program. Only a hung file system, or a named
 * pipe as output, takes this long.
 */
const LAUNCH_MS = 2 * MINUTE_MS;

/** A launcher normally ends this soon after its program, so the agent waits and handles both at once. */
const DRAIN_MS = 50;

type Plan = ScriptPlan & Redirects & Pick<LaunchPlan, "umask">;

export function writeEnvironmentFile(member: LinuxMember, command = member.command): void {
  const lines = exportLines(jobVariables(command, member.location));
  member.directory.createFile("env", `${lines.join("\n")}\n`, 0o400, member.setup.unixUser);
}

/** An allocation runs no program of the user's. Its command is there only to be shown. */
const isAllocation = ({ command }: LinuxMember) => command.batch?.tether?.purpose === "allocation";

function stepsOf(member: LinuxMember): string[][] {
  const { spec, idle, batch } = member.command;
  if (idle) return [];
  if (!spec.script) return spec.steps ?? (spec.command ? [spec.command] : []);
  const bytes = scriptBytes(spec.script);
  const path = member.directory.createFile("script", bytes, 0o500, member.setup.unixUser);
  // PBS gives a script with no `#!` line to its user's login shell.
  const { shell } = member.setup.unixUser;
  const isForLoginShell = batch?.submission?.dialect === "pbs" && isRealShell(shell);
  return [
    [...interpreterOf(bytes.toString(), isForLoginShell ? shell : "/bin/sh"), path, ...spec.script.args],
  ];
}

/** The variables of a program that the member runs, before its driver has had a say. */
export async function environmentOf(member: LinuxMember, argv: readonly string[] = []) {
  const { command } = member;
  const { unixUser, temporaryDirectory } = member.setup;
  const env = mergeVariables(
    loginEnvironment(unixUser),
    command.spec.env,
    jobVariables(command, member.location),
  );
  if (temporaryDirectory) {
    env.BERTH_TMPDIR = temporaryDirectory;
    env.TMPDIR ||= temporaryDirectory;
  }
  // An image has a PATH of its own, and perhaps none of the libraries that the commands need.
  return command.spec.container ? env : withCommands(env, unixUser, argv);
}

export function rlimitsOf({ command, context }: LinuxMember): Pick<LaunchPlan, "hostRlimits" | "rlimits"> {
  const hostRlimits = context.config.defaults.rlimits;
  return { hostRlimits, rlimits: jobRlimits(command, hostRlimits) };
}

async function prepare(member: LinuxMember, steps: string[][], stopped: AbortSignal): Promise<Launch> {
  const { command, driver } = member;
  const plain = { steps, env: await environmentOf(member, steps[0]) };
  if (command.batch?.loginVariables && !driver) {
    const { shell } = member.setup.unixUser;
    plain.steps = steps.map((step) => withLoginVariables(step, shell, "PATH" in command.spec.env));
  }
  if (!driver) return plain;
  try {
    return await driver.prepare(member.forDriver, plain, stopped);
  } catch (error) {
    const failure = error instanceof StartFailure ? error.failure : "unknown";
    throw new StartFailure(failure, redact(messageOf(error), secretValuesOf(command)));
  }
}

function launchIn(member: LinuxMember, plan: Plan, record: string): Promise<Launched> {
  const { context } = member;
  return launch({
    ...plan,
    joinsByLines: member.command.spec.container !== undefined,
    files: { ...member.directory.files, record },
    launcherJoinFiles: context.cgroups.tree?.launcherProcsFiles ?? [],
    joinFiles: member.joinFiles,
    affinity: member.affinity,
    ...rlimitsOf(member),
    unixUser: member.setup.unixUser,
    script: launchScript(plan),
  });
}

async function readyInTime(ready: Promise<unknown>, stopped: AbortSignal): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, LAUNCH_MS, false);
    // After a stop, a launch gets one more second, so that a program that is about to start can still receive
    // TERM.
    const giveUpSoon = () => setTimeout(resolve, 1000, false);
    if (stopped.aborted) giveUpSoon();
    else stopped.addEventListener("abort", giveUpSoon, { once: true });
  });
  return Promise.race([ready.then(() => true), late]).finally(() => clearTimeout(timer));
}

async function runProgram(
  member: LinuxMember,
  { steps, env }: Launch,
  stopped: AbortSignal,
): Promise<number> {
  const { command, context, directory, processes, setup } = member;
  const tether = command.ref.member === 0 ? command.batch?.tether : undefined;
  const tetherArgv = tether && (await import("../launch/tether.ts")).tetherCommand(tether, member);
  const plan = {
    directory: setup.workingDirectory,
    umask: command.shell?.umask,
    ...redirectsOf(command, member.location),
    input: inputOf(command, member.location),
    steps,
    env,
    oomCounter: command.spec.container ? null : member.fatalOomCounter,
    // An allocation's directory need not exist on its hosts, since its steps can do without it.
    ...(tetherArgv &&
      (isAllocation(member) ? { steps: [tetherArgv], directory: "/" } : { stdinFrom: tetherArgv })),
  };
  if (command.spec.timeLimitMs !== null) {
    // The agent may die as soon as the program runs, so the deadline cannot wait until the start is known.
    const termAt = Date.now() + command.spec.timeLimitMs;
    member.setDeadline({ termAt, killAt: termAt + member.forDriver.graceMs });
  }
  const { ready, exited, gone } = await launchIn(member, plan, directory.files.record);
  member.launcher = "child";
  member.launcherGone = gone.then(() => {
    member.launcher = "none";
    context.events?.exited(member.key);
  });
  void exited
    .then(() => sleep(DRAIN_MS))
    .then(() => {
      if (member.launcher !== "child") return;
      member.launcher = "watched";
      context.events?.exited(member.key);
    });
  const inTime = await readyInTime(ready, stopped);
  if (!inTime) await killMember(member);
  const record = directory.readRecord();
  // If the memory limit is too small even for a shell, the job counts as started, and ends as any other OOM
  // kill does.
  if (record.mainPid !== null || processes.usage().oomKills) return record.launchedAt ?? Date.now();
  if (!inTime) {
    const what = "its working directory and output files";
    throw new StartFailure("unknown", `the job could not open ${what} within ${formatDuration(LAUNCH_MS)}`);
  }
  const hasRlimits = Object.keys(command.spec.rlimits).length > 0;
  const { failure, reason, exitCode } = launchFault(record, plan, setup.unixUser.name, hasRlimits);
  throw new StartFailure(failure, redact(reason, secretValuesOf(command)), exitCode);
}

/**
 * `berth-agent attach` sets the job's rlimits as root. So even an idle member must first show that its user
 * may have them.
 */
async function requireRlimits({ command, context, setup }: LinuxMember): Promise<void> {
  const { rlimits } = command.spec;
  if (Object.keys(rlimits).length === 0) return;
  const chain = asLimitedUser({
    hostRlimits: context.config.defaults.rlimits,
    unixUser: setup.unixUser,
    rlimits,
  });
  const { exitCode, stderr } = await runTool([...chain, "/bin/sh", "-c", ":"], { timeoutMs: LAUNCH_MS });
  if (exitCode === 0) return;
  const failure = exitCode === null ? "host" : "user";
  throw new StartFailure(failure, `cannot start under the job's rlimits: ${stderr.trim() || "no shell ran"}`);
}

/**
 * Runs the prologue and starts the program through its driver. Returns the time of the
 * start.
 */
export async function startMember(member: LinuxMember, stopped: AbortSignal): Promise<number> {
  const { command, directory, setup, context } = member;
  const { prologue } = context.config.jobs;
  requireEnvironment(command);
  if (Date.now() > latestStart({ ...command.batch, timeLimitMs: command.spec.timeLimitMs }))
    throw new StartFailure("user", "its turn came too late for it to end by its deadline");
  context.inspector.requireDrivers(command.spec);
  for (const [name, lines] of Object.entries(nodeFiles(command)))
    directory.createFile(name, lines, 0o400, setup.unixUser);
  writeEnvironmentFile(member);
  // If a crash made the agent repeat this start, the epilogue must run again too.
  removeFile(finishedMark(member));
  const fault =
    prologue && (await runHook("prologue", prologue, jobVariables(command, member.location), stopped));
  if (fault) throw new StartFailure("host", fault);
  stopped.throwIfAborted();
  const prepared = isAllocation(member)
    ? { steps: [], env: {} }
    : await prepare(member, stepsOf(member), stopped);
  stopped.throwIfAborted();
  if (!command.idle) return runProgram(member, prepared, stopped);
  await requireRlimits(member);
  const now = Date.now();
  directory.note(`@at ${now}\n@started 0`);
  return now;
}

/** Starts one more process in a running member, as its user. */
export async function spawnIn(member: LinuxMember, { id, argv }: Spawn): Promise<void> {
  requireEnvironment(member.command);
  const { steps, env } = await prepare(member, [argv], new AbortController().signal);
  const { stdout, stderr } = redirectsOf(member.command, member.location);
  const plan: Plan = {
    directory: member.setup.workingDirectory,
    umask: member.command.shell?.umask,
    stdout: stdout && { ...stdout, append: true },
    stderr: typeof stderr === "object" ? stderr && { ...stderr, append: true } : stderr,
    steps,
    env,
  };
  const record = member.directory.spawnRecord(id);
  await readyInTime((await launchIn(member, plan, record)).ready, new AbortController().signal);
  const outcome = member.directory.readRecord(record);
  if (outcome.mainPid !== null) return;
  const { reason } = launchFault(outcome, plan, member.setup.unixUser.name, false);
  await member.output.addToStderr(
    `berth: cannot start a process on ${member.location.host}: ${reason}`,
    plan,
  );
  throw new Error(reason);
}
