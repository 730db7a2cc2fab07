import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { MemberResult } from "../../events/reports.ts";
import type { ShippedOutput } from "../../events/usage.ts";
import { messageOf } from "../../shared/input-error.ts";
import { readStat } from "../../shared/system/proc.ts";
import { sendSignal } from "../../shared/system/send-signal.ts";
import { plural, printable } from "../../shared/text.ts";
import { formatDuration, SECOND_MS } from "../../shared/units.ts";
import { jobVariables } from "../launch/environment.ts";
import { runHook } from "../launch/hooks.ts";
import { FINISH_SIGNAL } from "../launch/launcher-program.ts";
import { redirectsOf } from "../launch/output-pattern.ts";
import type { LinuxMember } from "./linux-member.ts";

export function describeSurvivors(pids: readonly number[]): string | null {
  if (pids.length === 0) return null;
  const shown = pids.slice(0, 5).map((pid) => `${pid} (${printable(readStat(pid)?.name ?? "gone")})`);
  return `${plural(pids.length, "process", "processes")} outlived SIGKILL: ${shown.join(", ")}`;
}

/**
 * Kills the member's processes, and waits for its launchers to copy the last of its output. Returns null once
 * all are gone, or else says what is left.
 */
export async function killMember(member: LinuxMember): Promise<string | null> {
  const { killTimeout } = member.context.config.jobs;
  const stuckAt = Date.now() + killTimeout;
  for (;;) {
    const left = describeSurvivors(await member.processes.kill(killTimeout));
    const launchers = member.launcherPids();
    if (left || (launchers.length === 0 && !member.launcherRuns())) return left;
    if (Date.now() > stuckAt + SECOND_MS)
      return `its launcher has not ended within ${formatDuration(killTimeout)}`;
    // A launcher that cannot write must not hold the job's resources for ever.
    sendSignal(launchers, Date.now() > stuckAt ? "KILL" : FINISH_SIGNAL);
    await Promise.race([sleep(10), (member.launcherRuns() && member.launcherGone) || sleep(10)]);
  }
}

/**
 * The file that shows that the epilogue has run. It is not a line in the launch record, which the job's shell
 * can write to.
 */
export function finishedMark({ directory }: LinuxMember): string {
  return `${directory.path}/finished`;
}

/**
 * Cleans up and ships the output. Each part is tried even if an earlier one fails, so that the result is
 * always reported.
 */
export async function finishMember(
  member: LinuxMember,
  result: MemberResult,
  note: string | null,
): Promise<ShippedOutput | null> {
  const { context, output, driver } = member;
  const { epilogue } = context.config.jobs;
  const warn = (error: unknown) => {
    context.log.warn({ member: member.key, error: messageOf(error) }, "a fault after the job's end");
    return null;
  };
  const once = async () => {
    if (existsSync(finishedMark(member))) return;
    if (note) await output.addToStderr(note, redirectsOf(member.command, member.location)).catch(warn);
    const ending = { BERTH_END_CAUSE: result.cause, BERTH_EXIT_CODE: String(result.exitCode ?? "") };
    const env = () => ({
      ...jobVariables({ ...member.command, allocation: member.allocation }, member.location),
      ...ending,
    });
    const fault = epilogue && (await runHook("epilogue", epilogue, env()));
    if (fault) warn(fault);
    if (epilogue) context.events?.epilogueEnded(member.command.ref, fault);
    writeFileSync(finishedMark(member), "");
  };
  await member.steps?.finish().catch(warn);
  await driver?.cleanUp?.(member.forDriver).catch(warn);
  if (note || epilogue) await once().catch(warn);
  return output.flush().catch(warn);
}
