import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, writeSync } from "node:fs";
import type { Rlimits } from "../../events/job-spec.ts";
import { formatIdList } from "../../shared/id-list.ts";
import { SYSTEM_PATH } from "../../shared/system/find-program.ts";
import { bootId, readStat } from "../../shared/system/proc.ts";
import type { UnixUser } from "../drivers/driver.ts";
import { tool } from "./tools.ts";
import { becomeUser, ownUid } from "./unix-users.ts";

/**
 * The launcher is a shell that stays outside the job's cgroup, outlives the agent, and records the exit
 * status. It does nothing until the agent has recorded its pid and sent it a line. It runs the job in the
 * foreground, because `&` would make the job ignore INT.
 */
const LAUNCHER = `trap : HUP INT QUIT TERM USR1 USR2 ALRM PIPE
read -r go || exit
while [ "$1" != -- ]; do echo 0 >"$1"; shift; done; shift
(exec 2>&4
while [ "$1" != -- ]; do echo 0 >"$1" || { echo "@failed cgroup" >&4; exit 125; }; shift; done; shift
{ echo 0 >/proc/self/oom_score_adj; } 2>/dev/null
${ownUid === 0 ? "umask 022" : ""}
exec "$@")
code=$?
exec 3>&-
times >&4
until printf '\\n@exit %s\\n' $code >&4; do sleep 1; done`;

export interface LaunchPlan {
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

export interface Launched {
  /** Resolves when the program is about to run, or when it is certain that it never will. */
  ready: Promise<unknown>;
  gone: Promise<unknown>;
}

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
    // The job gets its own session, so that `kill 0` in it does not reach the launcher.
    tool("setsid"),
    ...(plan.affinity?.length ? [tool("taskset"), "-c", formatIdList(plan.affinity)] : []),
    ...asLimitedUser(plan),
    "/bin/sh",
    "-s",
  ];
}

const thisBoot = bootId();

export async function launch(plan: LaunchPlan): Promise<Launched> {
  const args = [...plan.launcherJoinFiles, "--", ...plan.joinFiles, "--", ...chainOf(plan)];
  const opened: number[] = [];
  const open = (path: string) => {
    const descriptor = openSync(path, "a", 0o600);
    opened.push(descriptor);
    return descriptor;
  };
  try {
    const record = open(plan.files.record);
    const child = spawn("/bin/sh", ["-c", LAUNCHER, "berth-launcher", ...args], {
      cwd: "/",
      detached: true,
      env: { PATH: SYSTEM_PATH },
      stdio: ["pipe", open(plan.files.stdout), "ignore", "pipe", record, open(plan.files.stderr)],
    });
    if (child.pid === undefined) throw (await once(child, "error"))[0];
    const [input, , , notices] = child.stdio;
    input?.on("error", () => {});
    const gone = new Promise((resolve) => child.once("exit", resolve));
    const ready = new Promise((resolve) => {
      for (const event of ["data", "close", "error"]) notices?.on(event, resolve);
    }).then(() => {
      input?.destroy();
      notices?.destroy();
    });
    try {
      // This write also allocates the disk block that the exit status will need, in case the disk fills up.
      writeSync(
        record,
        `@launcher ${child.pid} ${readStat(child.pid)?.startTicks} ${thisBoot}\n@at ${Date.now()}\n`,
      );
      input?.write(`go\n${plan.script}`);
    } finally {
      input?.end();
    }
    return { ready, gone };
  } finally {
    for (const descriptor of opened) closeSync(descriptor);
  }
}
