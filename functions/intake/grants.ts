// What the operator lets a tenant's jobs use.

import { grantsSecret, grantsUser } from "../../events/commands.ts";
import type { JobSpec } from "../../events/job-spec.ts";
import { quoted } from "../../shared/text.ts";
import type { JobRecord } from "../../store/job-record.ts";
import type { TenantRecord } from "../../store/pool-records.ts";
import type { Control } from "../control.ts";
import { currentSpec } from "../jobs/new-job.ts";
import { admitOrRefuse } from "./admit.ts";
import { Refusal } from "./refusal.ts";

export async function tenantRecord(control: Control, tenant: string): Promise<TenantRecord> {
  const record = await control.store.tenants.get(tenant);
  if (!record)
    throw new Refusal("tenant", `there is no tenant ${tenant}; an operator adds one with berth tenants`);
  return record.value;
}

export function checkPriority({ tenant, maxPriority }: TenantRecord, priority: number, field: string): void {
  if (priority > maxPriority)
    throw new Refusal(
      field,
      `a priority of ${priority} is above ${maxPriority}, the most that tenant ${tenant} may ask for`,
    );
}

/** `stored` has the record of each pool in `names`, or undefined where there is none. */
export function checkPools(
  { tenant, pools }: TenantRecord,
  names: readonly string[],
  stored: readonly unknown[],
  field: string,
): void {
  const barred = pools.includes("*") ? undefined : names.find((pool) => !pools.includes(pool));
  if (barred)
    throw new Refusal(
      field,
      `tenant ${tenant} may not use pool ${barred}; it may use: ${pools.join(", ") || "no pool"}`,
    );
  const unknown = names.find((_, index) => !stored[index]);
  if (unknown) throw new Refusal(field, `there is no pool ${unknown}; berth pools lists them`);
}

export function checkGrants(record: TenantRecord, spec: JobSpec): void {
  const { tenant, users } = record;
  if (!grantsUser(record, spec.user)) {
    throw new Refusal(
      "spec.user",
      `tenant ${tenant} may not run jobs as ${spec.user}; it may use: ${users.join(", ") || "no user"}`,
    );
  }
  for (const [variable, { name }] of Object.entries(spec.secrets)) {
    if (grantsSecret(record, name, spec.user)) continue;
    throw new Refusal(
      `spec.secrets.${variable}`,
      `tenant ${tenant} may not read the secret ${quoted(name)}; an operator can add its prefix`,
    );
  }
}

/** A job may run again months after its submit, and must not bring back rights that its tenant has lost since. */
export async function checkMayRunAgain(control: Control, job: JobRecord, spec: JobSpec): Promise<void> {
  const names = job.changed?.pools ?? spec.pools;
  const [record, pools] = await Promise.all([
    tenantRecord(control, job.tenant),
    control.store.pools.getMany(names),
  ]);
  checkGrants(record, spec);
  checkPools(record, names, pools, "spec.pools");
  await admitOrRefuse(control, {
    tenant: job.tenant,
    spec: currentSpec(job, spec),
    pools: pools.flatMap((stored) => stored?.value ?? []),
    checks: { access: true, time: true },
    mustKeep: () => true,
  });
}
