// A job's variables are kept in its spec's item, sealed to the cluster's own key.
import { explain } from "../../events/explain.ts";
import { JobSpec, namedVariables, SubmittedEnvironment, withoutShell } from "../../events/job-spec.ts";
import type { JobRef } from "../../events/names.ts";
import type { Request } from "../../events/requests.ts";
import { CannotOpen, sealedFor } from "../../events/sealing.ts";
import { isSame } from "../../shared/plain-data.ts";
import type { SpecRecord } from "../../store/job-record.ts";
import type { Control } from "../control.ts";
import { Refusal } from "../intake/refusal.ts";
import { publishKey } from "./cluster-key.ts";
import { SealedPart } from "./sealed-part.ts";
import { sealScript, specWithScript } from "./stored-script.ts";

type Submitted = Pick<Request<"Submit Job">, "spec" | "sealedEnv">;

const variables = new SealedPart(SubmittedEnvironment, sealedFor.table);

/** The variables of a request, whether it brought them sealed or plain. */
export async function submittedEnvironment(
  control: Control,
  ref: JobRef,
  { spec, sealedEnv }: Submitted,
): Promise<SubmittedEnvironment> {
  if (sealedEnv === undefined) return { env: spec.env, inherited: [] };
  if (Object.keys(spec.env).length > 0) throw new Refusal("spec.env", "give spec.env or sealedEnv, not both");
  let opened: unknown;
  try {
    opened = (await control.clusterKey()).open(sealedEnv, sealedFor.request(ref));
  } catch (error) {
    if (!(error instanceof CannotOpen)) throw error;
    // If the cluster's key has been replaced, the client was given the old one.
    await publishKey(control);
    throw new Refusal("sealedEnv", `cannot be opened: ${error.message}; submit the job again`);
  }
  // A fault in the variables is not described, since the rejection is public and could quote them.
  const environment = SubmittedEnvironment.safeParse(opened).data;
  if (!environment) throw new Refusal("sealedEnv", "does not hold valid variables");
  const { error } = JobSpec.safeParse({ ...spec, env: environment.env });
  if (error) throw new Refusal("spec", explain(error));
  return environment;
}

/** The spec, its script and its variables, in the form that is stored. */
export async function sealForTable(
  control: Control,
  ref: JobRef,
  spec: JobSpec,
  environment: SubmittedEnvironment,
): Promise<Omit<SpecRecord, "grant">> {
  const stored = await sealScript(control, ref, spec);
  if (Object.keys(environment.env).length === 0) return stored;
  return {
    ...stored,
    spec: { ...stored.spec, env: {} },
    sealedEnv: await variables.seal(control, ref, environment),
    variableNames: Object.keys(namedVariables(environment)),
  };
}

/** A spec that was stored before environments were sealed has its variables in plain. */
export async function storedEnvironment(
  control: Control,
  ref: JobRef,
  record: SpecRecord,
): Promise<SubmittedEnvironment> {
  const { spec, sealedEnv } = record;
  if (sealedEnv === undefined) return { env: spec.env, inherited: [] };
  return variables.open(control, ref, record, sealedEnv);
}

/** Whether a request repeats the stored job. Inherited variables do not count, since no two shells have the same. */
export async function repeatsStoredJob(
  control: Control,
  ref: JobRef,
  spec: JobSpec,
  environment: SubmittedEnvironment,
): Promise<boolean> {
  const record = await control.specOf(ref);
  const stored = await specWithScript(control, ref, record);
  if (!stored || !isSame(withoutShell(stored), withoutShell(spec))) return false;
  const named = namedVariables(environment);
  // A spec from before environments were sealed does not say which of its variables were inherited.
  if (record.sealedEnv === undefined && environment.inherited.length > 0)
    return Object.entries(named).every(([name, value]) => record.spec.env[name] === value);
  try {
    return isSame(namedVariables(await storedEnvironment(control, ref, record)), named);
  } catch (error) {
    if (error instanceof CannotOpen) return false;
    throw error;
  }
}
