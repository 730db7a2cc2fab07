import * as z from "zod";
import { hasHiddenScript, type JobSpec, withScriptText } from "../events/job-spec.ts";
import { KeyPair, sealedFor } from "../events/sealing.ts";
import { NotYourJob } from "./errors.ts";
import type { Link } from "./link.ts";
import { ask, prepare } from "./requests.ts";

/** Asks the cluster for the text of a stored spec's script. A user who may not read it keeps the stand-in. */
export async function withScript(link: Link, jobId: string, spec: JobSpec): Promise<JobSpec> {
  if (!hasHiddenScript(spec)) return spec;
  const key = new KeyPair();
  const request = prepare(link, "Read Script", { jobId, publicKey: key.publicKey });
  try {
    const { value } = await ask(link, request, () => link.store.scriptAnswers.get(request.ref));
    const text = key.open(value.sealed, sealedFor.scriptAnswer({ tenant: link.config.tenant, jobId }));
    return withScriptText(spec, z.string().parse(text));
  } catch (error) {
    if (error instanceof NotYourJob) return spec;
    throw error;
  }
}
