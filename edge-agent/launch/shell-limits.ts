import type { RunCommand } from "../../events/commands.ts";
import type { Rlimits } from "../../events/job-spec.ts";
import { lowerLimit, readLimits, SHELL_LIMITS } from "../../shared/system/process-limits.ts";
import { findTool, missingTool } from "./tools.ts";

/** A job starts with the agent's own limits. */
const inherited = readLimits(process.pid);

/**
 * The rlimits to set so that a job has the soft limits of the shell that submitted it. A limit that the job
 * names with `--rlimit`, or that the host's config sets, wins over the shell's.
 */
export function shellLimits({ shell, spec }: RunCommand, hostRlimits: Rlimits) {
  const rlimits: Rlimits = {};
  const unenforced: string[] = [];
  for (const name of SHELL_LIMITS) {
    const [wanted, own] = [shell?.softLimits?.[name], inherited[name]];
    if (wanted === undefined || !own || wanted === own.soft || spec.rlimits[name] || hostRlimits[name])
      continue;
    if (findTool("prlimit") === null) {
      unenforced.push(`ulimit ${name}: ${missingTool("prlimit")}`);
      continue;
    }
    const soft = lowerLimit(wanted, own.hard);
    if (soft !== wanted)
      unenforced.push(`ulimit ${name}: your shell has ${wanted}, and this host allows ${soft}`);
    if (soft !== own.soft) rlimits[name] = { soft, hard: own.hard };
  }
  return { rlimits, unenforced };
}

/** The rlimits that a job asks for, by naming them or through its shell. */
export function jobRlimits(command: RunCommand, hostRlimits: Rlimits): Rlimits {
  return { ...shellLimits(command, hostRlimits).rlimits, ...command.spec.rlimits };
}
