#!/usr/bin/env node
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { berthHome } from "../client/home.ts";
import { runWithCodeCache } from "./code-cache.ts";
import { JOB_COMMANDS } from "./job-commands.ts";
import { COMMANDS } from "./registry.ts";

const { existsSync } = process.getBuiltinModule("node:fs");
const name = process.argv[2] ?? "";
/** The bundle of job commands. It does not exist when this runs from source. */
const jobProgram = fileURLToPath(new URL("berth/job-program.cjs", import.meta.url));

if (Object.hasOwn(JOB_COMMANDS, name) && !process.env.BERTH_DEBUG && existsSync(jobProgram)) {
  // A cache holds only the code that ran, so a dry run, which never loads the client, has a cache of its own.
  const kind = process.argv.includes("--dry-run") ? "dry-run" : name;
  await runWithCodeCache(
    jobProgram,
    join(berthHome(), "cache", `${kind}-${process.version}-${process.arch}`),
  );
} else {
  await (await import("./program.ts")).runProgram(COMMANDS);
}
