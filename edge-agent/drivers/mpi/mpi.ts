import { chownSync, existsSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { AgentSettings } from "../../../events/agent-config/schema.ts";
import { findProgram } from "../../../shared/system/find-program.ts";
import { carried } from "../../launch/script.ts";
import { sweep } from "../../operations/sweep.ts";
import { type Driver, type DriverJob, StartFailure } from "../driver.ts";
import { readState } from "../state-file.ts";
import { notInstalled, probeTool } from "../tool.ts";
import { defaultSettings, fixedSettings, hostfile, memberSlots, mpirunCommand } from "./launch.ts";
import { createRsh, readRequests } from "./remote-start.ts";
import { signalMpi } from "./signal.ts";

const SCRATCH_RECORD = "mpi-scratch";

/**
 * Makes a directory for shared memory and sockets. It is in RAM, has a short path, and is removed even if the
 * ranks are killed.
 */
function scratchOf(job: DriverJob): string {
  const known = readState(job, SCRATCH_RECORD);
  if (known && existsSync(known)) return known;
  const scratch = mkdtempSync(join(existsSync("/dev/shm") ? "/dev/shm" : tmpdir(), "berth-mpi-"));
  writeFileSync(join(job.directory, SCRATCH_RECORD), scratch);
  if (job.unixUser.uid !== process.getuid?.()) chownSync(scratch, job.unixUser.uid, job.unixUser.gid);
  return scratch;
}

/** Member 0 runs mpirun. The other members stay idle until mpirun asks their agents to start its daemon. */
export function mpiDriver(settings: AgentSettings["mpi"]): Driver {
  const tool = { program: settings.mpirun, packages: "openmpi-bin (Debian, Ubuntu) or openmpi (RHEL)" };
  return {
    name: "mpi",
    async probe() {
      const probe = await probeTool(tool, ["--version"]);
      if (!probe.available || /\((Open MPI|OpenRTE)\) [34]\./.test(probe.version)) return probe;
      return {
        available: false,
        unsuitable: true,
        reason: `${tool.program} is "${probe.version}", and Berth needs Open MPI 3 or 4, so this host takes no --mpi job; install one of those and set mpi.mpirun to its mpirun`,
      };
    },
    handles: (spec) => spec.mpi !== undefined,
    async prepare(job, launch) {
      const { spec, peers, ref } = job.command;
      const mpirun = findProgram(tool.program);
      if (!mpirun) throw new StartFailure("host", notInstalled(tool));
      // A remote member finds mpirun's daemon by name, beside this host's own mpirun.
      const directories = launch.env.PATH?.split(":") ?? [];
      const PATH = (
        directories.includes(dirname(mpirun)) ? directories : [...directories, dirname(mpirun)]
      ).join(":");
      // Each rank starts through a shell, which would drop the variables that it cannot export.
      const { carriers, unpacking } = carried(launch.env, "BERTH_MPI_CARRY_");
      const env = {
        ...defaultSettings(spec, peers),
        ...launch.env,
        ...carriers,
        ...fixedSettings(scratchOf(job)),
        PATH,
      };
      const [command] = launch.steps;
      if (ref.member !== 0 || !command || !spec.mpi) return { steps: launch.steps, env };
      if (/[\s:]/.test(job.directory) && peers.length > 1) {
        throw new StartFailure(
          "host",
          `mpirun cannot run a program under ${job.directory}; move stateDir to a path with no space or colon`,
        );
      }
      const slots = memberSlots(spec, peers);
      const hostfilePath = job.createFile("mpi-hosts", hostfile(slots), 0o400);
      const plan = {
        mpirun,
        hostOptions: settings.options,
        mpi: spec.mpi,
        command,
        slots,
        hostfilePath,
        unpacking,
      };
      return {
        steps: [mpirunCommand({ ...plan, rshPath: peers.length > 1 ? createRsh(job) : "/bin/false" })],
        env,
      };
    },
    spawnRequests: readRequests,
    signal: signalMpi,
    async cleanUp(job) {
      const scratch = readState(job, SCRATCH_RECORD);
      if (scratch) await sweep(dirname(scratch), scratch);
    },
  };
}
