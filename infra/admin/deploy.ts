import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { InputError } from "../../shared/input-error.ts";
import { type CdkRun, runCdk } from "./cdk-cli.ts";
import { findDeployment, readDeployment, readParameter } from "./deployment.ts";
import type { Deployment, DeploySettings } from "./deployment-record.ts";
import { stackName } from "./names.ts";

/** Where `cdk bootstrap` records that it has run. */
const BOOTSTRAP_PARAMETER = "/cdk-bootstrap/hnb659fds/version";

async function inWorkDir(work: (workDir: string) => Promise<void>): Promise<void> {
  const workDir = mkdtempSync(join(tmpdir(), "berth-deploy-"));
  try {
    await work(workDir);
  } finally {
    rmSync(workDir, { recursive: true, force: true });
  }
}

/** Writes the cloud assembly and returns its template's path. It needs no account. */
export async function synthesise(settings: DeploySettings, region: string, folder: string): Promise<string> {
  const outDir = resolve(folder);
  await inWorkDir((workDir) => runCdk(["synth", "--quiet"], { settings, region, workDir, outDir }));
  return join(outDir, `${stackName(settings.name)}.template.json`);
}

export interface DeployOptions {
  region: string;
  bootstrap: boolean;
  /** Do not ask before widening IAM permissions. */
  yes: boolean;
}

/** Creates or upgrades a cluster. Settings that are not given stay as they were deployed. */
export async function deploy(
  given: DeploySettings,
  options: DeployOptions,
  cdk = runCdk,
): Promise<Deployment> {
  const { region } = options;
  const where = { region, name: given.name };
  const before = await findDeployment(where);
  if (before?.settings === null) {
    throw new InputError(
      `cluster "${given.name}" belongs to another CDK app; deploy that app, or choose another --name`,
    );
  }
  const chosen = Object.entries(given).filter(([, value]) => value !== undefined);
  const settings = { name: given.name, ...before?.settings, ...Object.fromEntries(chosen) };
  const ready = (await readParameter(where, BOOTSTRAP_PARAMETER)) !== undefined;
  if (!ready && !options.bootstrap) {
    throw new InputError(
      `the CDK has not been set up in ${region}; add --bootstrap to create its asset bucket and deployment roles`,
    );
  }
  await inWorkDir(async (workDir) => {
    const run: CdkRun = { settings, region, workDir, outDir: join(workDir, "cdk.out") };
    if (!ready) await cdk(["bootstrap"], run);
    await cdk(["deploy", "--require-approval", options.yes ? "never" : "broadening"], run);
  });
  return readDeployment(where);
}
