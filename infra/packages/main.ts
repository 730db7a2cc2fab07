import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command, Option } from "commander";
import * as z from "zod";
import manifest from "../../package.json" with { type: "json" };
import { InputError } from "../../shared/input-error.ts";
import { makeDirectory } from "../../shared/system/make-directory.ts";
import { checked } from "../admin/checked.ts";
import { packDeb } from "./deb.ts";
import { packRpm } from "./rpm.ts";
import { packTarball } from "./tarball.ts";
import { ARCHITECTURES, type Architecture } from "./target.ts";
import { buildTree } from "./tree.ts";

const PACKERS = { deb: packDeb, rpm: packRpm, tar: packTarball };

function choice(flags: string, description: string, among: object): Option {
  return new Option(flags, description).choices(Object.keys(among)).default(Object.keys(among));
}

const options = new Command("npm run package --")
  .description("Builds the agent's packages for hosts.")
  .addOption(choice("--arch <names...>", "processors to build for", ARCHITECTURES))
  .addOption(choice("--format <kinds...>", "kinds of package", PACKERS))
  .option("--release <number>", "raise it to pack one version again", "1")
  .option("--compression <level>", "1 is fastest, 9 smallest", "6")
  .option("--out <folder>", "where the packages go", "packages")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse()
  .opts<{
    arch: Architecture[];
    format: (keyof typeof PACKERS)[];
    release: string;
    compression: string;
    out: string;
  }>();

async function pack(architecture: Architecture): Promise<void> {
  const positive = z.coerce.number().int().min(1);
  const settings = {
    architecture,
    version: manifest.version,
    release: checked("--release", positive, options.release),
    compression: checked("--compression", positive.max(9), options.compression),
    outDir: resolve(options.out),
  };
  makeDirectory(settings.outDir);
  const workDir = mkdtempSync(join(tmpdir(), "berth-package-"));
  try {
    const target = { ...settings, workDir, tree: join(workDir, "tree") };
    await buildTree(target);
    for (const format of new Set(options.format)) console.log(await PACKERS[format](target));
  } finally {
    rmSync(workDir, { recursive: true, force: true });
  }
}

try {
  for (const architecture of new Set(options.arch)) await pack(architecture);
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  console.error(error.message);
  process.exitCode = 2;
}
