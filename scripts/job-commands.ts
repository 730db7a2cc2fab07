import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { COMPATIBLE_COMMANDS } from "../cli/slurm/commands.ts";
import { jobCommand } from "../shared/system/step-front-end.ts";

/** Writes `dist/bin`, which agents put on their jobs' PATH. It works wherever `dist` is moved to. */
export function writeJobCommands(): void {
  mkdirSync("dist/bin");
  for (const name of Object.keys(COMPATIBLE_COMMANDS))
    writeFileSync(`dist/bin/${name}`, jobCommand(name), { mode: 0o755 });
  copyFileSync("infra/packages/files/path.sh", "dist/berth-slurm/path.sh");
}
