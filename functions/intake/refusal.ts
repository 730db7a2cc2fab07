import type { JobRef } from "../../events/names.ts";
import type { Sender } from "../../events/routing.ts";
import { describeExpired, readExpired } from "../../store/expired.ts";
import type { Store } from "../../store/store.ts";

/** A request that will never be carried out. It becomes a rejection event and is not retried. */
export class Refusal extends Error {
  constructor(
    readonly field: string,
    reason: string,
  ) {
    super(reason);
  }
}

/** The tenant whose jobs a request concerns. */
export function tenantOf(sender: Sender, request: { tenant?: string }): string {
  if (sender.role === "operator") {
    if (request.tenant === undefined)
      throw new Refusal("tenant", "an operator must name the tenant to act for");
    return request.tenant;
  }
  if (request.tenant !== undefined && request.tenant !== sender.tenant) {
    throw new Refusal("tenant", `tenant ${sender.tenant} may not act for ${request.tenant}`);
  }
  return sender.tenant;
}

export function operatorsOnly(sender: Sender, what: string): void {
  if (sender.role !== "operator") throw new Refusal("", `only an operator may ${what}`);
}

export async function refuseIfExpired(store: Store, ref: JobRef): Promise<void> {
  const [expired] = await readExpired(store, [ref]);
  if (expired) throw new Refusal("jobId", describeExpired(expired));
}
