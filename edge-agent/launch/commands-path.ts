// Puts Slurm's and PBS's commands on a job's PATH. They are the scripts in `dist/bin`, beside the agent's own bundle.
import { createHash } from "node:crypto";
import { existsSync, realpathSync, statSync } from "node:fs";
import { chmod, copyFile, mkdir, readdir, rename, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { messageOf } from "../../shared/input-error.ts";
import { StartFailure, type UnixUser } from "../drivers/driver.ts";
import { everyoneReaches } from "../machine/job-directory.ts";
import { mergeVariables } from "./environment.ts";
import { ownUid } from "./unix-users.ts";

interface Installation {
  dist: string;
  node: string;
}

/** /run would not do, since many systems forbid running programs from it. */
const COPIES = "/var/cache/berth";
const COPIED = ["bin", "berth-slurm", "berth-slurm.cjs"];

let own: Installation | null | undefined;
let forOthers: Promise<Installation> | undefined;

/** It is null for an agent that runs from source. */
function ownInstallation(): Installation | null {
  const dist = dirname(realpathSync(process.argv[1] ?? "."));
  return existsSync(join(dist, "bin")) ? { dist, node: process.execPath } : null;
}

function everyoneRuns(path: string): boolean {
  return (statSync(path).mode & 0o005) === 0o005 && everyoneReaches(dirname(path));
}

async function makeReadable(directory: string): Promise<void> {
  await mkdir(directory, { recursive: true });
  await chmod(directory, 0o755);
}

/** Each file is replaced in one step, because a job may be running the old copy. */
async function copy(from: string, to: string): Promise<void> {
  if ((await stat(from)).isDirectory()) {
    await makeReadable(to);
    for (const name of await readdir(from)) await copy(join(from, name), join(to, name));
    return;
  }
  const temporary = `${to}.${process.pid}`;
  await copyFile(from, temporary);
  await chmod(temporary, 0o755);
  await rename(temporary, to);
}

export function copiesOf({ dist, node }: Installation): string {
  return join(COPIES, createHash("sha256").update(`${dist}\0${node}`).digest("hex").slice(0, 12));
}

/** Berth or Node may be installed where only root can read, as under its home. Other users then get a copy. */
async function installForOthers({ dist, node }: Installation): Promise<Installation> {
  const home = copiesOf({ dist, node });
  const usable = {
    dist: everyoneRuns(join(dist, "bin")) ? dist : join(home, "dist"),
    node: everyoneRuns(node) ? node : join(home, "node"),
  };
  if (usable.dist !== dist || usable.node !== node)
    for (const path of [COPIES, home]) await makeReadable(path);
  if (usable.node !== node) await copy(node, usable.node);
  if (usable.dist !== dist) {
    await makeReadable(usable.dist);
    for (const name of COPIED) await copy(join(dist, name), join(usable.dist, name));
    await copy(join(dist, "../package.json"), join(home, "package.json"));
  }
  return usable;
}

async function installationFor({ uid }: UnixUser): Promise<Installation | null> {
  if (own === undefined) own = ownInstallation();
  if (!own || uid === ownUid) return own;
  forOthers ??= installForOthers(own).catch((error) => {
    forOthers = undefined;
    throw new StartFailure(
      "host",
      `cannot copy Slurm's commands to ${COPIES} for the job: ${messageOf(error)}`,
    );
  });
  return forOthers;
}

/** Whether a command line starts bash as a login shell, whose profile may replace PATH. */
function startsLoginBash([program = "", ...args]: readonly string[]): boolean {
  const words = [program, ...args.slice(0, 2)].flatMap((word) => word.split(" "));
  return (
    words.some((word) => /(^|\/)bash$/.test(word)) &&
    words.some((word) => /^(-[a-z]*l[a-z]*|--login)$/.test(word))
  );
}

/** The variables with the commands first on PATH. Their directory holds nothing else, so it hides no other program. */
export async function withCommands(
  env: Record<string, string>,
  unixUser: UnixUser,
  argv: readonly string[] = [],
): Promise<Record<string, string>> {
  const installation = await installationFor(unixUser);
  if (!installation) return env;
  const bin = join(installation.dist, "bin");
  const others = env.PATH?.split(":").filter((part) => part !== bin) ?? [];
  return mergeVariables(
    // bash reads this file after its profile, and the file puts the commands back.
    startsLoginBash(argv) ? { BASH_ENV: join(installation.dist, "berth-slurm/path.sh") } : {},
    env,
    { PATH: [bin, ...others].join(":"), BERTH_COMMANDS: bin, BERTH_NODEJS: installation.node },
  );
}
