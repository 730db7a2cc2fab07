import { readFileSync } from "node:fs";
import type { Rlimits, SoftLimits } from "../../../events/job-spec.ts";

/**
 * The rlimits that podman resets, each with its row in /proc/self/limits and the file with the kernel's
 * maximum.
 */
const RESET = [
  { name: "nofile", row: /^Max open files +(\w+) +(\w+)/m, bound: "/proc/sys/fs/nr_open" },
  { name: "nproc", row: /^Max processes +(\w+) +(\w+)/m, bound: "/proc/sys/kernel/pid_max" },
] as const;

/**
 * A container inherits every rlimit except two, which podman resets. This returns the job's values for those
 * two.
 */
export function reachableRlimits(
  asked: Rlimits,
  stepLimits: SoftLimits,
): Record<string, { soft: number; hard: number }> {
  const inherited = readFileSync("/proc/self/limits", "utf8");
  return Object.fromEntries(
    RESET.map(({ name, row, bound }) => {
      const max = Number.parseInt(readFileSync(bound, "utf8"), 10);
      const within = (value: number | string = "unlimited") =>
        value === "unlimited" ? max : Math.min(Number(value), max);
      const [, ownSoft, ownHard] = row.exec(inherited) ?? [];
      const soft = within(stepLimits[name] ?? asked[name]?.soft ?? ownSoft);
      const hard = within(asked[name]?.hard ?? ownHard);
      return [name, { soft: Math.min(soft, hard), hard }];
    }),
  );
}
