import type { Settings } from "../config/schema.ts";
import { condorDriver } from "./condor.ts";
import { containerDriver } from "./container/container.ts";
import type { Driver } from "./driver.ts";
import { mpiDriver } from "./mpi/mpi.ts";

export function driversFor(config: Pick<Settings, "mpi" | "container" | "condor" | "defaults">): Driver[] {
  return [
    mpiDriver(config.mpi),
    containerDriver(config.container, config.defaults.rlimits),
    condorDriver(config.condor),
  ];
}
