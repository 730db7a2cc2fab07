import { readFileSync } from "node:fs";
import type { Rlimits } from "../../../events/job-spec.ts";

/** Each with its row in /proc/self/limits, and the kernel's own bound, to which podman lowers itself. */
const RESET = [
  { name: "nofile", row: /^Max open files +(\w+) +(\w+)/m, bound: "/proc/sys/fs/nr_open" },
  { name: "nproc", row: /^Max processes +(\w+) +(\w+)/m, bound: "/proc/sys/kernel/pid_max" },
] as const;

/** A container inherits every rlimit but two, which podman sets afresh. These are the job's values of them. */
export function reachableRlimits(asked: Rlimits): Record<string, { soft: number; hard: number }> {
  const inherited = readFileSync("/proc/self/limits", "utf8");
  return Object.fromEntries(
    RESET.map(({ name, row, bound }) => {
      const most = Number.parseInt(readFileSync(bound, "utf8"), 10);
      const within = (value: number | string = "unlimited") =>
        value === "unlimited" ? most : Math.min(Number(value), most);
      const [, soft, hard] = row.exec(inherited) ?? [];
      return [name, { soft: within(asked[name]?.soft ?? soft), hard: within(asked[name]?.hard ?? hard) }];
    }),
  );
}
