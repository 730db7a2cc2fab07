import type { Rlimits } from "../../../../events/job-spec.ts";
import { readProcFile } from "../../../../shared/system/proc.ts";
import { MINUTE_MS } from "../../../../shared/units.ts";
import { asLimitedUser } from "../../../launch/launcher.ts";
import { jobRlimits } from "../../../launch/shell-limits.ts";
import { runTool, tool } from "../../../launch/tools.ts";
import { type DriverJob, StartFailure } from "../../driver.ts";
import { describeFailure } from "../../tool.ts";

/** What a plain job of this user's would have. */
export interface Rights {
  groups: string[];
  prlimitOptions: string[];
}

/** Asks a process that is started as the job's own would be, so that the job cannot raise a hard limit. */
export async function rightsOf({ command, unixUser }: DriverJob, hostRlimits: Rlimits): Promise<Rights> {
  const rlimits = jobRlimits(command, hostRlimits);
  const script = 'id -G && exec "$0" --raw --noheadings --output=RESOURCE,SOFT,HARD';
  const argv = [
    ...asLimitedUser({ hostRlimits, unixUser, rlimits }),
    "/bin/sh",
    "-c",
    script,
    tool("prlimit"),
  ];
  const result = await runTool(argv, { timeoutMs: MINUTE_MS });
  if (result.exitCode !== 0) {
    const failure =
      result.exitCode !== null && Object.keys(command.spec.rlimits).length > 0 ? "user" : "host";
    throw new StartFailure(failure, describeFailure("a shell under the job's rlimits", result));
  }
  const [groups = [], ...limits] = result.stdout
    .trim()
    .split("\n")
    .map((line) => line.split(" "));
  return {
    groups,
    prlimitOptions: limits.map(([name = "", soft, hard]) => `--${name.toLowerCase()}=${soft}:${hard}`),
  };
}

/**
 * Gives the gate the job's rlimits, and refuses it if it has more rights than the job. The
 * runtime looks ids up in the image's own /etc/group, where a group named "2000" can stand for any other.
 */
export async function holdTo({ unixUser }: DriverJob, rights: Rights, pid: number): Promise<void> {
  const status = readProcFile(pid, "status") ?? "";
  const allowed = {
    Uid: [`${unixUser.uid}`],
    Gid: [`${unixUser.gid}`],
    Groups: rights.groups,
    CapPrm: ["0".repeat(16)],
    NoNewPrivs: ["1"],
  };
  for (const [name, values] of Object.entries(allowed)) {
    const line = new RegExp(`^${name}:(.*)$`, "m").exec(status)?.[1];
    if (line === undefined) throw new StartFailure("host", "the container ended before its job could start");
    const extra = line.match(/\w+/g)?.find((value) => !values.includes(value));
    if (extra === undefined) continue;
    throw new StartFailure(
      "user",
      `the container would have rights that ${unixUser.name} lacks (${name}: ${extra}); check the image's /etc/passwd and /etc/group`,
    );
  }
  const result = await runTool([tool("prlimit"), `--pid=${pid}`, ...rights.prlimitOptions], {
    timeoutMs: MINUTE_MS,
  });
  if (result.exitCode !== 0) throw new StartFailure("host", describeFailure("prlimit", result));
}
