import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { grantsSecret, grantsUser, type RunCommand } from "../../events/commands.ts";
import { memberKey } from "../../events/names.ts";
import type { Allocation } from "../../shared/allocation.ts";
import { messageOf } from "../../shared/input-error.ts";
import { SECOND_MS } from "../../shared/units.ts";
import { unconfined } from "../cgroups/limits.ts";
import { allowsUser } from "../config/users.ts";
import { type Account, StartFailure } from "../drivers/driver.ts";
import { findAccount, type KnownAccount, ownUid } from "../launch/accounts.ts";
import { redirectsOf } from "../launch/output-pattern.ts";
import { Job, limitsOf } from "./job.ts";
import { JobDirectory, type Placed } from "./job-directory.ts";
import { ProcessFamily } from "./process-family.ts";
import type { Site } from "./site.ts";

const UNSETTLED_LAUNCH_MS = 10 * SECOND_MS;

async function permittedAccount({ config }: Site, { spec, grant, ref }: RunCommand): Promise<KnownAccount> {
  const { user } = spec;
  if (!grantsUser(grant, user))
    throw new StartFailure("user", `tenant ${ref.tenant} may not run jobs as ${user}`);
  const known = await findAccount(user);
  const host = `host ${config.host.name}`;
  if (!allowsUser(config, known.account)) {
    throw new StartFailure("user", `${host} does not run jobs as ${user}; see users in its agent's config`);
  }
  if (ownUid !== 0 && known.account.uid !== ownUid) {
    throw new StartFailure("user", `the agent on ${host} is not root, so it cannot run jobs as ${user}`);
  }
  return known;
}

function familyOf(
  site: Site,
  directory: JobDirectory,
  { uid }: Account,
  mayBeFrozen: boolean,
): ProcessFamily {
  const launcher = () => {
    const recorded = directory.readRecord().launcher;
    return recorded?.bootId === site.bootId ? recorded : null;
  };
  const mark = `BERTH_NODE_FILE=${directory.reachable}/nodes`;
  const why = site.cgroups.why ?? "its cgroup is gone";
  return new ProcessFamily({ mark, uid, launcher, why }, mayBeFrozen);
}

/** Gives a new member its directory and its cgroup. */
export async function place(site: Site, command: RunCommand): Promise<Job> {
  const { ref, spec, allocation } = command;
  const key = memberKey(ref);
  const { account, startDirectory } = await permittedAccount(site, command);
  const directory = new JobDirectory(site.roots, key);
  try {
    directory.create(account);
    const limits = limitsOf(site, command, allocation);
    const made = await site.cgroups.tree?.create(key, limits);
    const placed: Placed = {
      format: 1,
      ref,
      account,
      // A container's `chdir` is a directory of its image.
      workingDirectory: resolve(startDirectory, spec.container ? "." : (spec.chdir ?? ".")),
      cgroup: made?.cgroup.location ?? null,
      procsFiles: made?.cgroup.procsFiles ?? [],
      rlimits: { ...site.config.defaults.rlimits, ...spec.rlimits },
      secrets: Object.values(spec.secrets).filter(({ name }) => grantsSecret(command.grant, name)),
      unenforced: made?.unenforced ?? unconfined(limits, site.cgroups.why ?? ""),
    };
    directory.writePlaced(placed);
    return new Job(
      site,
      key,
      command,
      directory,
      placed,
      made?.cgroup ?? familyOf(site, directory, account, false),
      allocation,
    );
  } catch (error) {
    throw new StartFailure("host", `cannot make the job's directory and cgroup: ${messageOf(error)}`);
  }
}

/** Takes up what an earlier agent placed. Its `startedAt` stays null if its program never ran. */
export async function reopen(site: Site, command: RunCommand, allocation: Allocation): Promise<Job | null> {
  const key = memberKey(command.ref);
  const directory = new JobDirectory(site.roots, key);
  const placed = directory.readPlaced();
  if (!placed) return null;
  const limits = limitsOf(site, command, allocation);
  const cgroup = placed.cgroup && site.cgroups.tree?.adopt(placed.cgroup, limits);
  const job = new Job(
    site,
    key,
    command,
    directory,
    placed,
    cgroup ?? familyOf(site, directory, placed.account, true),
    allocation,
  );
  job.launcher = "watched";
  // The launcher may be on its way to the program. One that takes too long is killed, which settles the matter.
  const isUnsettled = () => job.launcherRuns() && directory.readRecord().mainPid === null;
  for (const deadline = Date.now() + UNSETTLED_LAUNCH_MS; isUnsettled() && Date.now() < deadline; )
    await sleep(10);
  if (isUnsettled()) await job.enclosure.kill(site.config.jobs.killTimeout);
  const { mainPid, launchedAt } = directory.readRecord();
  if (mainPid !== null) {
    job.startedAt = launchedAt ?? Date.now();
    job.output.mirror(redirectsOf(command, job.places), placed.account);
  }
  return job;
}
