// The last release, built from this repository's history, to test upgrades against the real thing.
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa, execaSync } from "execa";
import { projectRoot } from "./requires.ts";

const COMMIT = "60e846f";

const releaseRoot = join(projectRoot, ".cache", `release-${COMMIT}`);

export const releaseBerthProgram = join(releaseRoot, "dist/berth.js");
export const releaseAgentProgram = join(releaseRoot, "dist/berth-agent.js");

/** Why the release cannot be built here, for `describeUnless`; false if it can. */
export const lacksRelease =
  !existsSync(releaseRoot) &&
  execaSync("git", ["cat-file", "-e", `${COMMIT}^{commit}`], { cwd: projectRoot, reject: false }).failed &&
  `this checkout's history lacks release ${COMMIT}; fetch it with: git fetch --unshallow`;

/** Builds the release with its own script, unless an earlier run has. */
export async function buildRelease() {
  if (existsSync(releaseRoot)) return;
  mkdirSync(join(projectRoot, ".cache"), { recursive: true });
  const draft = mkdtempSync(`${releaseRoot}-`);
  try {
    const archive = join(draft, "source.tar");
    await execa("git", ["archive", "--output", archive, COMMIT], { cwd: projectRoot });
    await execa("tar", ["-xf", archive], { cwd: draft });
    // The release borrows the project's packages, so one that only it needs must stay in devDependencies.
    symlinkSync("../../node_modules", join(draft, "node_modules"));
    await execa("tsx", ["scripts/build.ts"], { cwd: draft, preferLocal: true });
    // Another test worker may have finished the same build meanwhile.
    if (!existsSync(releaseRoot)) renameSync(draft, releaseRoot);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** One of the release's source files, by its path in that commit. */
export async function importFromRelease(path) {
  await buildRelease();
  return import(join(releaseRoot, path));
}
