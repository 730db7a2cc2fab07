// A job's script is kept in its spec's item, sealed to the cluster's own key.
import * as z from "zod";
import { type JobSpec, withHiddenScript, withScriptText } from "../../events/job-spec.ts";
import type { JobRef } from "../../events/names.ts";
import type { Request } from "../../events/requests.ts";
import { CannotOpen, sealedFor } from "../../events/sealing.ts";
import type { SpecRecord } from "../../store/job-record.ts";
import type { Control } from "../control.ts";
import { Refusal, refuseIfExpired } from "../intake/refusal.ts";
import { SealedPart } from "./sealed-part.ts";

const script = new SealedPart(z.string(), sealedFor.script);

/** The spec and its script, in the form that is stored. */
export async function sealScript(
  control: Control,
  ref: JobRef,
  spec: JobSpec,
): Promise<Pick<SpecRecord, "spec" | "sealedScript">> {
  if (!spec.script) return { spec };
  return {
    spec: withHiddenScript(spec),
    sealedScript: await script.seal(control, ref, spec.script.text),
  };
}

/** The stored spec with its script in plain. It is null if the cluster's key has been replaced since the submit. */
export async function specWithScript(
  control: Control,
  ref: JobRef,
  record: SpecRecord,
): Promise<JobSpec | null> {
  const { spec, sealedScript } = record;
  if (sealedScript === undefined) return spec;
  try {
    return withScriptText(spec, await script.open(control, ref, record, sealedScript));
  } catch (error) {
    if (error instanceof CannotOpen) return null;
    throw error;
  }
}

/** Intake has checked that the sender may act on the job. Colleagues can read the answer's item, but not open it. */
export async function readScript(
  control: Control,
  tenant: string,
  { jobId, requestId, publicKey }: Request<"Read Script">,
): Promise<void> {
  const ref = { tenant, jobId };
  const record = (await control.store.specs.get(ref))?.value;
  if (!record) await refuseIfExpired(control.store, ref);
  if (!record?.spec.script) throw new Refusal("jobId", `there is no job ${jobId} that has a script`);
  const text = (await specWithScript(control, ref, record))?.script?.text;
  if (text === undefined)
    throw new Refusal("jobId", `the cluster's key has been replaced since job ${jobId} was submitted`);
  const key = await control.clusterKey();
  if (!key.canSealTo(publicKey)) throw new Refusal("publicKey", "is not a usable X25519 key");
  const sealed = key.seal(text, publicKey, sealedFor.scriptAnswer(ref));
  await control.store.scriptAnswers.put({ tenant, requestId }, { sealed, at: control.now() });
}
