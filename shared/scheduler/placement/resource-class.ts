import { createHash } from "node:crypto";
import type { PlacementRequest } from "../../resources.ts";

/** Requests of one class fit in the same places. The time limit is left out: it matters only to backfill. */
export function resourceClass({ chunks, distinctHosts, constraints, drivers }: PlacementRequest): string {
  const text = JSON.stringify([chunks, distinctHosts, constraints, drivers]);
  return createHash("sha256").update(text).digest("hex").slice(0, 20);
}
