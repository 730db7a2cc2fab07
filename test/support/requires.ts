import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const projectRoot = fileURLToPath(new URL("../..", import.meta.url));

/** Public data lives beside the project, never in it. */
export const dataDir = process.env.BERTH_DATA ?? join(projectRoot, "../shared/data");

function skipped(why) {
  return (name, body) => describe.skip(`${name} (skipped: ${why})`, body);
}

/**
 * `describe`, or a skip that says why. CI installs every tool, so there a missing one is a failure.
 * `missing` is the reason the suite cannot run, or a false value when it can.
 */
export function describeUnless(missing) {
  if (!missing) return describe;
  if (process.env.BERTH_TEST_STRICT) throw new Error(`this suite may not skip in CI: ${missing}`);
  process.stderr.write(`skipping tests: ${missing}\n`);
  return skipped(missing);
}

export function describeWithData(name, body) {
  if (existsSync(dataDir)) return describe(name, body);
  process.stderr.write(`skipping "${name}": no public data in ${dataDir}\n`);
  return skipped("no public data")(name, body);
}
