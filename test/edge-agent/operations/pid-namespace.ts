import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { execa } from "execa";
import { listProcesses, readCommandLine } from "../../../shared/system/proc.ts";
import { eventually } from "../../support/cluster.ts";

export const noPidNamespaces =
  spawnSync("unshare", ["--pid", "--fork", "--mount-proc", "true"]).status !== 0 &&
  "making a pid namespace takes root";

/** A pod's shared pid namespace: pid 1 only sleeps, and each process that enters has its parent outside. */
export async function startPod() {
  const holder = spawn("unshare", ["--pid", "--fork", "--mount-proc", "--kill-child", "sleep", "600"], {
    stdio: "ignore",
  });
  const init = await eventually("the namespace", () =>
    listProcesses().find(
      ({ pid, parentPid }) => parentPid === holder.pid && readCommandLine(pid)[0] === "sleep",
    ),
  );
  const entering = ["nsenter", "--target", `${init.pid}`, "--pid", "--mount"];
  return {
    entering,
    enter: (...argv) =>
      execa(entering[0], [...entering.slice(1), ...argv], { reject: false, stdin: "ignore" }),
    async stop() {
      holder.kill("SIGKILL");
      await once(holder, "exit");
    },
  };
}
