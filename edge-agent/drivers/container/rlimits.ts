import { readFileSync } from "node:fs";
import type { Rlimits, SoftLimits } from "../../../events/job-spec.ts";
import { type LimitValue, readLimits } from "../../../shared/system/process-limits.ts";

/** The rlimits that podman resets, each with the file that has the kernel's maximum. */
const RESET = [
  { name: "nofile", bound: "/proc/sys/fs/nr_open" },
  { name: "nproc", bound: "/proc/sys/kernel/pid_max" },
] as const;

/**
 * A container inherits every rlimit except two, which podman resets. This returns the job's values for those
 * two.
 */
export function reachableRlimits(
  asked: Rlimits,
  stepLimits: SoftLimits,
): Record<string, { soft: number; hard: number }> {
  const inherited = readLimits(process.pid);
  return Object.fromEntries(
    RESET.map(({ name, bound }) => {
      const max = Number.parseInt(readFileSync(bound, "utf8"), 10);
      const within = (value: LimitValue = "unlimited") =>
        value === "unlimited" ? max : Math.min(value, max);
      const limit = asked[name] ?? inherited[name];
      const soft = within(stepLimits[name] ?? limit?.soft);
      const hard = within(limit?.hard);
      return [name, { soft: Math.min(soft, hard), hard }];
    }),
  );
}
