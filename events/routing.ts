import { TenantName } from "./names.ts";

/** IAM binds each role to its `source`, so the source says who is asking. */
export const TENANT_SOURCE_PREFIX = "berth.tenant.";
export const OPERATOR_SOURCE = "berth.operator";
export const SCHEDULER_SOURCE = "berth.scheduler";
const PROVIDER_SOURCE_PREFIX = "berth.provider.";

export function providerSource(pool: string): string {
  return `${PROVIDER_SOURCE_PREFIX}${pool}`;
}

export function tenantSource(tenant: string): string {
  return `${TENANT_SOURCE_PREFIX}${tenant}`;
}

export type Sender = { role: "operator" } | { role: "tenant"; tenant: string };

export function senderOf(source: string): Sender | null {
  if (source === OPERATOR_SOURCE) return { role: "operator" };
  if (!source.startsWith(TENANT_SOURCE_PREFIX)) return null;
  const tenant = TenantName.safeParse(source.slice(TENANT_SOURCE_PREFIX.length));
  return tenant.success ? { role: "tenant", tenant: tenant.data } : null;
}

export type HandlerName = "intake" | "pass" | "reports" | "tick";

/** The part of EventBridge's pattern language that Berth's rules use. */
export type Matcher = string | { prefix: string };
export interface EventPattern {
  [field: string]: Matcher[] | EventPattern;
}

export type Route = { name: string; handler: HandlerName } & (
  | { from: "bus"; pattern: EventPattern }
  | { from: "queue"; queue: "facts" | "reports"; batchSize: number }
  | { from: "schedule"; everyMinutes: number }
);

/** What invokes each handler. The CDK construct and the local cluster are both wired from this table. */
export const ROUTES: readonly Route[] = [
  // This matches by source alone, so that a request of an unknown type is rejected rather than lost.
  {
    name: "Requests",
    handler: "intake",
    from: "bus",
    pattern: {
      source: [{ prefix: TENANT_SOURCE_PREFIX }, OPERATOR_SOURCE, { prefix: PROVIDER_SOURCE_PREFIX }],
    },
  },
  { name: "Facts", handler: "pass", from: "queue", queue: "facts", batchSize: 10 },
  { name: "Reports", handler: "reports", from: "queue", queue: "reports", batchSize: 10 },
  { name: "Tick", handler: "tick", from: "schedule", everyMinutes: 1 },
];

/** The providers that come with Berth. */
export const PROVIDERS = { autoScaling: "auto-scaling", local: "local" } as const;

/**
 * The events that invoke a provider. They are not in `ROUTES`, because only a cluster that bursts has a
 * provider.
 */
export function providerPattern(provider: string, pool?: string): EventPattern {
  return {
    source: [SCHEDULER_SOURCE],
    "detail-type": ["Capacity Wanted"],
    detail: { provider: [provider], ...(pool !== undefined && { pool: [pool] }) },
  };
}
