import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { MemberResult } from "../../events/reports.ts";
import type { ShippedOutput } from "../../events/usage.ts";
import { messageOf } from "../../shared/input-error.ts";
import { readStat } from "../../shared/system/proc.ts";
import { plural, printable } from "../../shared/text.ts";
import { formatDuration } from "../../shared/units.ts";
import { jobVariables } from "../launch/environment.ts";
import { runHook } from "../launch/hooks.ts";
import type { Job } from "./job.ts";

export function describeSurvivors(pids: readonly number[]): string | null {
  if (pids.length === 0) return null;
  const shown = pids.slice(0, 5).map((pid) => `${pid} (${printable(readStat(pid)?.name ?? "gone")})`);
  return `${plural(pids.length, "process", "processes")} outlived SIGKILL: ${shown.join(", ")}`;
}

/** Returns what is left after a bounded wait, or null once the enclosure is empty and the launcher has gone. */
export async function killJob(job: Job): Promise<string | null> {
  const { killTimeout } = job.site.config.jobs;
  const deadline = Date.now() + killTimeout;
  for (;;) {
    const left = describeSurvivors(await job.enclosure.kill(killTimeout));
    if (left || !job.launcherRuns()) return left;
    if (Date.now() > deadline) return `its launcher has not ended within ${formatDuration(killTimeout)}`;
    await Promise.race([sleep(10), job.launcherGone ?? sleep(10)]);
  }
}

/** Says that the epilogue has run. It is not in the launch record, where the job's shell can write. */
export function finishedMark({ directory }: Job): string {
  return `${directory.path}/finished`;
}

/** Every part is tried, whatever became of the one before: nothing here may keep a result from its owner. */
export async function finishJob(
  job: Job,
  result: MemberResult,
  note: string | null,
): Promise<ShippedOutput | null> {
  const { site, output, driver } = job;
  const { epilogue } = site.config.jobs;
  const warn = (error: unknown) => {
    site.log.warn({ member: job.key, error: messageOf(error) }, "a fault after the job's end");
    return null;
  };
  const once = async () => {
    if (existsSync(finishedMark(job))) return;
    if (note) await output.addToStderr(note).catch(warn);
    const ending = { BERTH_END_CAUSE: result.cause, BERTH_EXIT_CODE: String(result.exitCode ?? "") };
    const env = () => ({
      ...jobVariables({ ...job.command, allocation: job.allocation }, job.places),
      ...ending,
    });
    const fault = epilogue && (await runHook("epilogue", epilogue, env()));
    if (fault) warn(fault);
    writeFileSync(finishedMark(job), "");
  };
  await driver?.cleanUp?.(job.forDriver).catch(warn);
  if (note || epilogue) await once().catch(warn);
  return output.flush().catch(warn);
}
