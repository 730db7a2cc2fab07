import { messageOf } from "../../shared/input-error.ts";
import { BerthClient } from "../client/client.ts";
import { note } from "./terminal.ts";

/** `$BERTH_TENANT` lets an operator act for another tenant. */
export function connect(home?: string): BerthClient {
  return BerthClient.connect({ home, tenant: process.env.BERTH_TENANT });
}

export function noteOutage(error: unknown): void {
  note(error ? `the cluster does not answer (${messageOf(error)}); still trying` : "the cluster is back");
}
