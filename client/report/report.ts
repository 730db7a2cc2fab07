import * as z from "zod";
import { PoolName, TenantName, UserName } from "../../events/names.ts";
import { mapLimited } from "../../shared/batches.ts";
import { InputError } from "../../shared/input-error.ts";
import type { AccountRecord } from "../../store/attempt-record.ts";
import { asPart } from "../../store/pool-parts.ts";
import { readTenants } from "../../store/tenants.ts";
import type { Link } from "../link.ts";
import { checked } from "../requests.ts";
import { attemptsOf, instancesOf } from "./read.ts";
import { figureNames, type Period, REPORT_KEYS, type ReportKey, type ReportRow, Totals } from "./totals.ts";

const TENANTS_AT_ONCE = 4;

const ReportQuery = z.strictObject({
  /** In milliseconds since the epoch. The period includes `since`, and not `until`, which is now by default. */
  since: z.number().min(0),
  until: z.number().min(0).optional(),
  by: z
    .union([z.enum(REPORT_KEYS).transform((key) => [key]), z.array(z.enum(REPORT_KEYS))])
    .default(["user"]),
  /** Only the jobs that match all of these count. */
  user: UserName.optional(),
  tenant: TenantName.optional(),
  account: z.string().optional(),
  pool: PoolName.optional(),
});
export type ReportQuery = z.input<typeof ReportQuery>;

/** An instance serves a whole pool, so its cost can be shown only beside all of that pool's jobs. */
export function showsInstances({ config }: Link, { by, user, tenant, account }: ReportQuery): boolean {
  return config.operator && String(by) === "pool" && (user ?? tenant ?? account) === undefined;
}

async function tenantsFor({ config, store }: Link, asked: string | undefined): Promise<string[]> {
  const visible = config.operator ? await readTenants(store) : [config.tenant];
  if (asked === undefined) return visible;
  if (visible.includes(asked)) return [asked];
  throw new InputError(
    config.operator
      ? `there is no tenant ${asked}; berth tenants lists them`
      : `only an operator may see the accounts of ${asked}, and this client is tenant ${config.tenant}`,
  );
}

/** As in quotas and Slurm's commands, a job that names no account has its tenant's name for one. */
function matches(attempt: AccountRecord, key: ReportKey, wanted: string | undefined): boolean {
  if (wanted === undefined || wanted === (attempt[key] ?? "")) return true;
  return key === "account" && !attempt.account && wanted === attempt.tenant;
}

/** An empty report would suggest that nothing ran there. */
async function refusePart({ store }: Link, name: string): Promise<void> {
  const record = (await store.pools.get(name))?.value;
  const whole = record && asPart(record).pool;
  if (whole && whole !== name)
    throw new InputError(`the jobs of pool ${name} are counted under ${whole}, of which it is a part`);
}

export interface ReportInParts {
  rows: ReportRow[];
  /** The fields of a row, in order. */
  fields: (keyof ReportRow)[];
  parts: (Period & { rows: ReportRow[] })[];
}

export async function readReport(link: Link, query: ReportQuery, now = Date.now()): Promise<ReportRow[]> {
  return (await readReportInParts(link, query, [], now)).rows;
}

/** A report, and from the same reads one for each part of its period. A part runs from its start to the next. */
export async function readReportInParts(
  link: Link,
  query: ReportQuery,
  starts: readonly number[],
  now = Date.now(),
): Promise<ReportInParts> {
  const { since, until = Infinity, by, ...only } = checked(ReportQuery, query, "the report's");
  if (until < since) throw new InputError("the period ends before it begins; give an earlier since");
  const period = { since, until };
  const keys = [...new Set(by)];
  const totals = new Totals(keys, period, now);
  const parts = starts
    .map((start, at) => ({ since: Math.max(since, start), until: Math.min(until, starts[at + 1] ?? until) }))
    .map((part) => ({ part, totals: new Totals(keys, part, now) }));
  const all = [totals, ...parts.map((each) => each.totals)];
  const addTenant = async (tenant: string) => {
    for await (const attempt of attemptsOf(link.store, tenant, period))
      if (REPORT_KEYS.every((key) => matches(attempt, key, only[key])))
        for (const each of all) each.add(attempt);
  };
  await mapLimited(await tenantsFor(link, only.tenant), addTenant, TENANTS_AT_ONCE);
  const withInstances = showsInstances(link, query);
  for (const instance of withInstances ? await instancesOf(link.store, period, now) : [])
    if (instance.pool === (only.pool ?? instance.pool)) totals.addInstance(instance);
  const rows = totals.rows(withInstances);
  if (rows.length === 0 && only.pool !== undefined) await refusePart(link, only.pool);
  return {
    rows,
    fields: [...keys, ...figureNames(withInstances)],
    parts: parts.map((each) => ({ ...each.part, rows: each.totals.rows() })),
  };
}
