import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** Cost and scale on a model of AWS. It runs bundled, in a process whose heap can hold a million jobs' items. */
export default async function scale() {
  const outfile = path(`../../.cache/scale-${process.pid}.mjs`);
  const options = { bundle: true, packages: "external", platform: "node", format: "esm" };
  await build({ ...options, entryPoints: [path("scale/main.ts")], outfile });
  const flags = ["--expose-gc", "--max-old-space-size=12000", "--max-semi-space-size=64"];
  try {
    execFileSync(process.execPath, [...flags, outfile], { stdio: "inherit" });
  } finally {
    rmSync(outfile);
  }
}
