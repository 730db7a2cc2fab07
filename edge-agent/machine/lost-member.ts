import { existsSync } from "node:fs";
import { memberLabel } from "../drivers/container/names.ts";
import { findEngine, removeLabelled } from "../drivers/container/podman.ts";
import type { DriverJob } from "../drivers/driver.ts";
import { runAsUser } from "../launch/unix-users.ts";
import type { MachineContext } from "./context.ts";
import type { JobDirectory, MemberSetup } from "./job-directory.ts";

/** Removes the containers of a member that the journal has lost, since podman keeps their variables. */
export async function removeLostContainers(
  { config }: MachineContext,
  key: string,
  directory: JobDirectory,
  { unixUser, temporaryDirectory }: MemberSetup,
): Promise<void> {
  const hadContainers = temporaryDirectory === null || existsSync(directory.stepContainersMark);
  const engine = findEngine(config.container);
  if (!hadContainers || "missing" in engine) return;
  const run: DriverJob["runAsUser"] = (argv, options) => runAsUser(unixUser, argv, options);
  await removeLabelled(engine, { unixUser, runAsUser: run }, [memberLabel({ key })]);
}
