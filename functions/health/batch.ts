import { createHash } from "node:crypto";
import type { JobSpec } from "../../events/job-spec.ts";
import { type JobRef, jobKey } from "../../events/names.ts";
import { wholeJobOf } from "../../shared/job-array.ts";
import type { Control } from "../control.ts";
import { specWithScript } from "../secrets/stored-script.ts";

const MAX_COMPARED_CHARACTERS = 4096;

/**
 * Names the jobs that should fare alike on a host: an array's tasks, or one user's jobs that differ only in a
 * script's arguments, or in the words that hold numbers or paths.
 */
export function batchOf({ tenant, jobId }: JobRef, spec: JobSpec): string {
  if (spec.array) return jobKey({ tenant, jobId: wholeJobOf(jobId) });
  const argv = spec.command ?? spec.steps?.flat() ?? [];
  const text = (spec.script?.text ?? argv.join(" ")).slice(0, MAX_COMPARED_CHARACTERS);
  const words = text.split(/\s+/).filter((word) => !/[\d/]/.test(word));
  const shape = JSON.stringify([tenant, spec.user, spec.container?.image, argv[0], words]);
  return createHash("sha256").update(shape).digest("base64url").slice(0, 12);
}

export async function storedBatchOf(control: Control, job: JobRef): Promise<string> {
  const record = await control.specOf(job);
  if (record.spec.array) return batchOf(job, record.spec);
  // A pass must go on while the cluster's key cannot be read. The user's scripts then all count as alike.
  const opened = await specWithScript(control, job, record).catch(() => null);
  return batchOf(job, opened ?? record.spec);
}
