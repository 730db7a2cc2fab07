import { join } from "node:path";
import type { AgentSettings } from "../../events/agent-config/schema.ts";
import { findProgram } from "../../shared/system/find-program.ts";
import type { Driver } from "./driver.ts";
import { notInstalled, probeTool, type Tool } from "./tool.ts";

export function condorTool({ binDir }: AgentSettings["condor"], name: string): Tool {
  return { program: join(binDir ?? "", name), packages: "condor (Debian, RHEL) or htcondor (conda-forge)" };
}

/** Runs no jobs. It is offered so that operators can see which hosts can retire workers. */
export function condorDriver(settings: AgentSettings["condor"]): Driver {
  return {
    name: "condor",
    async probe() {
      const missing = ["condor_rm", "condor_q"]
        .map((name) => condorTool(settings, name))
        .find(({ program }) => !findProgram(program));
      if (missing) return { available: false, reason: notInstalled(missing) };
      return probeTool(condorTool(settings, "condor_version"), []);
    },
    handles: () => false,
    prepare: async (_, launch) => launch,
  };
}
