import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, writeSync } from "node:fs";
import type { Rlimits } from "../../events/job-spec.ts";
import { formatIdList } from "../../shared/id-list.ts";
import { SYSTEM_PATH } from "../../shared/system/find-program.ts";
import { bootId, readStat } from "../../shared/system/proc.ts";
import type { UnixUser } from "../drivers/driver.ts";
import { LAUNCHER } from "./launcher-program.ts";
import type { Redirect, Redirects } from "./output-pattern.ts";
import { tool } from "./tools.ts";
import { becomeUser, ownUid } from "./unix-users.ts";

export interface LaunchPlan extends Redirects {
  directory: string;
  /** In octal digits. */
  umask: string | undefined;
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
  /** Resolves when the program has exited. The launcher lives on while other processes hold its pipes. */
  exited: Promise<unknown>;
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
    stderr === "stdout" ? "1" : "",
    ...redirectWords(stdout),
    ...redirectWords(stderr === "stdout" ? null : stderr),
    ...[...plan.launcherJoinFiles, "--", ...plan.joinFiles, "--", ...chainOf(plan)],
  ];
}

const thisBoot = bootId();

export async function launch(plan: LaunchPlan): Promise<Launched> {
  const args = ["-e", LAUNCHER, "--", ...argumentsOf(plan)];
  const opened: number[] = [];
  const open = (path: string) => {
    const descriptor = openSync(path, "a", 0o600);
    opened.push(descriptor);
    return descriptor;
  };
  try {
    const record = open(plan.files.record);
    const child = spawn(tool("perl"), args, {
      argv0: "berth-launcher",
      cwd: "/",
      detached: true,
      env: { PATH: SYSTEM_PATH },
      stdio: ["pipe", open(plan.files.stdout), open(plan.files.stderr), "pipe", record, record],
    });
    if (child.pid === undefined) throw (await once(child, "error"))[0];
    const [input, , , notices] = child.stdio;
    input?.on("error", () => {});
    const gone = new Promise((resolve) => child.once("exit", resolve));
    const exited = new Promise((resolve) => notices?.on("error", () => {}).on("close", resolve));
    const started = new Promise((resolve) => notices?.on("data", resolve));
    const ready = Promise.race([started, exited]).then(() => input?.destroy());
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
    return { ready, exited, gone };
  } finally {
    for (const descriptor of opened) closeSync(descriptor);
  }
}
