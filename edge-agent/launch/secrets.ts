import { grantsSecret, type RunCommand } from "../../events/commands.ts";
import type { SecretRef } from "../../events/job-spec.ts";
import { mapLimited } from "../../shared/batches.ts";
import { messageOf } from "../../shared/input-error.ts";
import { quoted } from "../../shared/text.ts";
import { StartFailure } from "../drivers/driver.ts";
import { isShellVariable } from "./script.ts";

/** Returns undefined for a secret that is not text. */
export type SecretReader = (secret: SecretRef) => Promise<string | undefined>;

const USER_FAULTS = /NotFound|^Validation|^Invalid(Parameter|Request)/;
const OPERATOR_FAULTS = /^AccessDenied|^DecryptionFailure|^InvalidKeyId/;

function failureOf(error: unknown): StartFailure["failure"] {
  const name = error instanceof Error ? error.name : "";
  if (USER_FAULTS.test(name)) return "user";
  return OPERATOR_FAULTS.test(name) ? "unknown" : "host";
}

/** The job's secret variables. Nothing is fetched unless the tenant's grant covers every one. */
export async function resolveSecrets(
  { spec, grant, ref }: RunCommand,
  read: SecretReader,
): Promise<Record<string, string>> {
  const wanted = Object.entries(spec.secrets);
  for (const [variable, { name }] of wanted) {
    if (!grantsSecret(grant, name)) {
      throw new StartFailure("user", `tenant ${ref.tenant} may not read the secret ${quoted(name)}`);
    }
    // A name that a shell cannot export would have to go in an argument list, where anyone could read its
    // value.
    if (!isShellVariable(variable)) {
      throw new StartFailure(
        "user",
        `a secret cannot go in ${quoted(variable)}; use a plain name such as API_KEY`,
      );
    }
  }
  const fetchOne = async ([variable, secret]: [string, SecretRef]) => {
    const shown = `the secret ${quoted(secret.name)} in ${secret.store}`;
    const value = await read(secret).catch((error: unknown) => {
      const kind = error instanceof Error && error.name !== "Error" ? `${error.name}: ` : "";
      throw new StartFailure(failureOf(error), `cannot read ${shown}: ${kind}${messageOf(error)}`);
    });
    if (value === undefined || value.includes("\0")) {
      throw new StartFailure("user", `${shown} is binary, so it cannot be a variable's value`);
    }
    return [variable, value] as const;
  };
  return Object.fromEntries(await mapLimited(wanted, fetchOne, 4));
}

/** Fetches the values again, to mask them in output. A secret that has since been deleted is left out. */
export async function refetchSecrets(secrets: readonly SecretRef[], read: SecretReader): Promise<string[]> {
  const fetchOne = (secret: SecretRef) =>
    read(secret).catch((error: unknown) => {
      if (failureOf(error) !== "user") throw error;
    });
  return (await mapLimited(secrets, fetchOne, 4)).flatMap((value) => value ?? []);
}
