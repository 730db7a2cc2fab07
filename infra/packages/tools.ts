import { ExecaError, execa } from "execa";
import { InputError } from "../../shared/input-error.ts";

const PACKAGE_WITH: Record<string, string> = { "dpkg-deb": "dpkg", rpmbuild: "rpm (or rpm-build)" };

export async function runTool(program: string, args: string[]): Promise<string> {
  try {
    return (await execa(program, args)).stdout;
  } catch (error) {
    if (!(error instanceof ExecaError) || error.code !== "ENOENT") throw error;
    throw new InputError(
      `${program} is not installed; it is in the package ${PACKAGE_WITH[program] ?? program}. --format chooses other kinds`,
    );
  }
}

/** Copies a folder with hard links, since it holds a whole Node runtime. */
export async function linkTree(from: string, to: string): Promise<void> {
  await runTool("cp", ["-al", from, to]);
}
