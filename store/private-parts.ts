import { withHiddenScript } from "../events/job-spec.ts";
import type { SpecRecord } from "./job-record.ts";

/**
 * A spec's stored text as a user may read it. A script in format 1 is not sealed, and a tether's key would let a
 * colleague end an interactive job. IAM cannot hide a part of an item, so this serves only where Berth answers.
 */
export function specSeenBy(user: string, data: string): string {
  const { sealedEnv: _, sealedScript: __, ...record }: SpecRecord = JSON.parse(data);
  const { spec } = record;
  if (spec.user === user) return data;
  const tether = spec.tether && { purpose: spec.tether.purpose };
  return JSON.stringify({ ...record, spec: { ...withHiddenScript(spec), env: {}, tether } });
}
