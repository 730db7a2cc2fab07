import type { MemberCgroup } from "../cgroups/types.ts";

/** What holds a member's processes: its cgroup or, on a host without any, what can be done in its place. */
export type Enclosure = Pick<
  MemberCgroup,
  "procsFiles" | "update" | "freeze" | "thaw" | "pids" | "signal" | "kill" | "usage" | "remove"
>;
