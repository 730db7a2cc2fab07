import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathOf } from "../../support/guest/image.ts";
import { projectRoot } from "../../support/requires.ts";

export const compilerMissing = !pathOf("gcc") && "no gcc; run .ci/install.d/guest.sh as root";

/** Compiles probe.c before the enclosing suite. The result's `path` is set by then. */
export function compiledProbe() {
  const probe = { directory: "", path: "" };
  beforeAll(() => {
    probe.directory = mkdtempSync(join(tmpdir(), "berth-probe-"));
    probe.path = join(probe.directory, "probe");
    execFileSync("gcc", [
      "-static",
      "-O1",
      "-o",
      probe.path,
      join(projectRoot, "test/kernel/cgroups/probe.c"),
    ]);
  });
  afterAll(() => rmSync(probe.directory, { recursive: true, force: true }));
  return probe;
}
