import { resolve } from "node:path";
import type { RunCommand } from "../../events/commands.ts";
import { arrayTaskOf, type JobLocation, nameOf } from "./environment.ts";
import type { ScriptPlan } from "./script.ts";

/** What Slurm puts for `%a` outside an array. */
const NO_INDEX = "4294967294";

/** Fills in Slurm's file name pattern. A width pads a number with zeros; an unknown letter stays as written. */
export function expandPattern(pattern: string, { ref, spec }: RunCommand, host: string): string {
  const { arrayId, index = NO_INDEX } = arrayTaskOf(ref.jobId);
  const values: Record<string, string> = {
    "%": "%",
    j: ref.jobId,
    J: ref.jobId,
    A: arrayId,
    a: index,
    x: nameOf(spec).replaceAll("/", "_"),
    u: spec.user,
    N: host,
    n: String(ref.member),
    t: String(ref.member),
  };
  return pattern.replace(/%(\d*)([%A-Za-z])/g, (written, width: string, letter: string) => {
    const value = values[letter];
    if (value === undefined) return written;
    return /^\d+$/.test(value) ? value.padStart(Math.min(Number(width), 10), "0") : value;
  });
}

/** The files that a job named for its output. A later attempt adds to them, as do members that share one. */
export function redirectsOf(
  command: RunCommand,
  location: JobLocation,
): Pick<ScriptPlan, "stdout" | "stderr"> {
  const { spec, ref, idle } = command;
  const redirect = (pattern: string | undefined) =>
    pattern === undefined || idle
      ? null
      : {
          path: resolve(location.workingDirectory, expandPattern(pattern, command, location.host)),
          append: ref.attempt > 1 || (ref.member > 0 && !/%\d*[nt]/.test(pattern)),
        };
  const stdout = redirect(spec.output);
  const stderr = redirect(spec.error);
  return { stdout, stderr: stdout && (!stderr || stderr.path === stdout.path) ? "stdout" : stderr };
}
