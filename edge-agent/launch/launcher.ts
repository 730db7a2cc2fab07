import { appendFileSync } from "node:fs";
import type { Rlimits } from "../../events/job-spec.ts";
import { formatIdList } from "../../shared/id-list.ts";
import { bootId } from "../../shared/system/proc.ts";
import type { UnixUser } from "../drivers/driver.ts";
import { type Launched, startLauncher } from "./fork-server.ts";
import type { Redirect, Redirects } from "./output-pattern.ts";
import { tool } from "./tools.ts";
import { becomeUser, ownUid } from "./unix-users.ts";

export interface LaunchPlan extends Redirects {
  directory: string;
  /** In octal digits. */
  umask: string | undefined;
  /** The two streams reach the launcher in pieces that may end anywhere, as they do from a container. */
  joinsByLines?: boolean;
  files: { record: string; stdout: string; stderr: string };
  launcherJoinFiles: readonly string[];
  joinFiles: readonly string[];
  /** The CPUs to pin the job to, on a host without cpusets. */
  affinity: readonly number[] | null;
  hostRlimits: Rlimits;
  rlimits: Rlimits;
  unixUser: UnixUser;
  script: string;
}

export type { Launched };

export function prlimitOptions(rlimits: Rlimits): string[] {
  return Object.entries(rlimits).map(([name, { soft, hard }]) => `--${name}=${soft}:${hard}`);
}

function withRlimits(rlimits: Rlimits): string[] {
  const options = prlimitOptions(rlimits);
  return options.length === 0 ? [] : [tool("prlimit"), ...options, "--"];
}

/**
 * The job's own rlimits are set after becoming its user, so that it cannot raise a hard limit such as
 * `rtprio`.
 */
export function asLimitedUser(plan: Pick<LaunchPlan, "hostRlimits" | "unixUser" | "rlimits">): string[] {
  return [...withRlimits(plan.hostRlimits), ...becomeUser(plan.unixUser), ...withRlimits(plan.rlimits)];
}

function chainOf(plan: LaunchPlan): string[] {
  return [
    ...(plan.affinity?.length ? [tool("taskset"), "-c", formatIdList(plan.affinity)] : []),
    ...asLimitedUser(plan),
    "/bin/sh",
    "-s",
  ];
}

function redirectWords(redirect: Redirect | null): string[] {
  return [redirect?.path ?? "", redirect?.append ? "1" : "", redirect?.sharedBy ?? ""];
}

function argumentsOf(plan: LaunchPlan): string[] {
  const { unixUser, stdout, stderr } = plan;
  const umask = plan.umask ?? (ownUid === 0 ? "0022" : "");
  return [
    ...[unixUser.uid, unixUser.gid, unixUser.name, umask, plan.directory].map(String),
    stderr !== "stdout" ? "" : plan.joinsByLines ? "lines" : "pipe",
    ...redirectWords(stdout),
    ...redirectWords(stderr === "stdout" ? null : stderr),
    ...[...plan.launcherJoinFiles, "--", ...plan.joinFiles, "--", ...chainOf(plan)],
  ];
}

const thisBoot = bootId();

export async function launch(plan: LaunchPlan): Promise<Launched> {
  const { record, stdout, stderr } = plan.files;
  return startLauncher([record, stdout, stderr, ...argumentsOf(plan), plan.script], ({ pid, startTicks }) => {
    // This write also allocates the disk block that the exit status will need, in case the disk fills up.
    appendFileSync(record, `@launcher ${pid} ${startTicks} ${thisBoot}\n@at ${Date.now()}\n`, {
      mode: 0o600,
    });
  });
}
