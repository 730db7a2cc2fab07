import { createRequire } from "node:module";
import { join } from "node:path";
import { execa } from "execa";
import { InputError } from "../../shared/input-error.ts";
import { packageRoot } from "../package-root.ts";
import type { DeploySettings } from "./deployment-record.ts";

/** The CDK is large and only an operator needs it, so it is not installed with Berth. */
function cdkProgram(): string {
  const { resolve } = createRequire(join(packageRoot(), "package.json"));
  try {
    for (const library of ["aws-cdk-lib", "constructs"]) resolve(library);
    return resolve("aws-cdk/bin/cdk");
  } catch {
    throw new InputError(
      'deploying needs the AWS CDK beside Berth: run "npm install aws-cdk aws-cdk-lib constructs", with -g if Berth was installed so',
    );
  }
}

export interface CdkRun {
  settings: DeploySettings;
  region: string;
  /** It must be an empty folder, because the CDK reads cdk.json in its working directory and writes there. */
  workDir: string;
  outDir: string;
}

/** Runs the CDK's own CLI on the app that ships with Berth. Everything that it prints goes to stderr. */
export async function runCdk(args: string[], { settings, region, workDir, outDir }: CdkRun): Promise<void> {
  const { exitCode, signal } = await execa(
    process.execPath,
    [
      cdkProgram(),
      ...args,
      // The CDK gives this line to a shell, so the paths are passed as variables to avoid quoting them.
      ...["--app", 'exec "$BERTH_CDK_NODE" "$BERTH_CDK_APP"'],
      ...["--context", `berth=${JSON.stringify(settings)}`, "--output", outDir, "--no-notices"],
    ],
    {
      cwd: workDir,
      stdio: ["inherit", 2, "inherit"],
      reject: false,
      env: {
        AWS_REGION: region,
        BERTH_CDK_NODE: process.execPath,
        BERTH_CDK_APP: join(packageRoot(), "dist/cdk-app.js"),
        CDK_DISABLE_CLI_TELEMETRY: "true",
        CDK_DISABLE_VERSION_CHECK: "true",
      },
    },
  );
  if (exitCode !== 0) throw new Error(`"cdk ${args[0]}" failed (${signal ?? `exit ${exitCode}`}); see above`);
}
