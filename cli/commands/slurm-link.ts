import { realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Command } from "commander";
import which from "which";
import { packageRoot } from "../../infra/package-root.ts";
import { InputError } from "../../shared/input-error.ts";
import { commandLink, writeCommandLinks } from "../../shared/system/command-links.ts";
import { quoteCommand } from "../../shared/text.ts";
import { COMPATIBLE_COMMANDS } from "../slurm/commands.ts";
import { note, printLines } from "../terminal.ts";

/** Says how to fix a PATH on which these commands would not be the ones that run. */
function checkPath(directory: string, names: readonly string[]): void {
  const real = realpathSync(directory);
  const found = names.map((name) => which.sync(name, { nothrow: true }));
  const rival = found.find((path) => path === null || realpathSync(dirname(path)) !== real);
  if (rival === undefined) return;
  const cause = rival === null ? `${directory} is not on your PATH` : `your PATH finds ${rival} first`;
  note(`${cause}; run: export PATH=${quoteCommand([directory])}:"$PATH"`);
}

export function defineLink(parent: Command): void {
  parent
    .command("link")
    .description("Put sbatch, srun, squeue and the rest of Slurm's and PBS's commands in a directory")
    .argument("<directory>", "a directory on your PATH, which is made if it is missing")
    .option("--force", "replace other programs that have these names")
    .action((given: string, { force }: { force?: boolean }) => {
      if (given === "") throw new InputError("name a directory, such as ~/.local/bin");
      const directory = resolve(given);
      const names = Object.keys(COMPATIBLE_COMMANDS).sort();
      // Node is named by its path, since `sudo` and cron have a PATH of their own.
      const program = join(packageRoot(), "dist/berth-slurm.cjs");
      const scripts = new Map(names.map((name) => [name, commandLink(process.execPath, program, name)]));
      writeCommandLinks(directory, scripts, force);
      printLines([`Put ${names.join(", ")} in ${directory}`]);
      checkPath(directory, names);
    });
}
